"""The pool's parts, each against a slow and obvious version."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.stats import rankdata

from jelm.core.driver import Driver
from jelm.core.methods import pool_elm
from jelm.core.pool import folds
from jelm.core.pool.elms import Linear
from jelm.core.pool.folds import find_link
from jelm.core.pool.method import best_shares, measure_warp, set_up
from jelm.core.pool.trees import Cuts, _window_start, choose, leaf_of, leaf_sums
from jelm.core.types import Problem

KEY, SEED = jax.random.key(0), np.uint32(0)
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)
seeds = given(st.integers(0, 10_000))


def problem_of(x, y, weight=None, groups=None):
    """Unscaled, so that a test can work in the same units."""
    weight = np.ones(len(y)) if weight is None else weight
    count = np.count_nonzero(weight)
    parts = x, y, weight * count / weight.sum(), count, count, 1
    names = "x", "y", "weight", "num_rows", "effective_rows", "design_effect"
    parts = {name: np.asarray(part, float) for name, part in zip(names, parts, strict=True)}
    return Problem(**jax.device_put(parts), groups=groups)


def first_fold(layer, problem):
    """The rows in the pool's order, and the layer's readouts without those of fold 0."""

    def fit():
        rows = set_up(pool_elm(), KEY, problem)[0]
        return rows, layer.fit_fold(rows, problem.x, 0, Driver())

    return jax.tree.map(np.asarray, jax.jit(fit)())


def chosen_among(above, residual, weight, depth):
    """Which rows of `above` are chosen, when each is a column with a cut of its own."""
    each, zeros = np.arange(len(above)), np.zeros(len(above))
    candidates, program = Cuts(each, zeros + 0.5, each, zeros), jax.jit(choose, static_argnums=5)
    return program(1.0 * above, candidates, residual, weight, 3.0, depth).column


@seeded
@seeds
def test_cuts_are_those_of_a_search_over_every_leaf(seed):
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
    assert_array_equal(chosen_among(above, residual, weight, 4), expected)


@seeded
@seeds
def test_of_cuts_that_part_the_rows_alike_the_first_is_chosen(seed):
    rng = np.random.default_rng(seed)
    side, weight = rng.random(200) < 0.4, rng.random(200)
    residual = rng.normal(size=(200, 2))
    for above in ([side, ~side], [~side, side]):
        assert_array_equal(chosen_among(np.array(above), residual, weight, 1), [0])


def test_rows_fall_in_the_leaves_that_their_cuts_name():
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    cuts = Cuts(np.array([2, 0]), np.array([0.3, -0.2]), np.array([0, 1]), np.array([0, -0.5]))
    leaf = (x[:, 2] > 0.3) + 2 * (x[:, 0] - 0.5 * x[:, 1] > -0.2)
    assert_array_equal(jax.jit(leaf_of)(x.T, cuts), leaf)
    sums = jax.jit(leaf_sums, static_argnums=2)
    assert_allclose(sums(leaf, x, 4), np.eye(4)[leaf].T @ x, atol=1e-4)
    on_a_gpu = jax.export.export(sums, platforms=["cuda"])(leaf, x, 4).mlir_module()
    assert "dot_general" in on_a_gpu
    assert "scatter" not in on_a_gpu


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
    order = rng.permutation(400)
    by_column, whole = jax.jit(lambda x: (warp.columns(x, order), warp(x[order]).T))(x)
    assert_allclose(by_column, whole, atol=1e-6)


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
    centred = y - np.average(y, axis=0, weights=weight)
    link, units = jax.jit(find_link)(problem_of(y, centred, weight), True)
    assert link.classes == classes
    assert_allclose(units.restore(link(0 * y)), 0, atol=1e-4)  # no score predicts the mean


@pytest.mark.parametrize("sign", [1, -1])
def test_the_link_of_a_skewed_target_reaches_every_row_and_no_further(sign):
    y = sign * np.random.default_rng(0).lognormal(size=(500, 1))
    y = (y - y.mean()) / y.std()
    link, _ = jax.jit(find_link)(problem_of(y, y), True)
    short, long = sign * np.asarray(link(sign * np.array([[-1e6], [1e6]])))[:, 0]
    assert 1.1 * (sign * y).min() < short < (sign * y).min()
    assert long == pytest.approx(1.5 * (sign * y).max(), rel=1e-3)
    scores = np.linspace(-1, 1, 5)[:, None]
    slopes = jax.grad(lambda scores: link(scores).sum())(scores)
    assert_allclose(link.curvature(link(scores)), slopes, rtol=1e-4)
    assert_allclose(jax.jit(find_link)(problem_of(y, y), False)[0](scores), scores)


@seeded
@seeds
def test_the_shuffle_ignores_masked_rows(seed):
    exists = np.random.default_rng(seed).permutation(50) < 30
    order = jax.jit(folds.shuffled_order)(SEED, 1.0 * exists)
    assert sorted(order.tolist()) == list(range(50))
    alone = np.asarray(jax.jit(folds.shuffled_order)(SEED, np.ones(30)))
    assert_array_equal(order[:30], np.flatnonzero(exists)[alone])


@seeded
@seeds
def test_folds_share_a_rare_class_evenly_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    y, weight = np.eye(3)[rng.choice(3, 200, p=[0.8, 0.12, 0.08])], 1.0 * (rng.random(200) < 0.9)
    part = np.asarray(jax.jit(folds.deal)(SEED, problem_of(y, y, weight)))
    assert_array_equal(part == 8, weight == 0)
    assert np.ptp(np.eye(9)[part, :8].T @ y, axis=0).max() <= 1

    groups = rng.integers(0, 30, 200, np.int32)
    part = np.asarray(jax.jit(folds.deal)(SEED, problem_of(y, y, weight, groups)))[weight > 0]
    assert len(set(zip(groups[weight > 0], part, strict=True))) == len(set(groups[weight > 0]))
    assert len(set(part)) == 8


def test_a_table_wider_than_it_is_long_gets_the_same_ridge(x64):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 300)) + 0.1 * rng.normal(size=(40, 300))
    rows, path = first_fold(Linear(), problem_of(x, x[:, :1] + rng.normal(size=(40, 1))))
    x, y, best = x[rows.order][rows.fold != 0], rows.y[rows.fold != 0], path.errors.argmin()
    assert path.span.shape == (300, 40)
    slopes = path.span @ path.readouts[:, best]
    pull = x.T @ (y - x @ slopes - path.intercepts[best])  # the penalty times the slopes
    assert_allclose(pull, np.median(pull / slopes) * slopes, atol=1e-7)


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
    assert_allclose(jax.jit(best_shares)(errors, weight), expected.x, atol=1e-3)
