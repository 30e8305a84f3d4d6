import sys

import pytest

from experiments import command
from experiments.datasets import DATASETS
from experiments.methods import METHODS


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch, tmp_path):
    """With an empty local copy, a test that wants a benchmark file fails instead of fetching it."""
    monkeypatch.setenv("JELM_DATA_DIR", str(tmp_path / "no-data"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def launch(monkeypatch, capsys, out):
    """Run a study's command, and forget afterwards the tables and methods that it added."""

    def run(module, *flags):
        monkeypatch.setattr(sys, "argv", ["study", "--out", str(out), *flags])
        with pytest.raises(SystemExit) as stop:
            command.launch(module.main)
        return stop.value.code, *capsys.readouterr()

    known = [(registry, set(registry)) for registry in (DATASETS, METHODS)]
    yield run
    for registry, names in known:
        for name in set(registry) - names:
            del registry[name]
