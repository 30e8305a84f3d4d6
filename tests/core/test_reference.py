"""The fast methods against the slow and obvious ones, given the same candidate neurons."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import jelm
from jelm.core import equations, prune
from jelm.core.driver import Block, Driver
from jelm.core.lstsq import moments
from tests import reference
from tests.core.growth import assert_dt_elm_matches, assert_matches_reference
from tests.core.problems import first_member, problem_of, solved
from tests.samples import ROWS, signal, table

KEY = jax.random.key(0)
WEIGHT = np.random.default_rng(0).uniform(0.2, 3, ROWS)

pytestmark = pytest.mark.usefixtures("x64")


def plain(rng, x):
    return x


def duplicate_rows(rng, x):
    return np.concatenate([x[:70], x[rng.integers(0, 6, len(x) - 70)]])[rng.permutation(len(x))]


def few_values(rng, x):
    return np.round(2 * x) / 2


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["even", "uneven"])
@pytest.mark.parametrize("change", [plain, duplicate_rows, few_values])
def test_dt_elm_accepts_the_same_neurons(change, weight):
    rng = np.random.default_rng(weight is None)
    x = change(rng, table(1)[0])
    y = signal(x) + 0.1 * rng.normal(size=ROWS)
    assert_dt_elm_matches(jelm.dt_elm(patience=410), x, y, weight)


def test_two_classes_whose_delta_tests_often_tie():
    x, y = table()
    assert_dt_elm_matches(jelm.dt_elm(patience=600), x, (y > 0).astype(float))


def test_bic_decides_alone_where_every_row_has_a_twin():
    x, y = table()
    assert_dt_elm_matches(jelm.dt_elm(patience=200), np.sign(x), y, binding=slice(1))


def test_loo_ielm_follows_real_leave_one_out_refits():
    x, y = table(noise=0.5)
    assert_matches_reference(jelm.loo_ielm(patience=40), {"press": reference.press}, x, y, WEIGHT)


def test_the_equations_give_what_the_fast_code_reports():
    problem = problem_of(*table(), WEIGHT)
    x, y, share = (np.asarray(part) for part in (problem.x, problem.y, problem.weight / ROWS))

    def grown(method):
        network, info, _ = first_member(solved(KEY, problem, method))
        size = info.num_neurons
        last = {name: curve[size - 1] for name, curve in info.criteria.items()}
        hidden = reference.sigmoid(network.neurons[:size], x)
        basis, _ = np.linalg.qr(np.sqrt(share)[:, None] * reference.with_intercept(hidden))
        residual = y - np.asarray(jax.jit(type(network).__call__)(network, x))
        return last, hidden, residual, np.sum(basis**2, axis=1, keepdims=True)

    last, hidden, residual, _ = grown(jelm.dt_elm(patience=400))
    rows = equations.effective_rows(WEIGHT)
    assert_allclose(equations.bic(share @ residual**2, hidden.shape[1], rows), last["bic"])
    distances = reference.squared_distances(hidden)
    assert_allclose(equations.delta_test(distances, (y - y.T) ** 2, share, share), last["delta"])
    last, hidden, residual, leverage = grown(jelm.loo_ielm())
    assert_allclose(equations.press(residual, leverage, share), last["press"])
    assert_allclose(last["press"], reference.press(hidden, y, share))


def solved_with_layer(method):
    """One network, its info and held-out predictions; then H, the target and the weights."""
    x, y = table(noise=0.3)
    y = np.column_stack([y, x[:, 0] + np.random.default_rng(1).normal(size=ROWS)])
    problem = problem_of(x, y, WEIGHT)
    network, info, held_out = first_member(solved(KEY, problem, method))
    hidden = jax.jit(network.activate)(network.neurons, problem.x)
    return network, info, held_out, *map(np.asarray, (hidden, problem.y, problem.weight))


def ridge_refits(hidden, y, weight, penalty):
    columns = reference.with_intercept(hidden)
    gram = columns.T @ (weight[:, None] * columns) + np.diag([0] + [penalty] * hidden.shape[1])
    moment = columns.T @ (weight[:, None] * y)
    return np.array([
        h @ np.linalg.solve(gram - w * np.outer(h, h), moment - w * np.outer(h, target))
        for h, target, w in zip(columns, y, weight, strict=True)
    ])  # fmt: skip


@pytest.mark.parametrize("penalty", [1e-4, 2])
def test_elm_is_scikit_learns_ridge(penalty):
    network, info, held_out, hidden, y, weight = solved_with_layer(jelm.elm(ridge=penalty))
    expected = Ridge(penalty).fit(hidden, y, weight)
    assert info.ridge == penalty
    assert_allclose(network.readout, expected.coef_.T, atol=1e-6)
    assert_allclose(network.intercept, expected.intercept_, atol=1e-6)
    assert_allclose(held_out, ridge_refits(hidden, y, weight, penalty), atol=1e-6)


def test_op_elm_keeps_the_prefix_with_the_least_real_press():
    network, info, held_out, hidden, y, weight = solved_with_layer(jelm.op_elm(num_neurons=30))

    @jax.jit
    def ranked(rows):
        return prune.rank(moments.measure(lambda h: h, rows), 33, Driver())[1].order

    order = np.asarray(ranked(Block(hidden, y, weight)))
    press = [reference.press(hidden[:, order[:size]], y, weight) for size in range(1, 34)]
    size = np.argmin(press) + 1
    assert info.num_neurons == size < 33
    assert_allclose(info.criteria["press"][:size], press[:size], rtol=1e-6)
    assert set(np.flatnonzero(network.readout[:, 0])) == set(order[:size])
    expected = reference.leave_one_out(hidden[:, order[:size]], y, weight)
    assert_allclose(held_out, expected, atol=1e-6)


def test_trop_elm_is_a_ridge_near_the_least_press():
    method = jelm.op_elm(num_neurons=30, trop=True)
    network, _, held_out, hidden, y, weight = solved_with_layer(method)
    kept = np.flatnonzero(network.readout[:, 0])
    standard = reference.standardise(hidden[:, kept], weight)
    readout = network.readout[kept] * (hidden[:, kept].std(0) / standard.std(0))[:, None]
    # At a ridge solution, each neuron's correlation with the residual is penalty × its weight.
    penalties = standard.T @ (weight[:, None] * (y - standard @ readout)) / readout
    penalty = float(np.median(penalties))
    assert_allclose(penalties, penalty, rtol=1e-4)
    assert_allclose(held_out, ridge_refits(standard, y, weight, penalty), atol=1e-6)
    ours = reference.mean_square(y - held_out, weight)
    for other in (penalty / 5, penalty * 5):
        assert ours < reference.mean_square(y - ridge_refits(standard, y, weight, other), weight)
