"""What `fit`, `fit_ensemble` and `predict` promise, for every method."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.core.model import member_outputs
from tests.samples import METHODS, ROWS, table, unexplained

KEY = jax.random.key(0)
X, Y = table()
DATA = jelm.Data(X, Y)
DT_ELM = METHODS["dt_elm"]

every_method = pytest.mark.parametrize("make", METHODS.values(), ids=METHODS)


def fitted_values(key, data, method, **options):
    return jelm.predict(jelm.fit(key, data, method, **options)[0], X)


@every_method
def test_fits_under_strict_promotion(make, both_widths):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        model, info = jelm.fit_ensemble(KEY, DATA, make(), 3, weighting=jelm.nnls_weights)
        prediction = jelm.predict(model, X)
    assert (prediction.shape, prediction.dtype) == (Y.shape, both_widths)
    assert info.num_neurons.shape == (3,)
    assert unexplained(model) < 0.15


@every_method
def test_float32_data_stays_float32_under_x64(make, x64):
    data = jelm.Data(X.astype(np.float32), Y.astype(np.float32))
    with jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(fitted_values, KEY, data, make()).dtype == np.float32


@every_method
def test_the_key_alone_decides_the_model(make):
    first, again, other = (jelm.fit(jax.random.key(seed), DATA, make()) for seed in (0, 0, 1))
    jax.tree.map(assert_array_equal, first, again)
    assert not np.allclose(jelm.predict(first[0], X), jelm.predict(other[0], X))


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_fit_and_predict(self):
        model, _ = self.variant(jelm.fit)(jax.random.PRNGKey(0), DATA, DT_ELM())
        prediction = self.variant(jelm.predict)(model, X)
        assert_allclose(prediction, fitted_values(KEY, DATA, DT_ELM()), atol=1e-4)


@pytest.mark.parametrize("chunk_size", [1, 2])
def test_member_i_is_fit_on_key_i(x64, chunk_size):
    ensemble, info = jelm.fit_ensemble(KEY, DATA, DT_ELM(), 3, chunk_size=chunk_size)
    singles = [jelm.fit(key, DATA, DT_ELM()) for key in jax.random.split(KEY, 3)]
    assert_array_equal(info.num_tried, [single.num_tried for _, single in singles])
    expected = np.stack([jelm.predict(model, X) for model, _ in singles])
    outputs = member_outputs(ensemble, ensemble.units.inputs.standardise(X))
    assert_allclose(outputs[..., 0] * Y.std() + Y.mean(), expected, atol=1e-9)
    assert_allclose(jelm.predict(ensemble, X), expected.mean(axis=0), atol=1e-9)
    assert_allclose(jelm.predict(ensemble, X[:1]), expected.mean(axis=0)[:1], atol=1e-9)


@pytest.mark.parametrize("lockstep", [True, None])
def test_a_vmap_over_fifty_keys_is_the_ensemble(x64, lockstep):
    fit_one = functools.partial(jelm.fit, data=DATA, method=DT_ELM(), lockstep=lockstep)
    models, infos = jax.jit(jax.vmap(fit_one))(jax.random.split(KEY, 50))
    ensemble, info = jelm.fit_ensemble(KEY, DATA, DT_ELM())
    assert len(set(info.num_neurons.tolist())) > 3
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-8), infos, info)
    members = jax.vmap(jelm.predict, (0, None))(models, X)
    assert_allclose(members.mean(axis=0), jelm.predict(ensemble, X), atol=1e-9)


@every_method
@pytest.mark.parametrize("lockstep", [True, False])
def test_vmap_over_scales_and_fold_masks(x64, make, lockstep):
    scales, masks = np.array([1.5, 3.0]), np.arange(ROWS) % 2 == np.arange(2)[:, None]

    def experiment(scale, mask):
        return fitted_values(KEY, jelm.Data(X, Y, mask), make(scale=scale), lockstep=lockstep)

    for found, scale, mask in zip(jax.vmap(experiment)(scales, masks), scales, masks, strict=True):
        removed = fitted_values(KEY, jelm.Data(X[mask], Y[mask]), make(scale=scale))
        assert_allclose(found, removed, atol=1e-5)


@every_method
def test_what_a_masked_row_holds_does_not_matter(make):
    mask = np.arange(ROWS) % 3 > 0
    spoiled = jelm.Data(np.where(mask[:, None], X, np.nan), np.where(mask, Y, np.inf), mask)
    clean = fitted_values(KEY, jelm.Data(X, Y, mask), make())
    assert np.isfinite(clean).all()
    assert_array_equal(fitted_values(KEY, spoiled, make()), clean)


def test_new_numbers_do_not_trace_again():
    traces = []

    def activate(neurons, x):
        traces.append(1)
        return jelm.sigmoids().activate(neurons, x)

    def run(seed, scale, patience):
        sigmoids = jelm.sigmoids(scale)
        family = jelm.NeuronFamily(sigmoids.draw, activate, sigmoids.settings)
        method = jelm.growing_elm(family, [jelm.bic(), jelm.delta()], patience=patience)
        jelm.fit(jax.random.key(seed), DATA, method)
        return len(traces)

    assert 0 < run(0, 1, 100) == run(1, 2.5, 60.0) == run(2, jnp.float32(3), np.int64(40))


@every_method
@pytest.mark.parametrize("unit", [1e-8, 1e20])
def test_units_change_only_the_units_of_the_answer(make, both_widths, unit):
    def stretch(x):
        return (x + np.array([30, 0, -7])) * np.array([1e-6, 1e9, 3])

    plain = np.asarray(fitted_values(KEY, DATA, make()), float)
    model, _ = jelm.fit(KEY, jelm.Data(stretch(X), (Y + 5) * unit), make())
    moved = np.asarray(jelm.predict(model, stretch(X)), float) / unit - 5
    if both_widths is np.float64:
        assert_allclose(moved, plain, atol=1e-6)
    else:
        assert np.mean((moved - Y) ** 2) == pytest.approx(np.mean((plain - Y) ** 2), rel=0.2)


@every_method
def test_predict_has_a_gradient(make, x64):
    model, _ = jelm.fit(KEY, DATA, make())
    gradient = jax.grad(lambda x: jelm.predict(model, x).sum())(X)
    step = np.array([1e-5, 0, 0])
    slope = (jelm.predict(model, X + step) - jelm.predict(model, X - step)) / 2e-5
    assert_allclose(gradient[:, 0], slope, atol=1e-4)


def test_many_rows_are_predicted_in_blocks(x64):
    model, _ = jelm.fit_ensemble(KEY, DATA, DT_ELM(), 3)
    many = np.tile(X, (17, 1))
    assert_allclose(jelm.predict(model, many), np.tile(jelm.predict(model, X), 17), atol=1e-10)

    def working_bytes(rows):
        compiled = jax.jit(jelm.predict).lower(model, jnp.zeros((rows, 3))).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert working_bytes(1_000_000) < 1.1 * working_bytes(10_000)


def test_a_weighting_sees_leave_one_out_predictions():
    def best_member(held_out, y, weight):
        errors = jnp.sum((held_out - y) ** 2, axis=(1, 2))
        return errors == errors.min()

    model, info = jelm.fit_ensemble(KEY, DATA, jelm.loo_ielm(), 4, weighting=best_member)
    best = np.argmin(np.nanmin(info.criteria["press"], axis=1))
    assert_array_equal(model.member_weights, np.arange(4) == best)
