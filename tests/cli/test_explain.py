import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

import jelm
import jelm.saving.record  # it reads ESTIMATORS, which a fixture patches
from jelm.cli.options import ColumnRoles
from jelm.cli.training import constrained, read_training
from jelm.tables import Hints
from tests.estimators.settings import SMALL

LONG_NAME = "=floor_area_in_$_per_$_square_metres"


@pytest.fixture(scope="module")
def rules_csv(homes, tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "homes.csv"
    dearer = homes["price"] + 4 * homes["garden"] * (homes["area"] > 0)
    homes.assign(price=dearer).rename(columns={"area": LONG_NAME}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def model(run, rules_csv):
    out = rules_csv.with_name("model.jelm")
    flags = ["--increasing", LONG_NAME, "--decreasing", "District=007, 010,120"]
    with pytest.MonkeyPatch.context() as patch:
        small = partial(jelm.RuleELMRegressor, **SMALL["rule-elm"])
        patch.setattr("jelm.evaluation.scores.ESTIMATORS", {"rule-elm": (small, None)})
        fit = run(
            "fit", rules_csv, "--target", "price", "--method", "rule-elm", "--out", out, *flags
        )
    assert "never rises as 'district' rises" in fit.out, fit.err
    return out


def test_the_listing_and_the_plot(run, model, svg_texts, tmp_path):
    outcome = run("explain", model, "--rules", 3, "--plot", tmp_path / "effects.svg")
    rules = jelm.load(model).rules_
    assert f"The 3 strongest of {len(rules)} rules for price" in outcome.out, outcome.err
    assert all(rule in outcome.out for rule in rules["rule"][:3])
    report = run("explain", model, "--json").json()
    assert report["rules"] == rules[:20].to_dict("records")
    curve = jelm.load(model).curve(LONG_NAME)
    assert report["columns"][0]["curve"] == curve.to_dict("records")
    assert set(report["pairs"][0]["columns"]) == {LONG_NAME, "garden"}
    name, _, value, *numbers = outcome.out.splitlines()[2].replace(" to ", " ").split()
    expected = curve.set_index("value").loc[float(value), "effect":"upper"]
    assert (name, list(map(float, numbers))) == (LONG_NAME, pytest.approx(list(expected), rel=0.01))
    texts = svg_texts(tmp_path / "effects.svg")
    assert {LONG_NAME, "change in price from the average", "90% band"} <= texts
    assert any(text.startswith("007 (") for text in texts)
    assert any("together" in text for text in texts)


def test_a_simplified_model_says_so_wherever_it_is_used(run, model, rules_csv, tmp_path):
    short = tmp_path / "short.jelm"
    outcome = run("explain", model, "--simplify", rules_csv, "--rules", 3, "--out", short)
    assert f"R² of {jelm.load(short).fidelity_:.3f}" in outcome.out
    assert list(run("predict", short, rules_csv).table()) == ["prediction", "lower", "upper"]
    printed = [float(line.split()[0].replace(",", "")) for line in outcome.out.splitlines()[2:5]]
    assert printed == jelm.load(short).rules_["effect"][:3].tolist()
    pd.read_csv(rules_csv, dtype=str).drop(columns="price").to_csv(bare := tmp_path / "x.csv")
    run("explain", model, "--simplify", bare, "--rules", 3, "--out", short)
    predicted = run("predict", short, rules_csv)
    assert list(predicted.table()) == ["prediction"]
    assert "is a simplified model" in predicted.err
    scores = run("score", short, rules_csv, "--plot", tmp_path / "s.svg", "--json").json()["scores"]
    assert scores["model"]["r2"] > 0.9
    assert "has none" in run("predict", short, rules_csv, "--coverage", 0.5).error()
    assert "needs --simplify" in run("explain", model, "--out", short).error()
    assert "full model" in run("explain", model, "--simplify", rules_csv, "--out", model).error()


def test_a_parquet_file_is_explained_in_its_local_time(run, tmp_path):
    at = pd.Series(pd.date_range("2023-01-01", periods=250, freq="29h", tz="Asia/Tokyo"))
    sales = 50.0 * (at.dt.day_of_week == 6) + np.sin(np.arange(250) ** 2)
    pd.DataFrame({"at": at, "sales": sales}).to_parquet(table := tmp_path / "sales.parquet")
    flags = "--target", "sales", "--method", "rule-elm", "--out", (model := tmp_path / "m.jelm")
    assert run("fit", table, *flags).status == 0
    assert "weekday of at is Sunday" in run("explain", model, "--simplify", table, "--rules", 1).out
    np.testing.assert_allclose(run("predict", model, table).table()["prediction"], sales, atol=3)


def test_reasons_are_the_largest_parts_and_stay_text(run, model, rules_csv):
    table = run("predict", model, rules_csv, "--reasons", 2).table()
    assert list(table)[3:] == ["reason_1", "reason_2"]
    x = pd.read_csv(rules_csv, dtype={"district": str}).drop(columns="price")
    parts = jelm.load(model).contributions(x).drop(columns="base")
    found = table["reason_1"].str.extract(r"^'?(.+) = (.+) \((.+)\)$")
    assert (found[0] == parts.abs().idxmax(axis=1)).all()
    np.testing.assert_allclose(found[2].astype(float).abs(), parts.abs().max(axis=1), rtol=0.01)
    by_area = found[0] == LONG_NAME
    assert (found[1][by_area].astype(float) == x[LONG_NAME][by_area]).all()
    assert table["reason_1"][by_area].str.startswith("'=").all()


@pytest.mark.parametrize("cuts", [[5], [3, 9]])
def test_classes(run, homes, homes_csv, cuts, svg_texts, tmp_path):
    labels = np.array(["a", "b", "c"])[np.digitize(homes["price"], cuts)]
    model = jelm.RuleELMClassifier(**SMALL["rule-elm"]).fit(homes.drop(columns="price"), labels)
    jelm.save(path := tmp_path / "m.jelm", model)
    table = run("predict", path, homes_csv, "--reasons", 1).table()
    towards = table["reason_1"].str.extract(r" for (\w)\)$")[0]
    assert (towards == (table["prediction"] if len(cuts) > 1 else "b")).all()
    against = run("predict", path, homes_csv, "--reasons", 4, "--output", "a").table()
    parts = model.contributions(homes.drop(columns="price"), "a").drop(columns="base")
    reasons = against.filter(like="reason").astype(object).fillna("").astype(str)
    assert ((reasons != "").sum(axis=1) == (parts > 0).sum(axis=1)).all()
    assert reasons.stack().str.fullmatch(r"|.*\(\+.* for a\)").all()
    assert "--reasons" in run("predict", path, homes_csv, "--output", "a").error()
    outcome = run("explain", path, "--plot", tmp_path / "e.svg", "--output", "a")
    assert "the log-odds of" in outcome.out, outcome.err
    assert {"What moves the odds of a", "×1"} <= svg_texts(tmp_path / "e.svg")
    assert "one of 'a', 'b'" in run("explain", path, "--output", "z").error()


def test_another_method_is_told_what_it_needs(run, classifier, homes_csv, tmp_path):
    for command in (
        ["explain", classifier["out"]],
        ["predict", classifier["out"], homes_csv, "--reasons", 3],
    ):
        assert re.search("--method rule-elm.*shap", run(*command).error())
    fit = "fit", homes_csv, "--target", "price", "--method", "elm", "--out", tmp_path / "m.jelm"
    assert "--method rule-elm" in run(*fit, "--increasing", "area").error()


def test_constraints_reach_the_model(model):
    assert jelm.load(model).monotonic_cst == {LONG_NAME: 1, "district": -1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--increasing", "district"], "lowest to highest, as in --increasing 'district=007,010"),
        (["--increasing", "district=007,010"], "lacks '120'"),
        (["--increasing", "district=007,010,120,007"], "twice"),
        (["--increasing", "area=1,2"], "takes no order"),
        (["--increasing", "area", "--decreasing", "AREA"], "cannot be both"),
        (["--decreasing", "aera"], "'aera'"),
    ],
)
def test_a_bad_constraint(run, homes_csv, tmp_path, flags, message):
    fit = "fit", homes_csv, "--target", "price", "--method", "rule-elm"
    assert message in run(*fit, "--out", tmp_path / "m.jelm", *flags).error()


def test_parquet_gives_its_own_order(homes, tmp_path):
    order, path = ["120", "007", "010"], tmp_path / "homes.parquet"
    homes.assign(district=pd.Categorical(homes["district"], order, ordered=True)).to_parquet(path)
    training = constrained(
        read_training(path, Hints(), ColumnRoles("price")), path, ["district"], []
    )
    assert training.rows.inputs["district"].dtype == pd.CategoricalDtype(order, ordered=True)
