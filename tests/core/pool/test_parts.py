"""The pool's parts, each against a slow and obvious version."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, minimize_scalar
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal, rankdata, skew

from jelm.core.driver import Driver
from jelm.core.pool.boxes import _window_start
from jelm.core.pool.cuts import choose
from jelm.core.pool.drawn import Linear
from jelm.core.pool.link import find_link
from jelm.core.pool.radial import Radial
from jelm.core.pool.shares import steady_shares
from jelm.core.pool.skew import measure_skew
from jelm.core.pool.table import Table, held_rows, shuffled_order
from jelm.core.pool.tuned import likeliest_stretch, surprise
from jelm.core.pool.warp import measure_warp
from jelm.core.types import Problem

KEY = jax.random.key(0)
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
seeds = given(st.integers(0, 10_000))


def problem_of(x, y, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    count = np.count_nonzero(weight)
    parts = x, y, weight * count / weight.sum(), count
    return Problem(*jax.device_put([np.asarray(part, float) for part in parts]))


def fit_layer(layer, problem):
    table = Table(problem, problem.x, held=None, link=None)
    return jax.jit(lambda: layer.fit(KEY, table, 1.0, Driver()))()


@seeded
@seeds
def test_cuts_are_those_of_a_search_over_every_box(seed):
    rng = np.random.default_rng(seed)
    above, weight = rng.random((12, 200)) < 0.4, rng.integers(0, 3, 200).astype(float)
    residual = weight[:, None] * rng.normal(size=(200, 2))

    def explained(box):
        members = [box == b for b in np.unique(box)]
        return sum(np.sum(residual[m].sum(0) ** 2) / (weight[m].sum() + 3) for m in members)

    box, expected = np.zeros(200, int), []
    for _ in range(4):
        gains = [explained(2 * box + side) - explained(box) for side in above]
        expected.append(np.argmax(gains))
        box = 2 * box + above[expected[-1]]
    assert_array_equal(jax.jit(choose, static_argnums=4)(above, residual, weight, 3.0, 4), expected)


@seeded
@seeds
def test_of_cuts_that_part_the_rows_alike_the_first_is_chosen(seed):
    rng = np.random.default_rng(seed)
    side, weight = rng.random(200) < 0.4, rng.random(200)
    residual = rng.normal(size=(200, 2))
    for above in ([side, ~side], [~side, side]):
        chosen = jax.jit(choose, static_argnums=4)(np.array(above), residual, weight, 3.0, 1)
        assert_array_equal(chosen, [0])


@pytest.mark.parametrize("rows", [60, 100, 101, 250, 800])
def test_the_windows_cover_the_rows_that_exist(rows):
    starts = np.asarray(_window_start(np.arange(8), rows, 100))
    assert set((starts[:, None] + np.arange(100)).ravel()) == set(range(max(rows, 100)))


def test_the_warp_adds_ranks_and_gives_ties_their_middle_rank():
    rng = np.random.default_rng(0)
    x = np.c_[rng.lognormal(size=500), rng.random(500) < 0.1, np.zeros(500)]
    exists = np.arange(500) < 400
    warp = jax.jit(measure_warp)(np.where(exists[:, None], x, 99), exists, 1.0)
    x = x[exists]
    ranks = (jax.jit(lambda: warp(x))() - np.arcsinh(x / 2)) / 3**0.5 + 0.5
    expected = (rankdata(x, axis=0) - 0.5) / 400
    assert_allclose(ranks[:, 0], expected[:, 0], atol=1 / 16)
    assert_allclose(ranks[:, 1:], expected[:, 1:], atol=1e-5)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([[0], [1], [1], [7]], True),
        ([[0], [1], [2], [0]], False),
        ([[1], [1], [1], [0]], False),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 1], [7, 7, 7]], True),
        ([[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1]], True),  # a class that is masked out
        ([[1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]], False),  # labels that overlap
    ],
)
def test_classes_are_found_in_the_rows_that_exist(y, classes):
    y, weight = np.array(y, float), np.array([1, 1, 2, 0])
    link, units = jax.jit(find_link)(problem_of(y, 3 * y - 1, weight), True)
    assert link.classes == classes
    expected = np.average(3 * y - 1, axis=0, weights=weight)
    assert_allclose(units.restore(link(0 * y))[0], expected, atol=1e-4)


@seeded
@seeds
def test_the_shuffle_ignores_masked_rows(seed):
    exists = np.random.default_rng(seed).permutation(50) < 30
    order = jax.jit(shuffled_order)(KEY, 1.0 * exists)
    assert sorted(order.tolist()) == list(range(50))
    alone = np.asarray(jax.jit(shuffled_order)(KEY, np.ones(30)))
    assert_array_equal(order[:30], np.flatnonzero(exists)[alone])


@pytest.mark.parametrize(
    ("length", "count", "held"), [(64, 2, 2), (64, 63, 63), (2000, 2000, 1200), (9000, 8000, 1012)]
)
def test_folds_are_disjoint_and_leave_rows_to_learn_from(length, count, held):
    y = np.zeros((length, 1))
    folds = np.asarray(jax.jit(held_rows)(problem_of(y, y, 1.0 * (np.arange(length) < count))))
    assert_array_equal(folds.sum(axis=0), np.arange(length) < held)
    assert folds.sum(axis=1).max() < count
    assert folds.sum(axis=1).max() <= -(-count // (10 if length <= 1024 else 5))


def test_radial_neurons_on_every_row_are_kernel_ridge(x64):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(60, 4)), rng.uniform(0.5, 2, 60)
    y = np.sin(2 * x[:, :1]) + 0.3 * rng.normal(size=(60, 1))
    fitted = fit_layer(Radial(), problem_of(x, y, weight))
    distance = cdist(x, x) / (0.5 * np.sqrt(2 * x.var(axis=0).sum()))
    kernel = (1 + distance + distance**2 / 3) * np.exp(-distance)
    kernel = kernel @ np.linalg.solve(kernel + 1e-3 * np.eye(60), kernel) + 1e6  # the intercept
    # At the optimum the penalty is what ties the dual weights to the residuals.
    network, weight = fitted.network, weight / weight.mean()
    layer = np.asarray(network.activate(network.neurons, x))
    penalty = np.median(layer.T @ (weight[:, None] * (y - network(x))) / network.readout)
    for row in range(0, 60, 12):
        rest = np.arange(60) != row
        dual = np.linalg.solve(kernel[rest][:, rest] + np.diag(penalty / weight[rest]), y[rest])
        assert_allclose(fitted.held_out[row], kernel[row, rest] @ dual, atol=1e-4)


def test_surprise_follows_the_gaussian_likelihood_of_the_rows_that_exist(x64):
    rng = np.random.default_rng(0)
    x, y, weight = rng.normal(size=(30, 2)), rng.normal(size=30), rng.uniform(0.5, 2, 30)
    weight[25:] = 0
    centred = y[:25] - np.average(y, weights=weight)

    def gap(width, noise):
        kernel = np.exp(-cdist(x, x) / width)
        shape = kernel[:25, :25] + np.diag(noise / weight[:25])
        best = minimize_scalar(
            lambda log: -multivariate_normal.logpdf(centred, cov=np.exp(log) * shape)
        )
        return float(jax.jit(surprise)(kernel, noise, y[:, None], weight)) - best.fun

    assert gap(1.0, 0.1) == pytest.approx(gap(3.0, 0.7), abs=1e-6)


def test_the_input_that_matters_is_stretched():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 4))
    y = np.sin(2 * x[:, 2:3]) + 0.1 * rng.normal(size=(150, 1))
    stretch = np.asarray(jax.jit(likeliest_stretch)(x, y, np.ones(150), 0.35))
    assert stretch[2] > 3 * np.delete(stretch, 2).max()


@pytest.mark.parametrize("sign", [1, -1])
def test_skew_is_taken_out_and_the_way_back_gives_the_mean(sign):
    y = sign * np.random.default_rng(0).lognormal(size=(2000, 1))
    y, weight = (y - y.mean()) / y.std(), np.ones(2000)
    found = jax.jit(measure_skew)(y, weight, True)
    z = np.asarray(found.remove(y))
    assert abs(skew(z)) < 0.1 * abs(skew(y))
    assert_allclose(found.restore(z), y, atol=1e-4)
    guess = z.mean(axis=0, keepdims=True)
    assert abs(found.restore(guess)) > 0.2
    assert abs(found.restore(guess + found.shift(z - guess, weight))) < 0.02
    assert_allclose(abs(found.restore(sign * 1e6 + guess)), abs(y).max(), rtol=1e-4)
    assert_allclose(jax.jit(measure_skew)(y, weight, False).remove(y), y, atol=1e-5)


def test_a_table_wider_than_it_is_long_gets_the_same_ridge(x64):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 300)) + 0.1 * rng.normal(size=(40, 300))
    y = x[:, :1] + rng.normal(size=(40, 1))
    fitted = fit_layer(Linear(), problem_of(x, y))
    network = fitted.network
    assert fitted.num_neurons == 40
    slopes = np.asarray(network.neurons @ network.readout)
    pull = x.T @ np.asarray(y - network(x))  # ridge: this is the penalty times the slopes
    assert_allclose(pull, np.median(pull / slopes) * slopes, atol=1e-8)


def test_a_layer_that_could_fit_every_row_does_not_look_perfect():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(8, 30)), rng.normal(size=(8, 1))
    held_out = fit_layer(Linear(), problem_of(x, y)).held_out
    assert np.mean((held_out - y) ** 2) > 0.5 * y.var()


@seeded
@seeds
def test_shares_minimise_the_error_on_the_simplex(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(1, 80, 2)) * rng.uniform(0.5, 2, (4, 1, 1))
    errors, weight = errors + 0.5 * rng.normal(size=(4, 80, 2)), rng.random(80)
    expected = minimize(
        lambda shares: np.mean(weight[:, None] * np.tensordot(shares, errors, 1) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    )
    assert_allclose(jax.jit(steady_shares)(errors, weight, 1.0), expected.x, atol=1e-3)


def test_shares_from_quarters_stray_less_from_the_right_ones():
    noise, *own = np.random.default_rng(0).normal(size=(4, 50, 100, 1))
    errors = np.stack(
        [noise + size * part for size, part in zip((0.1, 0.1, 3), own, strict=True)], 1
    )

    def stray(rest):
        shares = jax.jit(jax.vmap(lambda each: steady_shares(each, np.ones(100), rest)))(errors)
        return np.mean((shares - np.array([0.5, 0.5, 0])) ** 2)

    assert stray(0.01) < 0.6 * stray(1.0)
