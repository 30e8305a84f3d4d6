"""ELM, OP-ELM and NNLS against outside references."""

import jax
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge, lars_path

import jelm
from jelm.core import moments, mrsr
from jelm.core.driver import Driver
from jelm.core.fitting import solve
from jelm.core.nnls import nnls
from jelm.core.scaling import checked, prepare
from tests import reference
from tests.samples import ROWS, table, unexplained

KEY = jax.random.key(0)
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, ROWS)
seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)


def solved(method, x, y, weight=None):
    """The solution, then its hidden layer and the standardised target and weights."""
    problem = prepare(checked(jelm.Data(x, y, weight))).problem
    solution = jax.jit(lambda *args: solve(*args, Driver()))(KEY, problem, method)
    hidden = solution.network.activate(solution.network.neurons, problem.x)
    return solution, np.asarray(hidden), np.asarray(problem.y), np.asarray(problem.weight)


def two_outputs():
    x, y = table(noise=0.3)
    return x, np.column_stack([y, x[:, 0] + np.random.default_rng(1).normal(size=ROWS)])


@jax.jit
def ranked(hidden, y):
    sums = moments.measure(hidden, y, jax.numpy.ones(len(y)))
    return mrsr.rank(moments.centred(sums), hidden.shape[1], Driver())


def ridge_refits(hidden, y, weight, penalty):
    others = ~np.eye(len(y), dtype=bool)
    fits = [Ridge(penalty).fit(hidden[rest], y[rest], weight[rest]) for rest in others]
    return np.vstack([fit.predict(hidden[[row]]) for row, fit in enumerate(fits)])


@pytest.mark.parametrize("penalty", [1e-4, 2])
def test_elm_is_scikit_learns_ridge(x64, penalty):
    solution, hidden, y, weight = solved(jelm.elm(ridge=penalty), *two_outputs(), WEIGHT)
    expected = Ridge(penalty).fit(hidden, y, weight)
    assert_allclose(solution.network.readout, expected.coef_.T, atol=1e-6)
    assert_allclose(solution.network.intercept, expected.intercept_, atol=1e-6)
    assert_allclose(solution.held_out, ridge_refits(hidden, y, weight, penalty), atol=1e-6)


def test_elm_without_a_ridge_is_least_squares_over_several_blocks(x64):
    x, y = table(rows=9001)
    solution, hidden, y, weight = solved(jelm.elm(num_neurons=10, ridge=0), x, y)
    assert_allclose(solution.network.readout, reference.least_squares(hidden, y, weight)[0][1:])
    residual = y - hidden @ solution.network.readout - solution.network.intercept
    assert_allclose(y - solution.held_out, residual, rtol=0.02)


@pytest.mark.parametrize("scale", [1e-4, 1e-2, 1, 1e4])
@pytest.mark.parametrize("ridge", [0, None])
def test_a_singular_layer_gives_a_sensible_fit_in_float32(scale, ridge):
    method = jelm.elm(num_neurons=300, scale=scale, ridge=ridge)
    model, _ = jelm.fit(KEY, jelm.Data(*table(rows=600)), method)
    assert unexplained(model) < (0.05 if scale == 1 else 1)


def test_the_chosen_ridge_does_not_fit_pure_noise():
    x, y = table()[0], np.random.default_rng(1).normal(size=ROWS)
    model, _ = jelm.fit(KEY, jelm.Data(x, y), jelm.elm())
    assert np.var(jelm.predict(model, table(seed=5)[0])) < 0.1


def test_the_ranking_is_scikit_learns_lars(x64):
    compared = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        hidden = rng.normal(size=(80, 12)) + 0.5 * rng.normal(size=(80, 1))
        y = hidden @ rng.normal(size=12) + rng.normal(size=80)
        standard = reference.standardise(hidden, None)
        _, order, path = lars_path(standard, y - y.mean(), method="lar")
        # scikit-learn leaves plain LARS once a coefficient changes sign.
        flips = np.flatnonzero((path[:, 1:] * path[:, :-1] < 0).any(axis=0))
        steps = flips[0] + 1 if len(flips) else len(order)
        assert_array_equal(ranked(hidden, y[:, None]).order[:steps], order[:steps])
        compared += steps
    assert compared > 200


