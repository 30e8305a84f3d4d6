"""Intervals and probabilities, against rows that the model has not seen."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import jelm
from jelm.tabular.uncertainty import Estimate, Intervals, Sample, Softmax
from jelm.training.calibration import _coverage_table, _ridge, fit_intervals
from jelm.training.holding_out import inflation

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_intervals_cover_and_follow_the_noise(regressor, wave):
    def draw(rows, seed):
        x, y = wave(rows, seed, noise=0)
        return x, y + 0.3 * np.exp(x[:, 2] / 2) * np.random.default_rng(seed + 99).normal(size=rows)

    (x, y), covered = draw(2000, 50), {0.5: [], 0.9: []}
    widths = 0
    for seed in range(6):
        regressor.fit(*draw(250, seed))
        for coverage, shares in covered.items():
            lower, upper = regressor.predict_interval(x, coverage)
            shares.append(np.mean((lower <= y) & (y <= upper)))
        widths += upper - lower
    assert widths[x[:, 2] > 1].mean() > 1.3 * widths[x[:, 2] < -1].mean()
    assert np.mean(covered[0.9]) == pytest.approx(0.9, abs=0.035)
    assert np.mean(covered[0.5]) == pytest.approx(0.5, abs=0.06)
    assert np.all((lower < regressor.predict(x)) & (regressor.predict(x) < upper))


def test_probabilities_are_near_the_true_ones(classifier, wave):
    (x, y), (x_new, y_new) = wave(noise=0), wave(2000, seed=1, noise=0)
    classifier.fit(x, np.random.default_rng(5).random(len(y)) < expit(y))
    chances = classifier.predict_proba(x_new)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(np.abs(chances[:, 1] - expit(y_new))) < 0.14


def test_noise_is_not_mistaken_for_knowledge(wave):
    """Many tries overfit the leave-one-out error; only the probes can tell."""
    rng, (x, _), (x_new, _) = np.random.default_rng(1), wave(), wave(2000, seed=1)
    model = jelm.LOOIELMClassifier(max_neurons=48, patience=4000).fit(x, rng.random(250) < 0.5)
    assert np.mean(np.abs(model.predict_proba(x_new) - 0.5)) < 0.07


def test_a_coverage_beyond_the_rows_warns(wave):
    x, y = wave()
    model = jelm.ELMRegressor(num_neurons=40).fit(x, y)
    with pytest.warns(UserWarning, match="coverage of 0.996 at most"):
        assert np.isfinite(model.predict_interval(x, 0.999)).all()


def test_the_quantile_is_the_conformal_one():
    errors = np.arange(39.0) - 9
    sides = np.array([_coverage_table(sign * errors, np.ones(39), alike=1) for sign in (-1, 1)])
    intervals = Intervals(None, None, None, sides[:, 0], sides[:, 1])
    found = [intervals.quantiles(c).tolist() for c in (0.5, 0.8, 0.9, 0.91, 0.97)]
    assert found == [[0, 20], [6, 26], [8, 28], [9, 29], [29, 29]]


def test_intervals_cover_in_every_fifth_of_the_predictions():
    """Errors grow with the prediction, as those of prices do."""
    rng = np.random.default_rng(0)
    mean, x = rng.lognormal(size=25_000), np.zeros((25_000, 1))
    error, estimate = mean * rng.standard_t(4, size=25_000), Estimate(mean, 0 * mean)
    sample, seen = Sample(x[:5000], x[:5000], np.ones(5000)), Estimate(mean[:5000], x[:5000, 0])
    intervals = fit_intervals(sample, seen, error[:5000], inflation=1)
    below, above = intervals.quantiles(0.9)[:, None] * intervals.expected_size(x, estimate)
    inside = (-below <= error) & (error <= above)
    assert inside.mean() == pytest.approx(0.9, abs=0.01)
    assert inside[np.argsort(mean)].reshape(5, -1).mean(axis=1).min() > 0.85


def test_rows_that_never_miss_do_not_leave_the_others_to_miss_more():
    """Two fifths of the rows have a prediction and a target of exactly 0."""
    rng = np.random.default_rng(0)
    mean, x = np.maximum(rng.uniform(-2, 3, 25_000), 0), np.zeros((25_000, 1))
    error, estimate = (mean > 0) * rng.normal(size=25_000), Estimate(mean, 0 * mean)
    sample, seen = Sample(x[:8000], x[:8000], np.ones(8000)), Estimate(mean[:8000], x[:8000, 0])
    intervals = fit_intervals(sample, seen, error[:8000], inflation=1)
    below, above = intervals.quantiles(0.9)[:, None] * intervals.expected_size(x, estimate)
    inside = (-below <= error) & (error <= above)
    assert inside[np.argsort(mean)].reshape(5, -1).mean(axis=1).min() > 0.85
    assert inside[mean > 0].mean() < 0.9


def test_a_nearly_even_binary_input_leaves_the_intervals_finite():
    high, blank = np.arange(5000) % 2 == 0, Estimate(np.zeros(5000), np.zeros(5000))
    x = np.where(high, 1.0001, -0.9999)[:, None]
    error = np.random.default_rng(0).normal(size=5000) * np.where(high, 3, 1)
    intervals = fit_intervals(Sample(x, x, np.ones(5000)), blank, error, inflation=1)
    half = intervals.quantiles(0.9).mean() * intervals.expected_size(x, blank)
    np.testing.assert_allclose(half[:2], [3 * 1.645, 1.645], rtol=0.25)


def test_heavy_rows_set_the_width():
    rng = np.random.default_rng(0)
    heavy, blank = np.arange(6000) % 2 == 0, Estimate(np.zeros(6000), np.zeros(6000))
    error, x = rng.normal(size=6000) * np.where(heavy, 1, 10), np.zeros((6000, 1))
    intervals = fit_intervals(Sample(x, x, np.where(heavy, 1, 1e-6)), blank, error, inflation=2)
    half = intervals.quantiles(0.9).mean() * intervals.expected_size(x, blank)
    np.testing.assert_allclose(half, 2 * 1.645, rtol=0.05)


@pytest.mark.parametrize("size", [1, 4])
def test_the_size_model_leaves_rows_and_groups_out_exactly(size):
    rng = np.random.default_rng(0)
    groups = np.arange(40) // size
    features = rng.normal(size=(40, 3))[groups]
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    target = features[:, 0] + rng.normal(size=40)
    target -= target.mean()
    slopes, change = _ridge(features, 0, target, np.ones(40), groups if size > 1 else None)
    penalty = (features.T @ (target - features @ slopes) / slopes)[0]
    design = np.column_stack([features, np.ones(40)])
    for row in range(40):
        others, wanted = design[groups != groups[row]], target[groups != groups[row]]
        refit = np.linalg.solve(
            others.T @ others + penalty * np.diag([1, 1, 1, 0]), others.T @ wanted
        )
        assert features[row] @ slopes + change[row] == pytest.approx(design[row] @ refit)


def test_inflation_ignores_a_probes_own_noise_only_in_an_ensemble():
    true, noise = np.random.default_rng(0).normal(size=(2, 20_000, 1))
    probe, weight = true + noise, np.ones(20_000)
    assert inflation(probe, true / 1.5, weight, members=1000) == pytest.approx(1.5, rel=0.04)
    assert inflation(probe, (true - noise) / 1.5, weight, members=1) == pytest.approx(1.5, rel=0.04)
    assert inflation(0 * probe, 0 * probe, weight, members=1) == 1


def test_softmax_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    outputs = rng.dirichlet(np.ones(3), 8000)  # least squares on one-hot targets sums to 1 too
    true = softmax(5 * outputs + np.outer(outputs[:, 0], [0, 3, 0]) + np.array([0, -1, 1]), axis=1)
    codes = (rng.random((8000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    fitted = Softmax.fit(outputs, np.eye(3)[codes], np.ones(8000), logarithmic=False)
    assert np.mean(np.abs(fitted(outputs) - true)) < 0.012
    fitted = Softmax.fit(true, np.eye(3)[codes], np.ones(8000), logarithmic=True)
    assert np.mean(np.abs(fitted(true) - true)) < 0.012
