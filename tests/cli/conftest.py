import contextlib
import io
import json
from typing import NamedTuple

import jax  # noqa: F401  (it must read its settings before `run` changes the environment)
import numpy as np
import pandas as pd
import pytest

from jelm.cli.app import app


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    def error(self):
        """The one line that a refusal ends in."""
        assert (self.status, self.out) == (1, "")
        *_, line = self.err.splitlines()
        assert line.startswith("error: ")
        return line


@pytest.fixture(scope="session")
def run():
    """Run a command in this process, leaving the user's compilation cache alone."""

    def invoke(*arguments):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            patch.setenv("JAX_COMPILATION_CACHE_DIR", "")
            with pytest.raises(SystemExit) as ending:
                app([str(argument) for argument in arguments], prog_name="jelm")
        return Outcome(ending.value.code, out.buffer.getvalue().decode(), err.getvalue())

    return invoke


@pytest.fixture(scope="session")
def homes():
    """One small table for every test, so that each method compiles once."""
    rng = np.random.default_rng(0)
    rows = 120
    frame = pd.DataFrame(
        {
            "area": rng.uniform(-2, 2, rows).round(2),
            "district": rng.choice(["007", "010", "120"], rows),
            "built": np.datetime64("2020-01-01") + rng.integers(1000, size=rows),
            "garden": rng.random(rows) < 0.5,
        }
    )
    signal = 5 + 5 * np.tanh(2 * frame["area"]) + 2 * (frame["district"] == "007")
    return frame.assign(price=(signal + rng.normal(0, 0.3, rows)).round(2))


@pytest.fixture(scope="session")
def homes_csv(homes, tmp_path_factory):
    path = tmp_path_factory.mktemp("homes") / "homes.csv"
    homes.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def fitted(run, homes_csv):
    """The report of `jelm fit` with every default."""
    out, plot = homes_csv.with_name("model.jelm"), homes_csv.with_name("fit.svg")
    return run("fit", homes_csv, "--target", "price", "--out", out, "--plot", plot, "--json").json()


@pytest.fixture
def csv(tmp_path):
    def write(frame, **options):
        frame.to_csv(tmp_path / "table.csv", index=False, **options)
        return tmp_path / "table.csv"

    return write
