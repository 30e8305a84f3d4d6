"""Each mistake gets an error that names it, and each oddity just works."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import jelm
from jelm.training.examples import MAX_ROWS

X = np.random.default_rng(0).normal(size=(30, 4))
Y = (X[:, 0] > 0) * 1.0


def spoiled(array, value):
    array = array.astype(object if value is None else float)
    array.flat[5] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(X, np.inf), Y), "infinity in column 'x1'"),
        ((X, spoiled(Y, np.inf)), "y contains infinity"),
        ((X, spoiled(Y, np.nan)), "y contains NaN or missing values, in 1 of 30"),
        ((X, spoiled(Y, None)), "y contains NaN or missing"),
        ((X, np.ma.masked_less(Y, 1)), "y contains NaN or missing"),
        ((X, ["a", np.nan, "b"] * 10), "y contains NaN or missing"),
        ((X, Y[:-1]), "X has 30 rows but y has 29"),
        ((X[:0], Y[:0]), "no rows"),
        ((X[:1], Y[:1]), "at least 2 rows"),
        ((X[:, :0], Y), "no columns"),
        ((X[:, 0], Y), r"shape \(rows, columns\)"),
        (([[1, 2], [3]], [0, 1]), "same length"),
        ((X, None), "y is None"),
        ((X, Y, -Y), "sample_weight contains a negative"),
        ((X, Y, spoiled(Y, np.nan)), "sample_weight contains"),
        ((X, Y, Y[:3]), r"sample_weight must have shape \(30,\)"),
        ((X, Y, 0 * Y), "every sample weight is zero"),
        ((X, Y, np.eye(30)[0]), "at least 2 rows"),
    ],
)
def test_bad_training_data(regressor, classifier, arguments, message):
    for estimator in (regressor, classifier):
        with pytest.raises(ValueError, match=message):
            estimator.fit(*arguments)


def test_targets_of_the_wrong_kind(regressor, classifier):
    with pytest.raises(ValueError, match="only one class, 'a'"):
        classifier.fit(X, ["a"] * 30)
    with pytest.raises(ValueError, match="continuous"):
        classifier.fit(X, X[:, 0])
    with pytest.raises(ValueError, match="use a classifier"):
        regressor.fit(X, ["a", "b"] * 15)
    with pytest.raises(ValueError, match="dates or durations"):
        regressor.fit(X, pd.date_range("2020", periods=30))
    with pytest.raises(TypeError, match="sparse"):
        regressor.fit(sparse.csr_array(X), Y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_members": 0}, "num_members"),
        ({"weighting": "best"}, "weighting"),
        ({"scale": -1}, "scale"),
        ({"random_state": -1}, "random_state"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"class_weight": {"yes": 2}}, "class_weight names"),
        ({"class_weight": {0: -1}}, "class_weight contains"),
        ({"class_weight": "even"}, "class_weight is"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        jelm.DTELMClassifier(**settings).fit(X, Y)


def test_limits_are_refused_without_allocating():
    tall = np.broadcast_to(0.0, (MAX_ROWS + 1, 5000))
    with pytest.raises(ValueError, match="10,000,001 rows, and the limit is 10,000,000"):
        jelm.ELMRegressor().fit(tall, tall[:, 0])
    with pytest.raises(ValueError, match="10,001 columns"):
        jelm.ELMRegressor().fit(np.broadcast_to(0.0, (30, 10_001)), Y)
    with pytest.raises(ValueError, match="1,001 classes"):
        jelm.ELMClassifier().fit(np.zeros((1001, 1)), np.arange(1001))


def test_bad_prediction_data_and_a_failed_refit(regressor, wave):
    x, y = wave()
    with pytest.raises(NotFittedError):
        regressor.predict(x)
    before = regressor.fit(x, y).predict(x)
    with pytest.raises(ValueError, match=r"X has 3 features, but .* is expecting 4"):
        regressor.predict(x[:, :3])
    with pytest.raises(ValueError, match="infinity"):
        regressor.predict(spoiled(x, -np.inf))
    with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
        regressor.predict_interval(x, coverage=90)
    with pytest.raises(ValueError, match="infinity"):
        regressor.fit(spoiled(x[:, :2], np.inf), y)
    np.testing.assert_array_equal(regressor.predict(x), before)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_oddities_just_work(regressor, wave):
    x, y = wave()
    repeated = np.column_stack([x[:, 0], x[:, 0], x[:, 1], np.full(len(x), 7.0)])
    assert regressor.fit(repeated, y).score(repeated, y) > 0.9
    assert regressor.fit((100 * x).astype(int), y).score((100 * x).astype(int), y) > 0.9
    assert regressor.fit(x, x[:, 0]).score(x, x[:, 0]) > 0.99
    np.testing.assert_array_equal(regressor.fit(x, np.full(len(x), 3.3)).predict(x), 3.3)
    np.testing.assert_allclose(regressor.predict_interval(x), 3.3)
    np.testing.assert_allclose(regressor.fit(0 * x, y).predict(x), y.mean(), atol=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_more_columns_than_rows(regressor, wave):
    x, y = wave()
    for rows in (2, 3):
        assert np.isfinite(regressor.fit(x[:rows], y[:rows]).predict_interval(x, 0.5)).all()


def test_a_full_member_warns(wave):
    model = jelm.LOOIELMRegressor(max_neurons=48, patience=1e4)
    with pytest.warns(ConvergenceWarning, match="1 of 1 member.* capacity of 48 neurons"):
        model.fit(*wave(noise=0))
    assert model.stop_reasons_ == {jelm.Status.FULL.reason: 1}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_only_the_ratios_of_weights_matter(regressor, wave):
    x, y = wave()
    weight = 1 + np.arange(len(y)) % 3 / 4
    expected = regressor.fit(x, y, weight).predict_interval(x)
    for unit in (2.0**1023, 2.0**-1070):
        found = regressor.fit(x, y, unit * weight).predict_interval(x)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e308, 1e-308])
def test_only_the_ratios_of_class_weights_matter(wave, unit):
    x, y = wave()

    def chances(class_weight, weight):
        model = jelm.ELMClassifier(num_neurons=40, class_weight=class_weight)
        return model.fit(x, y > 1, weight).predict_proba(x)

    for found, expected in [
        (chances({False: unit / 2, True: unit}, unit), chances({False: 1, True: 2}, None)),
        (chances("balanced", np.where(y > 1, unit, 1)), chances("balanced", None)),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_only_the_ratios_of_weights_matter_across_batches(wave, tmp_path):
    (x, y), (more, shifted) = wave(), wave(seed=1)

    def shift(first, second, saved=False):
        model = jelm.ELMRegressor(num_neurons=40).partial_fit(x, y, first)
        if saved:
            jelm.save(tmp_path / "model.jelm", model)
            model = jelm.load(tmp_path / "model.jelm")
        model.partial_fit(more, shifted + 1, second)
        assert np.isfinite(model.predict_interval(x)).all()
        return np.mean(model.predict(x) - y)

    assert shift(1, 3) == pytest.approx(0.75, abs=0.1)
    found = [shift(5e307, 1.5e308), shift(1e-310, 3e-310, saved=True)]
    np.testing.assert_allclose(found, shift(1, 3), atol=1e-4)
    found = [shift(1e308, 1), shift(1, 1e-11), shift(1e-308, 1e308), shift(1, 1e30)]
    np.testing.assert_allclose(found, [0, 0, 1, 1], atol=0.05)
