"""`--loss`, `--quantile` and `--exposure`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance

import jelm
from jelm.evaluation.scores import Answers, Regression
from jelm.evaluation.splits import LabelledRows
from jelm.evaluation.yardsticks import YARDSTICKS
from tests.estimators.test_losses import policies
from tests.explain.by_hand import value_of
from tests.export.engines import run_onnx, run_sql

X, RATE, YEARS, CLAIMS = policies(120)
TABLE = X.assign(years=YEARS, claims=CLAIMS)


@pytest.fixture(scope="module")
def saved(run, tmp_path_factory):
    TABLE.to_csv(file := tmp_path_factory.mktemp("claims") / "claims.csv", index=False)
    flags = "--target", "claims", "--exposure", "years", "--out", file.with_name("m.jelm")
    return file, flags[-1], run("fit", file, *flags, "--json").json()


def test_an_exposure_means_poisson_and_multiplies_the_prediction(run, saved):
    file, model, report = saved
    assert (report["loss"], report["exposure"]) == ("poisson", "years")
    assert report["scores"]["model"]["deviance"] < report["scores"]["trivial"]["deviance"] / 2
    out = run("predict", model, file, "--reasons", 1).table()
    assert_allclose(out["prediction"], jelm.load(model).predict(X) * YEARS)
    assert out["prediction"].sum() == pytest.approx(CLAIMS.sum())
    assert out["reason_1"].str.contains(r"\(× \d").all()
    assert TABLE["claims"].between(out["lower"], out["upper"]).mean() > 0.85
    scores = run("score", model, file, "--json").json()["scores"]["model"]
    expected = mean_poisson_deviance(CLAIMS, out["prediction"]) / YEARS.mean()
    assert (scores["deviance"], scores["total"]) == pytest.approx((expected, 1))


def test_the_exports_multiply_by_the_exposure(run, saved, tmp_path):
    file, model, _ = saved
    expected = run("predict", model, file).table()["prediction"]
    for name in "m.sql", "m.onnx":
        assert run("export", model, "--out", tmp_path / name).status == 0
    found = run_sql((tmp_path / "m.sql").read_text("utf-8"), TABLE, "sqlite")["prediction"]
    assert_allclose(found, expected, rtol=1e-6)
    assert_allclose(run_onnx(str(tmp_path / "m.onnx"), TABLE)["prediction"][:, 0], expected)


def test_the_printed_factors_multiply_to_the_prediction(run, saved, tmp_path):
    file, model, _ = saved
    assert "× " in run("explain", model).out
    out = run("explain", model, "--simplify", file, "--rules", 3, "--out", tmp_path / "s.jelm").out
    product = float(out.split("Start from ")[1].split(",")[0]) * YEARS
    for line in (line for line in out.splitlines() if line.lstrip().startswith("×")):
        _, factor, _, rule = line.split(maxsplit=3)
        product = product * float(factor) ** value_of(rule, X)
    assert_allclose(run("predict", tmp_path / "s.jelm", file).table()["prediction"], product)


@pytest.mark.parametrize(
    ("column", "value", "flags", "message"),
    [
        ("claims", -1, ["--loss", "poisson"], "'claims' is -1 in row 5"),
        ("claims", 0, ["--loss", "gamma"], "'claims' is 0 in row 5"),
        ("years", 0, ["--exposure", "years"], "'years' is 0 in row 5"),
        ("years", np.nan, ["--exposure", "years"], "'years' is blank in row 5"),
        ("age", 1, ["--loss", "poisson", "--method", "elm"], "need --method rule-elm"),
        ("age", 1, ["--loss", "poisson", "--quantile", 0.9], "goes with --loss quantile"),
        ("age", 1, ["--loss", "huber", "--exposure", "years"], "goes with --loss poisson"),
        ("age", 1, ["--loss", "huber", "--task", "classification"], "are for regression"),
    ],
)
def test_a_refusal_names_its_cause(run, csv, tmp_path, column, value, flags, message):
    table = TABLE.assign(claims=CLAIMS + 1)
    table.loc[3, column] = value
    fit = "fit", csv(table), "--target", "claims", "--out", tmp_path / "m.jelm"
    assert message in run(*fit, *flags).error()


def test_small_counts_point_to_the_poisson_loss(run, csv, tmp_path):
    flags = "--target", "claims", "--method", "elm", "--out", tmp_path / "m.jelm"
    assert "--loss poisson" in run("fit", csv(TABLE.assign(claims=CLAIMS % 4)), *flags).out


@pytest.mark.parametrize("name", YARDSTICKS)
def test_a_quantiles_yardsticks_are_of_that_quantile(name):
    task, rows = Regression("quantile", 0.8), LabelledRows(X, RATE)
    predicted = YARDSTICKS[name](rows, task).predict(X)
    scores = task.score(Answers(predicted), rows)
    assert scores["below"] == pytest.approx(0.8, abs=0.02)
    assert scores[task.loss] == pytest.approx(mean_pinball_loss(RATE, predicted, alpha=0.8))
