"""What only Rule ELM's estimators do: constraints on a table's columns, and long tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

import jelm
from jelm.training import encoding
from jelm.training.examples import Examples
from tests.estimators.settings import SMALL

GRADES = ["poor", "fair", "unseen", "good", "fine"]


def graded(rows=250):
    """A target that falls and rises with both constrained columns."""
    rng = np.random.default_rng(0)
    grade = pd.Categorical(rng.choice([*GRADES[:2], *GRADES[3:], None], rows), GRADES, ordered=True)
    day = np.datetime64("2020-01-01") + rng.integers(0, 900, rows)
    table = pd.DataFrame({"size": rng.uniform(0, 6, rows), "grade": grade, "day": day})
    table.loc[::9, "size"] = np.nan
    y = np.array([0, 2, 0, 1, 3, 1])[grade.codes] - table["size"].fillna(3) / 3
    y += 2 * (day > np.datetime64("2021-03-01"))
    return table, y + np.sin(3 * table["size"].fillna(0)) + np.sin(day.astype(int) / 58)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("classes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_constraints_hold_on_numbers_dates_and_ordered_categories(classes):
    (x, y), signs = graded(), {"size": -1, "grade": 1, "day": 1}
    kind = jelm.RuleELMClassifier if classes else jelm.RuleELMRegressor
    model = kind(monotonic_cst=signs, **SMALL["rule-elm"])
    model.fit(x, y > y.median() if classes else y)
    answer = (lambda rows: model.predict_proba(rows)[:, 1]) if classes else model.predict
    sweeps = {
        "size": np.linspace(30, -20, 60),
        "grade": GRADES,
        "day": np.datetime64("2019-06-01") + np.arange(0, 1400, 40),
    }
    for column, values in sweeps.items():
        curves = np.array([answer(x.assign(**{column: value})) for value in values])
        assert np.diff(curves, axis=0).min() > -1e-5, column
        assert (curves[-1] - curves[0]).mean() > 0.1


def test_a_constraint_that_cannot_be_met_is_named():
    x, y = graded()
    refusals = {
        "'sise', which is not a column": ({"sise": 1}, x),
        "must be -1, 0 or 1, not 2": ({"size": 2}, x),
        "a value for each of 3 columns": ([1, 0], x),
        "'grade' holds labels with no order": ({"grade": 1}, x.astype({"grade": object})),
    }
    for message, (signs, table) in refusals.items():
        with pytest.raises(ValueError, match=message):
            jelm.RuleELMRegressor(monotonic_cst=signs).fit(table, y)
    with pytest.raises(ValueError, match="needs two classes"):
        jelm.RuleELMClassifier(monotonic_cst={"size": 1}).fit(x, np.arange(len(x)) % 3)
    with pytest.raises(ValueError, match="logistic readout is for a classifier"):
        jelm.Regressor(method=jelm.rule_elm(logistic=True)).fit(x, y)


@pytest.mark.slow
def test_a_long_table_is_calibrated_on_the_rows_outside_each_sample(wave):
    settings = SMALL["rule-elm"] | {"num_members": 4, "max_rows": 256}
    model = jelm.RuleELMRegressor(**settings).fit(*wave(1000, noise=0.3))
    x, y = wave(4000, seed=1, noise=0.3)
    lower, upper = model.predict_interval(x)
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.03)


def test_a_table_is_cut_to_the_rows_that_its_members_can_use(monkeypatch):
    rng, rows = np.random.default_rng(0), np.arange(3000.0)
    shop = rng.integers(30, size=3000)
    x, y = pd.DataFrame({"time": rows, "shop": pd.Categorical(shop)}), rows / 100 + 5 * (shop % 2)
    model = jelm.RuleELMRegressor(num_members=3, max_rows=64, time="time")
    monkeypatch.setattr(encoding, "_ALWAYS_KEPT", 100)
    examples = Examples.checked(x, y + rng.normal(0, 0.1, 3000), None)
    table, fitted, _ = encoding.encode(model._spec(), examples, (), rng)
    assert table.problem.num_rows == len(table.linear.values) == 256
    assert len(fitted.encoder.texts[0].levels) == 30
    assert fitted.encoder.numbers.median[0] == 1499  # of all the rows
    time = np.asarray(table.problem.x)[:256, 0]
    assert np.corrcoef(time, table.linear.values[:, 0])[0, 1] > 0.9  # each row keeps its own parts


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("noisy", "chosen", "other"), [(True, 1.5, 0.75), (False, 0.75, 1.5)])
def test_the_rows_left_out_choose_the_better_penalty(noisy, chosen, other):
    x, y = make_friedman1(5000, 20, noise=float(noisy), random_state=0)
    x[:, 5:] *= noisy  # the columns that do not matter
    seen = []
    default = jelm.RuleELMRegressor(num_members=3).fit(x[:1000], y[:1000], progress=seen.append)
    same, worse = (
        jelm.RuleELMRegressor(num_members=3, penalty=penalty).fit(x[:1000], y[:1000])
        for penalty in (chosen, other)
    )
    assert max(same.n_neurons_.min(), worse.n_neurons_.min()) > 80  # so both penalties were tried
    np.testing.assert_array_equal(default.predict(x), same.predict(x))
    assert default.score(x[1000:], y[1000:]) > worse.score(x[1000:], y[1000:])
    assert seen == pytest.approx(sorted(seen))
    assert seen[-1] == 1
