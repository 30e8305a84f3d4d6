import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from third_party_baselines import BASELINES, gp, preparation, svm

MLP = pytest.param("mlp", marks=pytest.mark.slow)
EBM = pytest.param("ebm", marks=pytest.mark.slow)
LEARNERS = [MLP, EBM, *(name for name in BASELINES if name not in ("mlp", "ebm", "constant"))]
TRAIN, TEST = slice(0, 150), slice(150, None)


@pytest.fixture(autouse=True)
def _one_thread():
    """On a busy machine, spinning OpenMP threads make these small fits a hundred times slower."""
    with threadpool_limits(1):
        yield


def build(name, classify, seed=0):
    learner = BASELINES[name]
    if learner.package:
        pytest.importorskip(learner.package)
    return learner.build(classify, seed)


@pytest.fixture(scope="module")
def table():
    """Raw units, a text column that matters, and gaps. No straight line fits the signal."""
    rng = np.random.default_rng(0)
    bend, noise = rng.uniform(-1, 1, (2, 250))
    colour = rng.choice(["red", "blue"], 250).astype(object)
    signal = 3 * bend**2 + (colour == "red")
    noise[::17] = np.nan
    colour[-1], colour[-2] = "never seen", np.nan
    return pd.DataFrame({"bend": 1e4 + 50 * bend, "noise": noise, "colour": colour}), signal


@pytest.mark.parametrize("name", LEARNERS)
def test_regressor_learns_a_curve_in_tiny_units(name, table):
    x, signal = table
    y = 1e-4 * (signal + np.random.default_rng(1).normal(0, 0.05, len(signal)))
    predicted = build(name, classify=False).fit(x[TRAIN], y[TRAIN]).predict(x[TEST])
    assert predicted.shape == y[TEST].shape
    assert np.mean((predicted - y[TEST])[:-2] ** 2) < 0.15 * y.var()
    assert np.isfinite(predicted).all()


@pytest.mark.parametrize("name", LEARNERS)
def test_classifier_returns_the_labels_it_was_given(name, table):
    x, signal = table
    y = np.array(["low", "middle", "high"])[np.digitize(signal, [0.9, 1.9])]
    model = build(name, classify=True).fit(x[TRAIN], y[TRAIN])
    predicted = model.predict(x[TEST])
    assert np.mean(predicted == y[TEST]) > 0.7
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(x[TEST])
        np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
        assert np.mean(model.classes_[chances.argmax(axis=1)] == predicted) > 0.95


@pytest.mark.parametrize("name", [MLP, "hpelm", "lightgbm", "rbf-ridge"])
def test_the_seed_alone_decides_the_fit(name, table):
    x, y = table
    first, again, other = (
        build(name, False, seed).fit(x[TRAIN], y[TRAIN]).predict(x[TEST]) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_gp_tunes_on_a_subsample_but_its_posterior_is_exact_on_every_row():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(80, 2)), rng.normal(size=(5, 2))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.1, 80)
    model = gp.GPRegressor(tuning_rows=40).fit(x, y)
    kernel = model.posterior_.kernel_
    expected = y.mean() + kernel(new, x) @ np.linalg.solve(kernel(x), y - y.mean())
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-6)
    useful, useless = kernel.k1.k2.length_scale
    assert useless > 3 * useful


def test_svm_refits_on_every_row():
    x = np.random.default_rng(0).normal(size=(90, 2))
    model = svm.TunedSVM(svm.SVC(), tuning_rows=30).fit(x, x[:, 0] > 0)
    assert model.best_.shape_fit_ == x.shape


def test_subsample_keeps_rows_whole_and_classes_in_proportion():
    x = np.arange(100)
    sample_x, sample_y = preparation.subsample(x, x < 20, 10, seed=0, stratify=True)
    assert len(set(sample_x)) == 10
    assert sample_y.sum() == 2
    np.testing.assert_array_equal(sample_y, sample_x < 20)
