"""Rules, the method that grows them, and families that see the network so far."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import jelm
from jelm.core.rules import Rules, rule
from tests.core.problems import padded, problem_of, solved
from tests.samples import METHODS, ROWS, table

KEY = jax.random.key(0)
X, Y = table()
DATA = jelm.Data(X, Y)
RULE_ELM = METHODS["rule_elm"]


def test_a_rule_is_the_product_of_its_factors():
    rules = Rules(
        np.array([[0, 2], [1, 0]]), np.array([[0.5, -1], [0, 9]]), np.array([[3, -2.0], [1, 0]])
    )
    first = expit(3 * (X[:, 0] - 0.5)) * expit(-2 * (X[:, 2] + 1))
    assert_allclose(rule(rules, X), np.c_[first, expit(X[:, 1])], atol=1e-6)


def test_one_rule_in_the_data_is_found_as_one_rule():
    x = np.c_[np.exp(3 * X[:, 0]), X[:, 1] > 0, X[:, 2]]  # a skewed input, and one of two values
    truth = 2.0 * (x[:, 0] > 1) * x[:, 1]
    noise = 0.1 * np.random.default_rng(1).normal(size=ROWS)
    model, info = jelm.fit(KEY, jelm.Data(x, truth + noise), RULE_ELM(penalty=2))
    assert info.num_neurons <= 6
    assert np.median(np.abs(jelm.predict(model, x) - truth)) < 0.05


def test_noise_gets_few_rules_and_a_constant_none():
    noise = np.random.default_rng(1).normal(size=ROWS)
    assert jelm.fit(KEY, jelm.Data(X, noise), RULE_ELM(penalty=3))[1].num_neurons <= 1
    for x, y in (X, np.ones(ROWS)), (np.ones_like(X), Y):
        model, info = jelm.fit(KEY, jelm.Data(x, y), RULE_ELM())
        assert info.num_neurons == 0
        assert_allclose(jelm.predict(model, X), y.mean(), atol=1e-5)


def test_the_recorded_bic_falls_with_every_rule():
    _, info = jelm.fit(KEY, DATA, RULE_ELM())
    assert info.num_neurons > 5
    assert np.all(np.diff(np.r_[0, info.criteria["bic"][: info.num_neurons]]) < 0)


@pytest.mark.slow
def test_every_way_to_run_gives_the_same_rules(x64):
    data = jelm.Data(X, np.c_[Y, X[:, 0] > 0], np.arange(ROWS) % 3)
    keys, method = jax.random.split(KEY, 3), RULE_ELM(penalty=1.5)
    ensemble, info = jelm.fit_ensemble(KEY, data, method, 3)
    fit = functools.partial(jelm.fit, data=data, method=method, lockstep=True)
    models, infos = jax.jit(jax.vmap(fit))(keys)
    assert_array_equal(infos.num_tried, info.num_tried)
    assert_allclose(models.network.readout, ensemble.network.readout, atol=1e-6)

    grower = jelm.grower(method)
    state = jax.lax.while_loop(grower.running, grower.step, grower.init(keys[0], data))
    expected = jelm.predict_members(ensemble, X)[0]
    assert_allclose(jelm.predict(grower.finish(state)[0], X), expected, atol=1e-6)


@pytest.mark.slow
def test_logistic_members_in_lockstep_are_the_members_in_turn(x64):
    data, method = jelm.Data(X, Y > 0), RULE_ELM(logistic=True, max_neurons=31, penalty=0.05)
    in_turn, together = (jelm.fit_ensemble(KEY, data, method, 3, chunk_size=n)[0] for n in (1, 3))
    assert_allclose(jelm.predict(together, X), jelm.predict(in_turn, X), atol=1e-5)


@pytest.mark.slow
def test_padding_changes_nothing(x64):
    problem = problem_of(*DATA)
    expected, found = (
        solved(KEY, each, RULE_ELM())[2] for each in (problem, padded(problem, 256, 8))
    )
    assert_allclose(found[:, :ROWS], expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"logistic": True}, {"max_rows": 120}])
def test_weight_zero_gives_the_fit_without_the_row(x64, options):
    for seed in range(6):
        x, y = table(seed)
        x = np.c_[x[:, :2].round(), x[:, 2]] if seed % 2 else x  # then many candidates tie
        y = y > 0 if "logistic" in options else y
        kept = np.random.default_rng(seed).permutation(ROWS) < 100
        masked, dropped = (
            jelm.predict(jelm.fit(KEY, data, RULE_ELM(**options))[0], x)
            for data in (jelm.Data(x, y, kept), jelm.Data(x[kept], y[kept]))
        )
        assert_allclose(masked, dropped, atol=1e-9)


@pytest.mark.parametrize("capacity", [24, 31, 60, 256])
def test_a_ridge_has_room_in_a_network_of_any_capacity(capacity):
    jax.eval_shape(jelm.fit, KEY, DATA, RULE_ELM(max_neurons=capacity))


@pytest.mark.slow
def test_rows_outside_a_members_sample_test_it():
    method = RULE_ELM(max_rows=100)
    model, _, held_out = jelm.fit_ensemble(KEY, DATA, method, 1, return_held_out=True)
    unseen = np.asarray(method.unseen_rows(jax.random.split(KEY, 1)[0], problem_of(*DATA)))
    assert unseen.sum() == 50
    gaps = np.abs(model.units.targets.restore(held_out[0])[:, 0] - jelm.predict(model, X))
    assert gaps[unseen].max() < 1e-4 < np.median(gaps[~unseen])


@pytest.mark.slow
def test_rules_serve_in_a_fixed_layer():
    model, _ = jelm.fit(KEY, DATA, jelm.elm(neurons=jelm.rules(depth=2), num_neurons=200))
    assert np.mean((jelm.predict(model, X) - Y) ** 2) < 0.1 * Y.var()
    assert set(np.count_nonzero(model.network.neurons.slopes, axis=1)) == {1, 2}


@pytest.mark.parametrize("logistic", [False, pytest.param(True, marks=pytest.mark.slow)])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.lists(st.sampled_from([-1, 0, 1]), min_size=3, max_size=3))
def test_a_constraint_holds_for_every_input(logistic, seed, signs):
    x, y = table(seed)  # whose target rises and falls in every input
    method = RULE_ELM(monotonic_cst=signs, logistic=logistic)
    model, _ = jelm.fit(jax.random.key(seed), jelm.Data(x, y > 0 if logistic else y), method)
    rng = np.random.default_rng(seed)
    rows = rng.standard_cauchy((ROWS, 3))
    for column in np.flatnonzero(signs):
        step = signs[column] * np.eye(3)[column] * 10 ** rng.uniform(-2, 2, (ROWS, 1))
        assert np.min(jelm.predict(model, rows + step) - jelm.predict(model, rows)) > -1e-5


def test_a_true_constraint_costs_nothing():
    truth = np.tanh(2 * X[:, 0]) - (X[:, 1] > 0) * (X[:, 2] + 1.5)
    data = jelm.Data(X, truth + 0.2 * np.random.default_rng(1).normal(size=ROWS))
    free, held = (  # ensembles, since one network's error varies fivefold with the key
        np.mean((jelm.predict(jelm.fit_ensemble(KEY, data, method, 100)[0], X) - truth) ** 2)
        for method in (RULE_ELM(), RULE_ELM(monotonic_cst=[1, -1, -1]))
    )
    assert held < 1.3 * free


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="-1, 0 or 1 for each input"):
        jelm.rule_elm(monotonic_cst=[2, 0, 0])
    with pytest.raises(ValueError, match="has 2 values, but x has 3 columns"):
        jelm.fit(KEY, DATA, RULE_ELM(monotonic_cst=[1, 0]))
    with pytest.raises(ValueError, match="depth must be between"):
        jelm.rules(depth=0)


def bump(neurons, x):
    return jnp.exp(-jnp.sum((x[:, None] - neurons[None]) ** 2, axis=2))


def anywhere(key, count, problem, settings):
    return jax.random.normal(key, (count, problem.x.shape[1]), problem.x.dtype)


def at_the_worst_row(key, count, problem, settings, network):
    return problem.x[jnp.argmax(jnp.abs(network.residual[:, 0]))][None] + network.prepared


def no_offset(key, problem, settings):
    return jnp.zeros((1, problem.x.shape[1]))


def removes_a_hundredth(trial, settings):
    left = jnp.sum(trial.residual**2) / jnp.sum(trial.previous_residual**2)
    return jnp.where(left < 0.99, 0, jnp.inf)


def test_a_family_and_a_criterion_see_the_network_so_far():
    family = jelm.GuidedFamily(anywhere, bump, draw_next=at_the_worst_row, prepare=no_offset)
    rule = [jelm.Criterion("passes", removes_a_hundredth)]
    model, info = jelm.fit(KEY, DATA, jelm.growing_elm(family, rule, cluster_size=1, patience=1))
    x, columns = (X - X.mean(axis=0)) / X.std(axis=0), np.ones((ROWS, 1))
    residual, centres = Y - Y.mean(), []
    while True:
        centre = x[np.argmax(np.abs(residual))]
        columns = np.c_[columns, np.exp(-np.sum((x - centre) ** 2, axis=1))]
        before, residual = residual, Y - columns @ np.linalg.lstsq(columns, Y)[0]
        if residual @ residual >= 0.99 * (before @ before):
            break
        centres.append(centre)
    assert info.num_neurons == len(centres) > 2  # so a criterion of 0 passes more than one
    assert_allclose(model.network.neurons[: len(centres)], centres, atol=1e-5)
