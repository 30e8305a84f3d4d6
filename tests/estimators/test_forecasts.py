"""Trends, cycles and direct links, against rows beyond those that the model was fitted on."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jelm
from jelm.tabular.numbers import NumberEncoder
from jelm.training.linear import fit_part

NOISE = 5

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def elm(**settings):
    return jelm.ELMRegressor(num_neurons=40, **settings)


def series(unit, rows, trend, wave, jump):
    """A trend, a smooth cycle and a jump at weekends or in December, with noise."""
    dates, t = pd.date_range("2022-01-01", periods=rows, freq=unit), np.arange(rows)
    period = {"h": 24, "D": 365.25, "MS": 12}[unit]
    jumps = dates.month == 12 if unit == "MS" else dates.day_of_week >= 5
    y = 100 + trend * t + wave * np.sin(2 * np.pi * t / period) + jump * jumps
    return pd.DataFrame({"when": dates}), y + NOISE * np.random.default_rng(0).normal(size=rows)


def rmse(predicted, y):
    return np.sqrt(np.mean((predicted - y) ** 2))


def covered(model, x, y):
    lower, upper = model.predict_interval(x)
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("kind", ["date", "number"])
@pytest.mark.parametrize("sizes", [(0.2, 20, 30), (2000, 20, 30), (0.2, 2e3, 3e3), (0, 0, 0)])
@pytest.mark.parametrize(
    ("unit", "known", "ahead"), [("D", 730, 90), ("D", 400, 90), ("h", 672, 168), ("MS", 60, 24)]
)
def test_the_linear_part_forecasts_parts_of_any_size(unit, known, ahead, sizes, kind):
    frame, y = series(unit, known + ahead, *sizes)
    time = (frame["when"] - pd.Timestamp(0)).dt.total_seconds() if kind == "date" else frame.index
    x, nothing = time.to_numpy(float)[:, None], np.zeros((known, 0))
    part = fit_part(x[:known], np.array([0]), nothing, kind, np.ones(known), y[:known]).part
    left = y - part.terms(x)[:, 0]
    assert rmse(left[:known].mean(), left[known:]) < 1.4 * NOISE


def test_every_method_forecasts_with_honest_intervals_and_is_saved_whole(regressor, tmp_path):
    x, y = series("D", 340, trend=2, wave=0, jump=30)
    jelm.save(tmp_path / "m.jelm", regressor.set_params(time="when").fit(x[:250], y[:250]))
    model = jelm.load(tmp_path / "m.jelm")
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(model.predict(x), regressor.predict(x))
    assert rmse(model.predict(x[250:]), y[250:]) < 1.4 * NOISE
    assert covered(model, x[250:], y[250:]) > 0.83
    assert np.ptp(model.predict_interval(x[250:]), axis=0).mean() < 6 * NOISE
    assert model.columns_[0].treatment.endswith("a trend of +2 a day and cycles (week)")


def test_a_period_off_the_calendar_is_found_beside_another_input():
    rng, t = np.random.default_rng(0), np.arange(330.0)
    price = rng.normal(size=330) + np.sin(t / 70)  # its slow swing is no trend
    y = 300 - t + 80 * np.sin(2 * np.pi * t / 17.3) + 40 * price + NOISE * rng.normal(size=330)
    x = np.c_[price, t]
    model = elm(time=1).fit(x[:250], y[:250])
    assert rmse(model.predict(x[250:]), y[250:]) < 2 * NOISE
    assert "cycles (17.3 units)" in model.columns_[1].treatment
    assert model.feature_importances_[1] > model.feature_importances_[0] > 0.05


def test_a_level_that_wanders_widens_the_forecasts():
    x, shares = np.arange(300.0)[:, None], []
    for seed in range(12):
        y = np.cumsum(np.random.default_rng(seed).normal(size=300))
        shares.append(covered(elm(time=0).fit(x[:250], y[:250]), x[250:], y[250:]))
    assert np.mean(shares) > 0.7  # all the errors of one walk go together, so this is rough


def test_a_trend_passes_zero_but_counts_that_pile_there_do_not():
    rng, x = np.random.default_rng(0), np.arange(330.0)[:, None]
    falling = 270 - x[:, 0] + rng.normal(size=330)
    assert elm(time=0).fit(x[:250], falling[:250]).predict(x)[-1] == pytest.approx(-59, abs=3)
    counts = rng.poisson(8 * np.exp(-x[:, 0] / 60))
    model = elm(time=0).fit(x[:250], counts[:250])
    assert model.predict(x).min() == model.predict_interval(x)[0].min() == 0


def lagged():
    t = np.arange(263)
    y = 100 + 2 * t + 10 * np.sin(2 * np.pi * t / 12) + np.random.default_rng(0).normal(size=263)
    return pd.DataFrame({f"lag{lag}": y[3 - lag : -lag] for lag in (1, 2, 3)}), y[3:]


def test_direct_links_follow_lags_beyond_their_range(regressor):
    x, y = lagged()
    regressor.set_params(direct_links=True).fit(x[:200], y[:200])
    with warnings.catch_warnings(action="error"):
        assert rmse(regressor.predict(x[200:]), y[200:]) < 4
    assert covered(regressor, x[200:], y[200:]) > 0.85


def test_direct_links_keep_a_classifiers_probabilities_calibrated(classifier, wave):
    (x, y), (x_new, y_new) = wave(), wave(2000, seed=1)
    classifier.set_params(direct_links=True)
    if isinstance(classifier, jelm.RuleELMClassifier):
        with pytest.raises(ValueError, match="takes no direct_links"):
            classifier.fit(x, y > 0)
        return
    chances = classifier.fit(x, y > 0).predict_proba(x_new)[:, 1]
    assert np.mean((chances - (y_new > 0)) ** 2) < 0.06


def test_direct_links_do_not_pass_through_every_row_of_a_wide_table():
    x, y = np.hsplit(np.random.default_rng(0).normal(size=(20, 31)), [30])
    part, inflation, _ = fit_part(x, np.arange(30), x[:, :0], None, np.ones(20), y[:, 0])
    assert inflation < 3
    assert np.std(y[:, 0] - part.terms(x).sum(axis=1)) > 0.2


def test_a_gap_in_a_linked_column_widens_the_interval():
    x, y = lagged()
    model = elm(direct_links=True).fit(x[:200], y[:200])
    with pytest.warns(UserWarning, match="'lag1' is blank"):
        assert covered(model, x[:200].assign(lag1=np.nan), y[:200]) > 0.85


def test_rows_outside_the_training_range_get_one_warning():
    x, y = lagged()
    model = elm().fit(x[:200].assign(other=y[:200] % 1), y[:200])
    x = x.assign(other=y % 1)
    with pytest.warns(UserWarning, match="outside the training range.*direct_links") as said:
        model.predict(x[200:])
    (message,) = (str(each.message) for each in said)
    assert [name in message for name in x] == [True, True, True, False]
    with pytest.warns(UserWarning, match="'other' far outside in 1"):
        model.predict(x[:50].assign(other=np.r_[9, np.full(49, 0.5)]))
    with warnings.catch_warnings(action="error"):
        model.predict(x[:205])


@pytest.mark.parametrize("draw", ["uniform", "normal", "exponential", "lognormal"])
def test_ordinary_new_rows_are_not_far_outside(draw):
    old, new = np.split(getattr(np.random.default_rng(0), draw)(size=(1500, 20)), [1000])
    encoder = NumberEncoder.fit(old, old[:, :1], np.full(1000, 1e-3), compress=True)
    outside, far = encoder.count_outside(new)
    assert outside.max() < 20
    assert not far.any()


def test_mistakes():
    x, y = series("D", 200, 1, 0, 0)
    for time, message in [("whn", "name or the position"), (2, "not 2"), ("shop", "dates or num")]:
        with pytest.raises(ValueError, match=message):
            elm(time=time).fit(x.assign(shop="a"), y)
    with pytest.raises(TypeError, match="direct_links"):
        elm(direct_links="no").fit(x, y)
    with pytest.raises(ValueError, match="all the rows at once"):
        elm(time="when").fit(x, y).partial_fit(x, y)
    with pytest.raises(ValueError, match="forgetting cannot"):
        elm(time="when", forgetting=0.9).fit(x, y)
    with pytest.raises(ValueError, match="monotonic_cst cannot constrain"):
        jelm.RuleELMRegressor(time="when", monotonic_cst={"when": 1}).fit(x, y)
    with pytest.warns(UserWarning, match="does not vary"):
        elm(time="year").fit(x.assign(year=2022), y)
