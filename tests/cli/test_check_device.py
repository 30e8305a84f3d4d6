import jax
import numpy as np
import pytest

from jelm.cli import check_device
from jelm.cli.check_device import Run, compare_runs

FLAGS = ("check-device", "--method", "elm", "--rows", 100)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is an accelerator")
def test_a_lone_cpu_is_not_passed_off_as_a_check(run):
    outcome = run(*FLAGS)
    assert outcome.status == 0
    assert "no accelerator" in outcome.out
    assert "identical" in outcome.out


def test_a_device_that_differs_fails(run, monkeypatch):
    runs = iter([Run(np.full(1000, np.nan), 1.0), Run(np.zeros(1000), 1.0)])
    monkeypatch.setattr(check_device, "_fit_on", lambda *_: next(runs))
    outcome = run(*FLAGS, "--json")
    assert outcome.status == 1
    assert '"difference": null' in outcome.out
    assert "does not agree with the CPU on elm" in outcome.err


@pytest.mark.parametrize(
    ("gap", "verdict"),
    [(0, "identical"), (1e-5, "to rounding"), (0.02, "same accuracy"), (0.2, "differs")],
)
def test_verdicts(gap, verdict):
    actual, error, noise = np.random.default_rng(0).normal(size=(3, 1000))
    cpu = actual + 0.1 * error
    assert compare_runs(Run(cpu + gap * noise, 1), Run(cpu, 1), actual)["agreement"] == verdict