def test_the_ranking_of_several_outputs_follows_a_walk_in_small_steps(x64):
    rng = np.random.default_rng(3)
    hidden = reference.standardise(rng.normal(size=(80, 12)) + rng.normal(size=(80, 1)), None)
    y = hidden @ rng.normal(size=(12, 3)) + rng.normal(size=(80, 3))
    residual = y - y.mean(axis=0)
    order = [np.argmax(np.linalg.norm(hidden.T @ residual, axis=1))]
    while len(order) < 12:
        residual -= 1e-3 * hidden[:, order] @ np.linalg.lstsq(hidden[:, order], residual)[0]
        leader = np.argmax(np.linalg.norm(hidden.T @ residual, axis=1))
        order += [leader] * (leader not in order)
    assert_array_equal(ranked(hidden, y).order, order)


def test_the_ranking_leaves_out_constant_and_repeated_neurons():
    hidden = np.random.default_rng(0).normal(size=(80, 12))
    hidden[:, 3], hidden[:, 4] = 0.7, 2 * hidden[:, 5] + 1
    ranking = ranked(hidden, hidden.sum(axis=1, keepdims=True))
    assert ranking.size == 10
    assert 3 not in ranking.order[:10]


def test_op_elm_keeps_the_prefix_with_the_least_real_press(x64):
    solution, hidden, y, weight = solved(jelm.op_elm(num_neurons=40), *two_outputs(), WEIGHT)
    about = moments.centred(moments.measure(hidden, y, weight))
    order = np.asarray(mrsr.rank(about, 43, Driver()).order)
    press = [reference.press(hidden[:, order[:size]], y, weight) for size in range(1, 44)]
    size = np.argmin(press) + 1
    assert solution.info.num_neurons == size < 43
    assert_allclose(solution.info.criteria["press"][:size], press[:size], rtol=1e-6)
    assert set(np.flatnonzero(solution.network.readout[:, 0])) == set(order[:size])
    expected = reference.leave_one_out(hidden[:, order[:size]], y, weight)
    assert_allclose(solution.held_out, expected, atol=1e-6)


def test_trop_elm_is_a_ridge_near_the_least_press(x64):
    solution, hidden, y, weight = solved(jelm.op_elm(trop=True), *two_outputs(), WEIGHT)
    kept = np.flatnonzero(solution.network.readout[:, 0])
    standard = reference.standardise(hidden[:, kept], weight)
    readout = solution.network.readout[kept] * (hidden[:, kept].std(0) / standard.std(0))[:, None]
    # At a ridge solution, each neuron's correlation with the residual is penalty × its weight.
    penalties = standard.T @ (weight[:, None] * (y - standard @ readout)) / readout
    penalty = float(np.median(penalties))
    assert_allclose(penalties, penalty, rtol=1e-4)
    assert_allclose(solution.held_out, ridge_refits(standard, y, weight, penalty), atol=1e-6)
    ours = reference.mean_square(y - np.asarray(solution.held_out), weight)
    for other in (penalty / 5, penalty * 5):
        assert ours < reference.mean_square(y - ridge_refits(standard, y, weight, other), weight)


@seeded
@given(seed=st.integers(0, 2**31), shared=st.sampled_from([0, 1, 10]), repeats=st.booleans())
def test_nnls_is_scipys(seed, shared, repeats):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(40, 15)) + shared * rng.normal(size=(40, 1))
    target = columns @ rng.normal(0.3, 1, 15) + rng.normal(size=40)
    if repeats:
        columns[:, 1], columns[:, 2] = columns[:, 0], 0
    expected, least = scipy.optimize.nnls(columns, target)
    with jax.enable_x64(True):
        found = np.asarray(jax.jit(nnls)(columns.T @ columns, columns.T @ target))
    assert_allclose(columns @ found, columns @ expected, atol=1e-7)
    single = np.asarray(jax.jit(nnls)(columns.T @ columns, columns.T @ target))
    assert min(found.min(), single.min()) >= 0
    assert np.linalg.norm(columns @ single - target) < 1.001 * least
