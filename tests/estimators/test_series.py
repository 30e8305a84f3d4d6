"""Several series in one table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jelm
from jelm.evaluation.scores import Regression
from jelm.evaluation.splits import LabelledRows
from jelm.evaluation.yardsticks import Seasonal
from jelm.export.onnx import to_onnx
from jelm.export.sql import to_sql
from jelm.training.linear import find_series
from tests.estimators.settings import SMALL
from tests.export.engines import ENGINES, assert_sql_agrees, run_onnx, run_sql

SIZES = {"village": 8, "town": 300, "O'City": 9000}


def sales(start, stop):
    rng, t = np.random.default_rng(start), np.repeat(np.arange(start, stop), 3)
    x = pd.DataFrame({"month": 1.0 * t, "city": pd.Categorical([*SIZES] * (stop - start))})
    x["promoted"] = rng.random(len(t)) < 0.3
    size, growth = (np.resize(each, len(t)) for each in ([*SIZES.values()], [-0.004, 0, 0.006]))
    mean = size * (1 + 0.3 * np.sin(np.pi * t / 6)) * (1 + growth * t) + 0.2 * size * x["promoted"]
    return x, mean * rng.lognormal(0, 0.03, len(t))


@pytest.fixture(scope="module")
def model():
    return jelm.RuleELMRegressor(**SMALL["rule-elm"], time="month").fit(*sales(0, 72))


def test_each_series_has_its_own_forecast_and_interval(model):
    x, y = sales(72, 96)
    lower, upper = model.predict_interval(x)
    each = pd.DataFrame({"error": np.abs(model.predict(x) / y - 1), "width": (upper - lower) / y})
    assert (each.groupby(x["city"], observed=True).mean().max() < [0.06, 0.35]).all()
    assert np.mean((lower <= y) & (y <= upper)) > 0.8
    assert "fitted to each series" in model.columns_[0].treatment


def test_the_level_is_the_labels_part(model):
    x = sales(60, 72)[0]
    parts = model.contributions(x)
    assert_allclose(parts.sum(axis=1), model.predict(x))
    effect = parts["promoted"].groupby([x["promoted"], x["city"]], observed=True).mean()
    assert_allclose((effect[True] - effect[False])[[*SIZES]], [1.6, 60, 1800], rtol=0.45)
    assert model.curve("city").set_index("value")["effect"].idxmax() == "O'City"


@pytest.mark.filterwarnings("ignore:column")
@pytest.mark.parametrize("engine", ENGINES)
def test_the_exports_know_each_series(model, engine):
    x = sales(70, 76)[0].astype({"city": object})
    x.loc[0, "city"], x.loc[1, "city"], x.loc[2, "month"] = "new", None, np.nan
    for each in model, model.simplify(sales(0, 72)[0], max_rules=3):
        found = run_sql(to_sql(each._model, dialect=engine), x, engine)
        assert_sql_agrees(each, x, found)
        assert_allclose(found["prediction"], each.predict(x), rtol=1e-6)
        found = run_onnx(to_onnx(each._model).SerializeToString(), x)
        assert_allclose(found["prediction"][:, 0], each.predict(x), rtol=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sizes", [[0, 0, 0], [0, 5, 5], [1, 20, 300]])
def test_series_without_noise(sizes):
    x = sales(0, 84)[0]
    y = np.resize(sizes, len(x)) * (1 + x["month"] / 10)
    model = jelm.ELMRegressor(**SMALL["elm"], time="month").fit(x[:216], y[:216])
    assert_allclose(model.predict(x[216:]), y[216:], atol=1e-3 * max(*sizes, 1))


def test_only_labels_that_tell_the_rows_apart_are_series():
    rng, time = np.random.default_rng(0), np.repeat(np.arange(20.0), 6)
    shop, region, other = np.arange(120) % 6, np.arange(120) % 2, rng.integers(3, size=120)
    assert find_series(time, [other, region, shop], 1.0 * region) == 2
    assert find_series(time, [region, shop // 2], 1.0 * shop) == 1
    assert find_series(time, [other], 1.0 * other) is None
    assert find_series(np.arange(600.0) // 2, [rng.integers(40, size=600)], np.ones(600)) is None
    assert find_series(np.arange(120.0), [shop], 1.0 * shop) is None


def test_the_series_cannot_be_constrained():
    x, y = sales(0, 72)
    model = jelm.RuleELMRegressor(time="month", monotonic_cst={"city": 1})
    with pytest.raises(ValueError, match="names the series"):
        model.fit(x.assign(city=x["city"].cat.as_ordered()), y)


def test_the_seasonal_yardstick_keeps_the_series_apart():
    (x, y), (new, _) = sales(0, 72), sales(72, 84)
    y = y.groupby([x["city"], x["month"] % 12], observed=True).transform("mean")
    found = Seasonal(LabelledRows(x, y, time=x["month"]), Regression()).predict(new)
    assert_allclose(found, y[-36:])
