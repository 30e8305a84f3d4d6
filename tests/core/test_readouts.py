"""The ridge readout, MRSR and NNLS against outside references."""

import jax
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge, lars_path

import jelm
from jelm.core import prune
from jelm.core.driver import Block, Driver
from jelm.core.lstsq import moments
from jelm.core.lstsq.nnls import nnls
from tests import reference
from tests.core.problems import first_member, problem_of, solved
from tests.samples import ROWS, table

KEY = jax.random.key(0)
seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)


@jax.jit
def ranked(hidden, y):
    sums = moments.measure(lambda h: h, Block(hidden, y, jax.numpy.ones(len(y))))
    return prune.rank(sums, hidden.shape[1], Driver())[1]


def test_elm_without_a_ridge_is_least_squares_over_several_blocks(x64):
    problem = problem_of(*table(rows=9001))
    network, _, held_out = first_member(solved(KEY, problem, jelm.elm(num_neurons=10, ridge=0)))
    x, y, weight = map(np.asarray, problem.block)
    hidden = reference.sigmoid(network.neurons, x) - 0.5
    assert_allclose(network.readout, reference.least_squares(hidden, y, weight)[0][1:])
    assert_allclose(y - held_out, y - hidden @ network.readout - network.intercept, rtol=0.02)


def test_elm_interpolates_as_accurately_as_lstsq(x64):
    t = np.linspace(0, 1, ROWS)[:, None]
    y = np.sin(6 * t[:, 0])
    model, _ = jelm.fit(KEY, jelm.Data(t, y), jelm.elm(ridge=0))
    columns = reference.with_intercept(jelm.hidden(model, t))
    by_lstsq = np.abs(columns @ np.linalg.lstsq(columns, y)[0] - y).max()
    assert np.abs(jelm.predict(model, t) - y).max() < 10 * by_lstsq < 1e-6


@pytest.mark.parametrize("scale", [1e-4, 1e-2, 1, 1e4])
def test_a_singular_layer_in_float32_fits_as_its_clear_directions_do_in_float64(scale):
    x, y = table()
    model, _ = jelm.fit(KEY, jelm.Data(x, y), jelm.elm(scale=scale, ridge=0))
    hidden = np.asarray(jelm.hidden(model, x), float)
    hidden -= hidden.mean(axis=0)

    def error(rcond):
        return np.var(y - hidden @ np.linalg.lstsq(hidden, y - y.mean(), rcond)[0])

    found = np.mean((jelm.predict(model, x) - y) ** 2)
    assert 0.99 * error(1e-12) < found < 1.01 * error(1e-4)


@pytest.mark.parametrize("intercept", [True, False])
def test_solve_readout_is_a_ridge_with_real_refits(x64, intercept):
    rng = np.random.default_rng(0)
    h, y, weight = rng.normal(3, 1, (40, 6)), rng.normal(50, 4, 40), rng.uniform(0.2, 3, 40)
    weight[:3] = 0
    fitted = jelm.solve_readout(h, y, weight, ridge=0.7, intercept=intercept)
    weight *= 37 / weight.sum()

    def refit(rows):
        return Ridge(0.7, fit_intercept=intercept).fit(h[rows], y[rows], weight[rows])

    assert_allclose(fitted.weights, refit(weight > 0).coef_)
    assert_allclose(fitted.intercept, refit(weight > 0).intercept_)
    expected = [refit(np.arange(40) != row).predict(h[[row]])[0] for row in range(40)]
    assert_allclose(fitted.held_out, expected)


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


def _repeating_layers():
    """By name, the slopes and offsets of six tanh neurons on 40 rows."""
    rng = np.random.default_rng(0)
    x, levels = rng.normal(size=(40, 6)), np.eye(3)[rng.integers(3, size=40)]
    half, none = x[:, :3], np.zeros(6)
    return {
        "distinct": (x, none),
        "twins": (np.hstack([half, half]), none),
        "all alike": (np.tile(x[:, :1], 6), none),
        "one-hot": (np.hstack([half, levels]), none),
        "twin one-hot": (np.hstack([levels, levels]), none),
        "saturated": (x, np.array([0, 0, 0, 50, 50, -50])),
        "zero": (np.hstack([half, 0 * half]), none),
    }


@pytest.mark.parametrize("ridges", [(0.1, 0.0), pytest.param((None,), marks=pytest.mark.slow)])
def test_a_readout_has_the_right_gradient_when_columns_repeat(x64, ridges):
    rng = np.random.default_rng(1)
    y, mix = rng.normal(size=40), rng.normal(size=6)

    def results(scale, ridge, slopes, offsets):
        h = jax.numpy.tanh(scale * slopes + offsets)
        h = h.at[:, -1].multiply(scale)  # so that the last twin is a changing multiple of its own
        weights, intercept, held_out = jelm.solve_readout(h, y, ridge=ridge)
        return jax.numpy.array([((held_out - y) ** 2).mean(), weights @ mix, intercept])

    value, gradient = jax.jit(results), jax.jit(jax.jacrev(results))
    for name, layer in _repeating_layers().items():
        for ridge in ridges:
            slopes = (value(0.7 + 1e-5, ridge, *layer) - value(0.7 - 1e-5, ridge, *layer)) / 2e-5
            assert_allclose(gradient(0.7, ridge, *layer), slopes, 1e-5, 1e-8, err_msg=name)


@pytest.mark.parametrize(("double", "tolerance"), [(True, 1e-10), (False, 1e-4)])
def test_repeated_columns_share_their_weight_as_in_lstsq(double, tolerance):
    y = np.random.default_rng(1).normal(size=40)
    for name, (slopes, offsets) in _repeating_layers().items():
        h = np.tanh(slopes + offsets)
        with jax.enable_x64(double):
            found = jelm.solve_readout(h, y, np.ones(40)).weights
        expected = np.linalg.lstsq(h - h.mean(axis=0), y - y.mean(), 1e-10)[0]
        assert_allclose(found, expected, atol=tolerance, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_a_fit_on_twin_inputs_has_the_right_gradient(x64, streamed):
    (x, y), fresh = table(), np.tile(table(seed=1)[0], 2)

    def loss(steps, ridge):
        data = jelm.Data(jax.numpy.tile(x + steps[1] * x**2, 2), y)
        settings = {"num_neurons": 10, "scale": 1 + steps[0], "ridge": ridge, "direct_links": True}
        if streamed:
            online = jelm.online_elm(**settings)
            model = online.model(online.init(KEY, data))
        else:
            model, _ = jelm.fit(KEY, data, jelm.elm(**settings))
        return (jelm.predict(model, fresh) ** 2).mean()

    value, gradient = jax.jit(loss), jax.jit(jax.grad(loss))
    for ridge in (0.0, 0.1):
        slopes = [(value(step, ridge) - value(-step, ridge)) / 2e-4 for step in 1e-4 * np.eye(2)]
        assert_allclose(gradient(np.zeros(2), ridge), slopes, rtol=1e-4)
