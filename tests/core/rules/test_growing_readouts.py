"""The ridged and logistic readouts, against dense solutions in NumPy and scikit-learn."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import jelm
from jelm.core.lstsq.nnls import signed_least_squares
from jelm.core.readouts.newton import Newton
from jelm.core.readouts.ridged import Ridged
from tests.core.problems import problem_of
from tests.samples import ROWS, table

RNG = np.random.default_rng(0)
X, Y = table()
WEIGHT = RNG.uniform(0.5, 2, ROWS) * (np.arange(ROWS) % 10 > 0)
H = expit(X @ RNG.normal(size=(3, 40)) + RNG.normal(size=40))  # more neurons than one slab holds
ONE_HOT = np.eye(3)[np.digitize(Y + RNG.normal(size=ROWS), [-0.5, 0.5])]


def grown(readout, problem, h):
    """The state with every column of `h`, and the MSE before each was added."""

    def add(state, column):
        longer = readout.append(state, readout.extend(state, column, problem), jnp.array(True))
        return readout.refit(longer, problem, jnp.array(True)), readout.errors(state, problem).mse

    return jax.jit(lambda: jax.lax.scan(add, readout.start(problem, 48), h.T))()


def test_the_ridged_readout_is_the_dense_solution(x64):
    problem, readout = problem_of(X, np.c_[Y, X[:, 0] ** 2], WEIGHT), Ridged(np.array(3.0))
    state, mses = grown(readout, problem, H)
    weights, held_out = jax.jit(readout.finish)(state, problem, None)

    columns, y = np.c_[np.ones(ROWS), H], np.asarray(problem.y)
    ridges = np.diag(np.r_[0, 3 * (np.asarray(mses) / problem.effective_rows + 1 / 2500)])

    def solve(share):
        weighted = share[:, None] * columns
        return np.linalg.solve(weighted.T @ columns + ridges, weighted.T @ y)

    share = WEIGHT / WEIGHT.sum()
    assert_allclose(weights[:41], solve(share), atol=1e-7)
    for row in (1, 77):
        expected = columns[row] @ solve(share * (np.arange(ROWS) != row))
        assert_allclose(held_out[row], expected, atol=1e-7)


@pytest.mark.parametrize("ridge", [1e-6, 1e-2, 3.0])
def test_the_basis_of_near_copies_stays_orthonormal_in_float32(ridge):
    copies = (H[:, :1] + 0.01 * H).astype(np.float32)
    state, _ = grown(Ridged(np.float32(ridge)), problem_of(X, Y), copies)
    vectors = np.asarray(state.vectors[: state.size], float)
    assert_allclose(vectors @ vectors.T, np.eye(41), atol=1e-3)


def test_a_gain_is_the_fall_in_the_error_where_noise_is_even(x64):
    signs = np.where(np.arange(ROWS) % 2, 1.0, -1.0)  # every residual has the same size
    problem, readout = problem_of(X, signs), Ridged(np.array(3.0))
    state = readout.start(problem, 48)
    gains = readout.gains(state, lambda x: H[:, :5], problem, None)
    after = [readout.errors(readout.extend(state, h, problem), problem).mse for h in H.T[:5]]
    assert_allclose(gains, 1 - np.array(after), rtol=1e-6)


@pytest.mark.parametrize("y", [ONE_HOT[:, :1], ONE_HOT], ids=["two classes", "three"])
def test_the_logistic_readout_is_logistic_regression(x64, y):
    problem = problem_of(X, y, WEIGHT)._replace(y=y)
    readout = Newton(jelm.losses.logistic(), np.array(1.0))
    state, _ = grown(readout, problem, H)
    finish = jax.jit(lambda: (readout.finish(state, problem, None), readout.errors(state, problem)))
    (weights, _), errors = finish()
    rooted = np.c_[np.ones(ROWS), H] * np.sqrt(state.fit.row_weight)[:, None]
    hat = rooted @ np.linalg.solve(rooted.T @ rooted + np.diag(state.fit.ridges[:41]), rooted.T)
    assert_allclose(errors.leverage, np.diag(hat), atol=1e-8)
    scaled = H / np.sqrt(np.asarray(state.fit.ridges[1:41]))  # so that every ridge is 1
    for output, column in enumerate(y.T):
        reference = LogisticRegression(tol=1e-10, max_iter=10_000)
        reference.fit(scaled, column, WEIGHT / WEIGHT.sum())
        found = H @ weights[1:41, output] + weights[0, output]
        assert_allclose(found, reference.decision_function(scaled), atol=0.02)


@pytest.mark.parametrize(("unexplained", "share"), [(1, 1), (0.3, 1), (0.075, 0.5), (0, 0.05**0.5)])
def test_a_neuron_costs_less_once_the_classes_are_nearly_separated(unexplained, share):
    y = np.resize([[0.0], [1.0]], (ROWS, 1))
    problem, readout = problem_of(X, y)._replace(y=y), Newton(jelm.losses.logistic(), np.array(1.0))
    fit = SimpleNamespace(noise=1 / ROWS, row_weight=np.full(ROWS, unexplained / 4 / ROWS))
    assert readout._unit(fit, problem) == pytest.approx(share / 2, rel=1e-4)


def test_signed_least_squares_is_scipys_bounded_solution(x64):
    a, b, signs = H[:, :8], np.c_[Y, -Y], np.array([0.0, 1, -1, 1, 0, -1, 1, 1])
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = np.column_stack([lsq_linear(a, column, bounds, "bvls").x for column in b.T])
    assert (expected == 0).any()
    assert_allclose(jax.jit(signed_least_squares)(a.T @ a, a.T @ b, signs), expected, atol=1e-6)


@pytest.mark.slow
def test_any_growing_method_may_be_logistic():
    method = jelm.growing_elm(jelm.sigmoids(2.0), [jelm.bic(), jelm.press()], logistic=True)
    model, _ = jelm.fit_ensemble(jax.random.key(0), jelm.Data(X, Y > 0), method, 3)
    x, y = table(seed=5)
    chances, each = np.asarray(jelm.predict(model, x)), np.asarray(jelm.predict_members(model, x))
    assert np.mean((chances > 0.5) == (y > 0)) > 0.8
    sure = (np.abs(each - 0.5) < 0.49).all(axis=0)
    log_odds = np.log(each[:, sure] / (1 - each[:, sure]))
    assert_allclose(chances[sure], expit(log_odds.mean(axis=0)), atol=1e-4)
    with pytest.raises(ValueError, match="zeros and ones"):
        jelm.fit(jax.random.key(0), jelm.Data(X, Y), method)
