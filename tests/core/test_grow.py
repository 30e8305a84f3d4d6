"""The growth loop against the obvious version, given the same candidate neurons."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.core.scaling import checked, prepare
from tests import reference
from tests.samples import ROWS, signal, table, unexplained

KEY = jax.random.key(1)
BOTH = {"bic": reference.bic, "delta": reference.delta_test}


def assert_matches_reference(method, rule, x, y, weight=None, activate=reference.sigmoid, least=3):
    data = jelm.Data(x, y, weight)
    model, info = jelm.fit(KEY, data, method)
    problem, family = prepare(checked(data)).problem, method.family

    def draw_cluster(index):
        key = jax.random.fold_in(KEY, index)
        return np.asarray(family.draw(key, method.cluster_size, problem, family.settings))

    weight = np.ones(len(x)) if weight is None else weight
    y = y.reshape(len(y), -1)
    neurons, history, tried = reference.grow(
        draw_cluster, x, y, weight, list(rule.values()), method.patience, activate
    )
    size = len(neurons)
    assert size >= least
    assert (info.num_neurons, info.num_tried) == (size, tried)
    assert_allclose(model.network.neurons[:size], neurons, rtol=1e-12)
    for name, expected in zip(rule, history.T, strict=True):
        assert_allclose(info.criteria[name][:size], expected, rtol=1e-7)
        assert np.isnan(info.criteria[name][size:]).all()

    hidden = activate(neurons, reference.standardise(x, weight))
    fitted = reference.with_intercept(hidden) @ reference.least_squares(hidden, y, weight)[0]
    assert_allclose(np.reshape(jelm.predict(model, x), y.shape), fitted, atol=1e-7)


def plain(rng, x):
    return x


def duplicate_rows(rng, x):
    return np.concatenate([x[:70], x[rng.integers(0, 6, len(x) - 70)]])[rng.permutation(len(x))]


def few_values(rng, x):
    return np.round(1.5 * x) / 1.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", [plain, duplicate_rows, few_values])
def test_dt_elm_accepts_the_same_neurons(x64, change, seed):
    rng = np.random.default_rng(seed)
    x = change(rng, table(seed)[0])
    y = signal(x) + 0.1 * rng.normal(size=ROWS)
    assert_matches_reference(jelm.dt_elm(patience=410), BOTH, x, y)


def test_two_classes_whose_delta_tests_often_tie(x64):
    x, y = table()
    assert_matches_reference(jelm.dt_elm(patience=600), BOTH, x, (y > 0).astype(float))


def test_a_table_of_few_distinct_rows(x64):
    x, y = table()
    assert_matches_reference(jelm.dt_elm(patience=200), BOTH, np.sign(x), y, least=1)


def test_weights_and_several_outputs_on_enough_rows_to_sort(x64):
    x, y = table(rows=1100)
    x[1000:] = x[:5].repeat(20, axis=0)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(x))
    y = np.column_stack([y, 100 * x[:, 2] ** 2])
    assert_matches_reference(jelm.dt_elm(patience=120), BOTH, x, y, weight, least=8)


def test_loo_ielm_follows_real_leave_one_out_refits(x64):
    x, y = table(noise=0.5)
    weight = np.random.default_rng(0).uniform(0.2, 3, ROWS)
    assert_matches_reference(jelm.loo_ielm(patience=40), {"press": reference.press}, x, y, weight)


def test_neurons_that_tie_everywhere_still_go_to_the_lowest_index(x64):
    def steps(neurons, x):
        return jnp.where(x @ neurons[:, :-1].T + neurons[:, -1] > 0, 1.0, 0.0)

    sigmoids = jelm.sigmoids()
    family = jelm.NeuronFamily(sigmoids.draw, steps, sigmoids.settings)
    method = jelm.growing_elm(family, [jelm.bic(), jelm.delta()], patience=200)
    assert_matches_reference(method, BOTH, *table(), activate=lambda *a: np.asarray(steps(*a)))


def test_a_full_network_says_so():
    model, info = jelm.fit(KEY, jelm.Data(*table()), jelm.dt_elm(max_neurons=3))
    assert (info.status, info.num_neurons) == (jelm.Status.FULL, 3)
    assert unexplained(model) < 1


def test_growth_stops_after_the_whole_patience():
    _, info = jelm.fit(KEY, jelm.Data(np.ones((ROWS, 3)), table()[1]), jelm.dt_elm())
    assert (info.status, info.num_neurons) == (jelm.Status.OUT_OF_PATIENCE, 0)
    assert info.num_tried == 4000


def test_every_accepted_neuron_clears_the_minimum_improvement():
    rule = [jelm.bic(), jelm.delta(min_improvement=0.1)]
    _, info = jelm.fit(KEY, jelm.Data(*table()), jelm.growing_elm(jelm.sigmoids(), rule))
    values = np.asarray(info.criteria["delta"])[: info.num_neurons]
    assert len(values) > 2
    assert np.all(values[1:] < 0.9 * values[:-1])


def test_the_subsample_ignores_masked_rows(x64):
    x, y = table()
    kept = np.arange(ROWS) % 4 > 0
    method = jelm.dt_elm(patience=400, delta_rows=60)
    _, masked = jelm.fit(KEY, jelm.Data(x, y, kept), method)
    _, removed = jelm.fit(KEY, jelm.Data(x[kept], y[kept]), method)
    _, whole = jelm.fit(KEY, jelm.Data(x, y, kept), jelm.dt_elm(patience=400))
    assert_allclose(masked.criteria["delta"], removed.criteria["delta"], rtol=1e-9)
    assert_array_equal(masked.num_tried, removed.num_tried)
    assert masked.criteria["delta"][0] != whole.criteria["delta"][0]


def test_no_buffer_grows_with_the_square_of_the_rows():
    def working_bytes(rows):
        data = jelm.Data(jnp.zeros((rows, 3)), jnp.zeros(rows))
        compiled = jax.jit(jelm.fit).lower(KEY, data, jelm.dt_elm()).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert working_bytes(8192) < 8192**2 / 2
