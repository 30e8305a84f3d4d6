"""What a fit means: weights, units, labels, robustness, and what it says of itself."""

import threading

import jax
import numpy as np
import pandas as pd
import pytest

import jelm
from jelm.estimators.named import ESTIMATORS
from tests.estimators.settings import SMALL


def test_rows_of_weight_zero_do_not_exist(regressor, wave):
    x, y = wave()
    expected = regressor.fit(x, y).predict_interval(x)
    junk = np.full((9, 4), np.inf), np.full(9, np.nan)
    weight = np.r_[np.zeros(9), np.full(len(y), 4.0)]
    regressor.fit(np.r_[junk[0], x], np.r_[junk[1], y], weight)
    np.testing.assert_array_equal(regressor.predict_interval(x), expected)


def test_heavy_rows_win(regressor, wave):
    x, y = wave()
    lifted = np.arange(len(y)) % 2
    regressor.fit(x, y + 5 * lifted, sample_weight=1 + 99 * lifted)
    assert np.mean(regressor.predict(x) - y) == pytest.approx(5, abs=0.3)


def test_units_change_only_the_units(regressor, wave):
    (x, y), (x_new, y_new) = wave(), wave(seed=1)
    usual = regressor.fit(x, y).score(x_new, y_new)
    units, offsets = np.array([1, 1e-9, 1e12, 1]), np.array([1e9, 0, 0, -5])
    regressor.fit(x * units + offsets, 1 + 1e-8 * y)
    assert regressor.score(x_new * units + offsets, 1 + 1e-8 * y_new) == pytest.approx(
        usual, abs=0.01
    )


def test_one_wild_value_does_not_ruin_the_fit(regressor, wave):
    (x, y), new = wave(), wave(seed=1)
    x[0, 0] = 1e9
    assert regressor.fit(x, y).score(*new) > 0.9
    y[1] = 1e9
    with pytest.warns(UserWarning, match="y has 1 wild value"):
        assert regressor.fit(x, y).score(*new) > 0.9


def test_a_far_row_is_bounded_and_unsure(regressor, wave):
    x, y = wave()
    far = np.array([[1e300, 0, 0, 0], [-1e6, 1e6, -1e6, 1e6]])
    assert np.abs(regressor.fit(x, y).predict(far)).max() < 1.5 * np.abs(y).max()
    assert np.ptp(regressor.predict_interval(far), axis=0).min() > np.ptp(y)


@pytest.mark.slow
def test_several_targets_in_their_own_units(regressor, wave):
    x, y = wave()
    both = np.column_stack([y, 1e6 * x[:, 2]])
    lower, upper = regressor.fit(x, both).predict_interval(x)
    assert regressor.score(x, both) > 0.9
    assert np.mean((lower < both) & (both < upper), axis=0).min() > 0.85
    assert regressor.fit(x, y[:, None]).predict(x).shape == (len(x), 1)


def test_a_model_explains_itself(regressor, wave):
    shares = regressor.fit(*wave()).feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert shares[0] > 0.7 > shares[1] > 0.05 > shares[2:].max()
    assert sum(regressor.stop_reasons_.values()) == len(regressor.n_neurons_)
    assert regressor.n_neurons_.min() > 0


