import contextlib
import io
import json
from typing import NamedTuple
from xml.etree import ElementTree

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
    """Run a command in this process."""

    def invoke(*arguments):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as ending,
        ):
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


@pytest.fixture(scope="session")
def loans(homes):
    """The same inputs with a rare class, under labels that hold = as the census's do."""
    noise = np.random.default_rng(1).normal(0, 2.5, len(homes))
    return homes.drop(columns="price").assign(
        income=np.where(homes["price"] + noise > 11, ">50K", "<=50K")
    )


@pytest.fixture(scope="session")
def loans_csv(loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("loans") / "loans.csv"
    loans.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def classifier(run, loans_csv):
    """The report of `jelm fit` on the loans."""
    flags = ["--out", loans_csv.with_name("model.jelm"), "--plot", loans_csv.with_name("fit.svg")]
    return run("fit", loans_csv, "--target", "income", "--method", "elm", *flags, "--json").json()


@pytest.fixture(scope="session")
def svg_texts():
    return lambda path: {node.text for node in ElementTree.parse(path).iterfind(".//{*}text")}


@pytest.fixture
def csv(tmp_path):
    def write(frame, **options):
        frame.to_csv(tmp_path / "table.csv", index=False, **options)
        return tmp_path / "table.csv"

    return write
