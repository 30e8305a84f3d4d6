"""The growth loop on its less usual paths, and step by step."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from tests.core.growth import assert_dt_elm_matches
from tests.samples import ROWS, signal, table

KEY = jax.random.key(1)
DATA = jelm.Data(*table())


@pytest.mark.slow
def test_weights_and_several_outputs_on_enough_rows_to_sort(x64):
    x, y = table(rows=1100)
    x[1000:] = x[:5].repeat(20, axis=0)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(x))
    y = np.column_stack([y, 100 * x[:, 2] ** 2])
    assert_dt_elm_matches(jelm.dt_elm(patience=120), x, y, weight, least=8)


@pytest.mark.parametrize("jitter", [0.01, 0])
def test_a_rows_own_group_is_not_its_neighbour(x64, jitter):
    rng, groups = np.random.default_rng(0), np.arange(ROWS, dtype=np.int32) // 3
    x, y = (part[groups] for part in table(seed=1, rows=ROWS // 3))
    x, y = x + jitter * rng.normal(size=x.shape), y + 0.05 * rng.normal(size=ROWS)
    assert_dt_elm_matches(jelm.dt_elm(patience=1000), x, y, groups=groups)


def steps(neurons, x):
    return jnp.where(x @ neurons[:, :-1].T + neurons[:, -1] > 0, 1.0, 0.0)


@pytest.mark.slow
def test_distinct_rows_that_a_layer_cannot_tell_apart_go_to_the_lowest_index(x64):
    sigmoids = jelm.sigmoids()
    family = jelm.NeuronFamily(sigmoids.draw, steps, sigmoids.settings)
    method = jelm.growing_elm(family, [jelm.bic(), jelm.delta()], patience=200)
    assert_dt_elm_matches(method, *table(), activate=lambda *a: np.asarray(steps(*a)))


def test_dt_elm_learns_from_a_few_yes_or_no_columns():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (600, 3))
    chance = np.where(x[:, 0] != x[:, 1], 0.85, 0.15)
    model, _ = jelm.fit_ensemble(KEY, jelm.Data(x, rng.random(600) < chance), jelm.dt_elm(), 3)
    assert np.abs(jelm.predict(model, x) - chance).mean() < 0.05


def test_a_full_network_is_the_start_of_a_larger_one():
    larger, _ = jelm.fit(KEY, DATA, jelm.loo_ielm())
    model, info = jelm.fit(KEY, DATA, jelm.loo_ielm(max_neurons=3))
    assert (info.status, info.num_neurons) == (jelm.Status.FULL, 3)
    assert_allclose(model.network.neurons, np.asarray(larger.network.neurons)[:3], rtol=1e-6)
    columns = np.column_stack([np.ones(ROWS), jelm.hidden(model, DATA.x)]).astype(float)
    fitted = columns @ np.linalg.lstsq(columns, DATA.y)[0]
    assert_allclose(jelm.predict(model, DATA.x), fitted, atol=1e-4)


def test_growth_stops_after_the_whole_patience():
    _, info = jelm.fit(KEY, jelm.Data(np.ones((ROWS, 3)), DATA.y), jelm.dt_elm())
    assert (info.status, info.num_neurons) == (jelm.Status.OUT_OF_PATIENCE, 0)
    assert info.num_tried == 4000


def test_every_accepted_neuron_clears_the_minimum_improvement():
    rule = [jelm.bic(), jelm.delta(min_improvement=0.1)]
    _, info = jelm.fit(KEY, DATA, jelm.growing_elm(jelm.sigmoids(), rule))
    values = np.asarray(info.criteria["delta"])[: info.num_neurons]
    assert len(values) > 2
    assert np.all(values[1:] < 0.9 * values[:-1])


@pytest.mark.slow
def test_the_subsample_ignores_masked_rows(x64):
    (x, y, _), kept = DATA, np.arange(ROWS) % 4 > 0
    method, moved = jelm.dt_elm(patience=400, delta_rows=60), np.argsort(~kept, kind="stable")
    _, masked = jelm.fit(KEY, jelm.Data(x, y, kept), method)
    _, at_the_end = jelm.fit(KEY, jelm.Data(x[moved], y[moved], kept[moved]), method)
    _, whole = jelm.fit(KEY, jelm.Data(x, y, kept), jelm.dt_elm(patience=400))
    assert_allclose(masked.criteria["delta"], at_the_end.criteria["delta"], rtol=1e-9)
    assert_array_equal(masked.num_tried, at_the_end.num_tried)
    assert masked.criteria["delta"][0] != whole.criteria["delta"][0]


@pytest.mark.slow
def test_no_buffer_grows_with_the_square_of_the_rows():
    data = jelm.Data(np.zeros((8192, 3)), np.zeros(8192))
    compiled = jax.jit(jelm.fit).lower(KEY, data, jelm.dt_elm()).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 8192**2 / 2


def to_the_end(grower, state):
    while grower.running(state):
        state = grower.step(state)
    return state


def test_a_grower_can_be_read_at_any_step_and_carried_on_with_more_patience():
    brief, patient = (jelm.grower(jelm.loo_ielm(patience=patience)) for patience in (20, 200))
    state = brief.step(brief.step(brief.init(KEY, DATA)))
    model, info = brief.finish(state)
    assert (info.status, info.num_neurons, state.num_neurons) == (jelm.Status.STOPPED_EARLY, 2, 2)
    assert np.mean((jelm.predict(model, DATA.x) - signal(DATA.x)) ** 2) < signal(DATA.x).var()

    for grower, patience in ((brief, 20), (patient, 200)):
        before, state = state.num_neurons, to_the_end(grower, state)
        model, info = grower.finish(state)
        expected, expected_info = jelm.fit(KEY, DATA, jelm.loo_ielm(patience=patience))
        assert state.num_neurons > before
        assert info[:3] == expected_info[:3]
        assert_allclose(jelm.predict(model, DATA.x), jelm.predict(expected, DATA.x), atol=1e-3)
    assert patient.finish(patient.step(state))[1][:3] == info[:3]


@pytest.mark.slow
def test_a_while_loop_over_a_grower_is_fit(x64):
    grower = jelm.grower(jelm.dt_elm(patience=400))
    _, info = grower.finish(jax.lax.while_loop(grower.running, grower.step, grower.init(KEY, DATA)))
    expected = jelm.fit(KEY, DATA, jelm.dt_elm(patience=400))[1]
    chex.assert_trees_all_close(info, expected, rtol=1e-7)