def test_growth_curves_fall_once_for_each_neuron(wave):
    model = jelm.DTELMRegressor(num_members=2, patience=200, max_neurons=48).fit(*wave())
    assert set(model.growth_) == {"bic", "delta"}
    for curves in model.growth_.values():
        for curve, size in zip(curves, model.n_neurons_, strict=True):
            assert np.all(np.diff(curve[:size]) < 0)
            assert np.isnan(curve[size:]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "weighting"), [*((name, "equal") for name in ESTIMATORS), ("dt-elm", "nnls")]
)
def test_the_estimator_is_fit_ensemble_in_float64(name, weighting):
    rng = np.random.default_rng(0)  # a shape that needs no padding, which would change a pool
    x = rng.uniform(-2, 2, (256, 8))
    y = 2 * np.sin(x[:, 0]) + 0.5 * x[:, 1] + 0.1 * rng.normal(size=256)
    chosen = {} if weighting == "equal" else {"weighting": weighting}
    with jax.enable_x64(True):
        # The members of a Rule ELM leave rows out, so only one network is the function's.
        settings = SMALL[name] | ({"num_members": 1} if name == "rule-elm" else {})
        model = ESTIMATORS[name][0](random_state=3, **settings, **chosen).fit(x, y)
        members = settings.pop("num_members", 1)
        functional, info = jelm.fit_ensemble(
            jax.random.key(3),
            jelm.Data(x, y),
            getattr(jelm, name.replace("-", "_"))(**settings),
            num_members=members,
            weighting=getattr(jelm, f"{weighting}_weights"),
        )
        expected = np.asarray(jelm.predict(functional, x))
    np.testing.assert_array_equal(model.n_neurons_, info.num_neurons)
    inside = (y.min() < expected) & (expected < y.max())
    np.testing.assert_allclose(model.predict(x)[inside], expected[inside], atol=1e-7)


def test_an_elm_without_a_ridge_is_as_exact_as_the_function():
    x = np.random.default_rng(0).uniform(-2, 2, (250, 2))
    y = np.sin(x[:, 0]) * x[:, 1]
    named, general = jelm.ELMRegressor(ridge=0), jelm.Regressor(method=jelm.elm(ridge=0))
    errors = [np.sqrt(np.mean((each.fit(x, y).predict(x) - y) ** 2)) for each in (named, general)]
    assert errors[0] < min(2 * errors[1], 0.005)


def test_progress_rises_to_one_on_the_calling_thread(regressor, wave):
    seen = []
    regressor.fit(*wave(), progress=lambda done: seen.append((done, threading.get_ident())))
    fractions, threads = zip(*seen, strict=True)
    assert list(fractions) == sorted(fractions)
    assert fractions[-1] == 1
    assert set(threads) == {threading.get_ident()}


def test_ctrl_c_ends_an_endless_fit(wave):
    def press_ctrl_c(done):
        raise KeyboardInterrupt  # a real signal is ignored when the tests run in the background

    model = jelm.DTELMRegressor(num_members=2, patience=1e9, max_neurons=48)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*wave(), progress=press_ctrl_c)
    assert not hasattr(model, "n_neurons_")


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-7, 2**60]),
        np.array([2.0, 5.0]),
        np.array([3, "three"], object),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
    ],
)
def test_the_callers_own_labels_come_back(wave, labels):
    x, y = wave()
    given = labels[(y > 0).astype(int)]
    model = jelm.ELMClassifier(num_neurons=40).fit(x, given)
    np.testing.assert_array_equal(model.classes_, labels)
    assert model.predict(x).dtype == labels.dtype
    assert np.mean(model.predict(x) == given) > 0.9


def test_numpys_own_strings_are_labels_that_can_be_saved(wave, tmp_path):
    x, y = wave()
    labels = np.where(y > 0, "yes", "no").astype(np.dtypes.StringDType())
    jelm.save(tmp_path / "model.jelm", jelm.ELMClassifier(num_neurons=40).fit(x, labels))
    assert np.mean(jelm.load(tmp_path / "model.jelm").predict(x) == labels) > 0.9


def test_several_class_targets(wave):
    x, y = wave()
    frame = pd.DataFrame(
        {"sign": np.where(y > 0, "up", "down"), "band": np.digitize(x[:, 2], [-1, 1])}
    )
    model = jelm.ELMClassifier(num_neurons=40).fit(x, frame)
    assert [table.shape[1] for table in model.predict_proba(x)] == [2, 3]
    assert np.mean(model.predict(x) == frame.to_numpy(), axis=0).min() > 0.85


def test_balanced_classes_find_the_rare_one(classifier, wave):
    x, y = wave(noise=1.5)
    rare = y > np.quantile(y, 0.85)
    usual = classifier.fit(x, rare).predict_proba(x)[:, 1].mean()
    balanced = classifier.set_params(class_weight="balanced").fit(x, rare).predict_proba(x)[:, 1]
    assert usual == pytest.approx(0.15, abs=0.04)
    assert balanced.mean() > usual + 0.05
