"""The inside of a model, the families of neurons, and gradients through a fit."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.core import neurons
from tests.core.problems import padded, problem_of
from tests.samples import PUBLISHED, ROWS, table, unexplained

KEY = jax.random.key(0)
X, Y = table()
DATA = jelm.Data(X, 10 * Y + 3)
FAMILIES = ["sigmoids", "gaussians", "relus", "waves"]


@pytest.mark.parametrize("name", ["dt_elm", "elm", "op_elm"])
def test_the_hidden_layer_and_the_readout_make_the_prediction(x64, name):
    model, info = jelm.fit_ensemble(KEY, DATA, PUBLISHED[name](), 3)
    h, (weights, intercept) = jax.device_get(
        jax.jit(lambda model: (jelm.hidden(model, X), jelm.readout(model)))(model)
    )
    assert_array_equal(h.any(axis=1).sum(axis=1), info.num_neurons)
    members = np.einsum("mrn,mn->mr", h, weights) + intercept[:, None]
    assert_allclose(members, jelm.predict_members(model, X), atol=1e-8)
    assert_allclose(members.mean(axis=0), jelm.predict(model, X), atol=1e-8)


@pytest.mark.parametrize(
    "y", [DATA.y, np.column_stack([DATA.y, np.ones(len(DATA.y))])], ids=np.ndim
)
def test_a_readout_of_your_own_is_what_predicts(y):
    model, _ = jelm.fit(KEY, jelm.Data(DATA.x, y), jelm.elm())
    weights, intercept = (np.asarray(each) / 2 + 0.01 for each in jelm.readout(model))
    found = jelm.predict(jelm.with_readout(model, weights, intercept), X)
    assert_allclose(found, jelm.hidden(model, X) @ weights + intercept[None], atol=1e-3)
    with pytest.raises(ValueError, match="must have the shapes"):
        jelm.with_readout(model, weights[1:], intercept)


def test_some_members_make_an_ensemble():
    model, _ = jelm.fit_ensemble(KEY, DATA, jelm.elm(), 3)
    expected = np.asarray(jelm.predict_members(model, X))[[0, 2]].mean(axis=0)
    traced = jax.jit(jelm.take_members)(model, np.array([0, 2]))
    picks = [0, -1], slice(None, None, 2), [True, False, True]
    for smaller in (traced, *(jelm.take_members(model, indices) for indices in picks)):
        assert_allclose(jelm.predict(smaller, X), expected, atol=1e-3)
    assert np.isnan(jax.jit(jelm.take_members)(model, np.array([0, 3])).member_weights).all()
    with pytest.raises(IndexError):
        jelm.take_members(model, [3])
    with pytest.raises(ValueError, match="one or more members"):
        jelm.take_members(model, [])


def test_the_two_halves_make_the_elm(x64):
    model, info = jelm.fit(KEY, DATA, jelm.elm())
    h = jelm.draw_layer(KEY, X, jelm.sigmoids(spread=1), 100)(X)
    assert_allclose(h, jelm.hidden(model, X), atol=1e-12)
    for ridge in (None, info.ridge):
        fitted = jelm.solve_readout(h, DATA.y, ridge=ridge)
        assert_allclose(h @ fitted.weights + fitted.intercept, jelm.predict(model, X), atol=1e-7)


@pytest.mark.parametrize("name", FAMILIES[1:])
@pytest.mark.parametrize("method", ["elm", pytest.param("op_elm", marks=pytest.mark.slow)])
def test_every_family_learns_the_signal(method, name):
    family = getattr(jelm, name)()
    model, _ = jelm.fit(KEY, jelm.Data(X, Y), getattr(jelm, method)(neurons=family))
    assert unexplained(model) < 0.15


@pytest.mark.parametrize("name", FAMILIES)
def test_padding_does_not_change_what_a_family_draws(name):
    @jax.jit
    def layer(family, problem):
        return family.activate(neurons.draw_neurons(family, KEY, 5, problem), problem.x)[:ROWS]

    problem, family = problem_of(X, Y), getattr(jelm, name)()
    assert_allclose(layer(family, padded(problem, 256, 8)), layer(family, problem), atol=1e-5)


def test_direct_links_carry_a_trend_beyond_the_data():
    x = np.linspace(0, 1, ROWS)[:, None]
    model, _ = jelm.fit(KEY, jelm.Data(x, 3 * x[:, 0]), jelm.elm(direct_links=True))
    assert jelm.predict(model, np.array([5.0])) == pytest.approx(15, abs=0.01)


@pytest.mark.parametrize("ridge", [0.1, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize("derivative", [jax.grad, pytest.param(jax.jacfwd, marks=pytest.mark.slow)])
def test_derivatives_through_a_fit_agree_with_finite_differences(x64, derivative, ridge):
    rng, (fresh_x, fresh_y) = np.random.default_rng(0), table(seed=1)
    start = np.array([1.0, 2.0, 1.5]), 1.0, X, Y, rng.uniform(0.5, 2, ROWS)
    directions = [rng.normal(size=np.shape(part)) for part in start]

    def loss(steps):
        scale, factor, *data = (a + steps[i] * directions[i] for i, a in enumerate(start))
        method = jelm.elm(neurons=jelm.sigmoids(scale), ridge=ridge and ridge * factor)
        model, _ = jelm.fit(KEY, jelm.Data(*data), method)
        return ((jelm.predict(model, fresh_x) - fresh_y) ** 2).mean()

    value = jax.jit(loss)
    slopes = [(value(step) - value(-step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    assert np.count_nonzero(slopes) == 4 + (ridge is not None)
    assert_allclose(jax.jit(derivative(loss))(np.zeros(5)), slopes, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", ["loo_ielm", "op_elm"])
def test_a_method_that_chooses_says_that_it_has_no_gradient(name):
    def loss(scale):
        return jelm.predict(jelm.fit(KEY, DATA, PUBLISHED[name](scale=scale))[0], X).sum()

    with pytest.raises(TypeError, match="no gradient"):
        jax.eval_shape(jax.grad(loss), 1.0)
