"""Counts, costs and quantiles: the estimator, and every reading of its model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jelm
from jelm.export.onnx import to_onnx
from jelm.export.sql import to_sql
from tests.core.test_losses import expectile
from tests.estimators.settings import SMALL
from tests.explain.by_hand import add_up
from tests.export.engines import ENGINES, assert_sql_agrees, run_onnx, run_sql


def rule_elm(**settings):
    return jelm.RuleELMRegressor(**SMALL["rule-elm"] | settings)


def policies(rows=250, seed=0):
    """Inputs, the true rate, the exposure and the counts."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"age": rng.uniform(18, 80, rows), "power": rng.normal(size=rows)})
    rate, years = np.where(x["age"] < 35, 3, 1) * np.exp(x["power"] / 2), rng.uniform(0.5, 6, rows)
    return x, rate, years, rng.poisson(rate * years)


@pytest.fixture(scope="module")
def model():
    x, _, years, claims = policies()
    return rule_elm(loss="poisson", monotonic_cst={"power": 1}).fit(x, claims / years, years)


def test_rates_are_found_and_the_total_is_kept(model):
    (x, _, years, claims), (new, rate, *_) = policies(), policies(seed=1)
    assert model.predict(x) @ years == pytest.approx(claims.sum(), rel=1e-9)
    assert np.median(np.abs(np.log(model.predict(new) / rate))) < 0.15
    assert (model.predict(new.assign(power=new["power"] + 0.3)) >= model.predict(new) - 1e-6).all()
    with pytest.warns(UserWarning, match="'age' is blank"):
        blank = model.predict(x.assign(age=np.nan))
    assert blank @ years == pytest.approx(claims.sum(), rel=0.03)


@pytest.mark.filterwarnings("error:y has")
def test_a_claim_in_a_very_short_exposure_is_not_clipped():
    x, _, years, claims = policies()
    years[0], claims[0] = 0.001, 5
    model = rule_elm(loss="poisson", monotonic_cst={"power": 1}).fit(x, claims / years, years)
    assert model.predict(x) @ years == pytest.approx(claims.sum(), rel=1e-9)


def test_what_is_explained_is_the_logarithm(model, tmp_path):
    x = policies(seed=1)[0]
    assert_allclose(np.exp(model.contributions(x).sum(axis=1)), model.predict(x))
    curve = model.curve("age").set_index("value")["effect"]
    assert np.exp(curve[25] - curve[55]) == pytest.approx(3, rel=0.25)
    short = model.simplify(x, max_rules=4)
    assert_allclose(np.exp(add_up(short, x)[0]), short.predict(x))
    assert short.predict(x).sum() == pytest.approx(model.predict(x).sum(), rel=1e-3)
    jelm.save(tmp_path / "m.jelm", model)
    assert_allclose(jelm.load(tmp_path / "m.jelm").predict_interval(x), model.predict_interval(x))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_exports_apply_the_link(model, engine):
    x = policies(30, seed=1)[0]
    for each in model, model.simplify(x, max_rules=4):
        assert_sql_agrees(each, x, run_sql(to_sql(each._model, dialect=engine), x, engine))
        found = run_onnx(to_onnx(each._model).SerializeToString(), x)["prediction"]
        assert_allclose(found[:, 0], each.predict(x))


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"loss": "poisson"}, [1, 2, -3, 4], "y is -3 in row c, .* no negative"),
        ({"loss": "gamma"}, [-1, 2, 3, 0], "y is 0 in row d, .* 'tweedie' does"),
        ({"loss": "tweedie"}, [1, 0, 0, 0], "0 in every row"),
        ({"loss": "absolute"}, [1, 2, 3, 4], "loss must be one of"),
        ({"quantile": 0.9}, [1, 2, 3, 4], "needs loss='quantile'"),
        ({"loss": jelm.losses.softmax()}, [1, 2, 3, 4], "is for a classifier"),
        ({"loss": jelm.losses.Loss(expectile), "time": 0}, [1, 2, 3, 4], "a loss of your own"),
    ],
)
def test_bad_input_is_named(settings, y, message):
    with pytest.raises(ValueError, match=message):
        rule_elm(**settings).fit(pd.DataFrame({"x": range(4)}, [*"abcd"]), y, [0, 1, 1, 1])


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, 2))
    return x, (100 + 200 * x[:, 0]) * rng.lognormal(0, 0.8, rows)


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_quantile_has_its_share_of_new_targets_below_it(level):
    model, (x, y) = rule_elm(loss="quantile", quantile=level, num_members=10), skewed(4000, 1)
    assert np.mean(y < model.fit(*skewed(250, 0)).predict(x)) == pytest.approx(level, abs=0.04)


@pytest.mark.slow
def test_a_loss_of_ones_own_is_not_saved(tmp_path):
    x, y = skewed(250, 0)
    model = rule_elm(loss=jelm.losses.Loss(expectile, 0.9)).fit(x, y)
    errors = y - model.predict(x)
    assert errors.clip(0).sum() / np.abs(errors).sum() == pytest.approx(0.1, abs=0.05)
    jelm.save(tmp_path / "m.jelm", model)
    assert_allclose((loaded := jelm.load(tmp_path / "m.jelm")).predict(x), model.predict(x))
    with pytest.raises(ValueError, match="holds no Loss"):
        loaded.fit(x, y)


@pytest.mark.filterwarnings("ignore:y has wild")
def test_skewed_errors_miss_as_often_on_each_side():
    x, y = skewed(4000, 1)
    fits = (jelm.ELMRegressor(**SMALL["elm"]).fit(*skewed(250, seed)) for seed in range(2, 8))
    lower, upper = np.stack([each.predict_interval(x) for each in fits], axis=1)
    assert_allclose([np.mean(y < lower), np.mean(y > upper)], 0.05, atol=0.015)


def test_under_a_log_link_a_trend_is_a_rate_of_growth():
    t = np.arange(300.0)
    mean, x = 5 * np.exp(t / 100 + 0.4 * np.sin(2 * np.pi * t / 12)), pd.DataFrame({"t": t})
    y = np.random.default_rng(0).poisson(mean)
    model = rule_elm(loss="poisson", time="t").fit(x[:250], y[:250])
    assert_allclose(model.predict(x[250:]), mean[250:], rtol=0.15)
    lower, upper = model.predict_interval(x[250:])
    assert np.mean((lower <= y[250:]) & (y[250:] <= upper)) > 0.75
