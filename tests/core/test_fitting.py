"""What `fit`, `fit_ensemble` and `predict` promise, for every method."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from tests.samples import METHODS, PUBLISHED, ROWS, mostly_slow, table, unexplained

KEY = jax.random.key(0)
X, Y = table()
DATA = jelm.Data(X, Y)
DT_ELM = METHODS["dt_elm"]

every_method = pytest.mark.parametrize("make", METHODS.values(), ids=METHODS)
every_published_method = pytest.mark.parametrize("make", PUBLISHED.values(), ids=PUBLISHED)


def fitted_values(key, data, method, **options):
    return jelm.predict(jelm.fit(key, data, method, **options)[0], X)


@every_method
def test_an_ensemble_learns_the_signal(make):
    model, info = jelm.fit_ensemble(KEY, DATA, make(), 3, weighting=jelm.nnls_weights)
    prediction = jelm.predict(model, X)
    assert (prediction.shape, prediction.dtype) == (Y.shape, np.float32)
    assert info.num_neurons.shape == (3,)
    assert unexplained(model) < 0.15


@pytest.mark.parametrize("make", mostly_slow(METHODS, quick="dt_elm"))
def test_traces_under_strict_promotion(make, both_widths):
    def fit_and_predict(data):
        model, _ = jelm.fit_ensemble(KEY, data, make(), 3, weighting=jelm.nnls_weights)
        return jelm.predict(model, X)

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(fit_and_predict, DATA).dtype == both_widths


@pytest.mark.parametrize("make", mostly_slow(METHODS, quick="elm"))
def test_float32_data_stays_float32_under_x64(make, x64):
    data = jelm.Data(X.astype(np.float32), Y.astype(np.float32))
    with jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(fitted_values, KEY, data, make()).dtype == np.float32


@every_method
def test_the_key_alone_decides_the_model(make):
    first, again, other = (jelm.fit(jax.random.key(seed), DATA, make()) for seed in (0, 0, 1))
    chex.assert_trees_all_equal(first, again)
    assert not np.allclose(jelm.predict(first[0], X), jelm.predict(other[0], X))


def test_a_raw_key_gives_the_same_model():
    raw, typed = jax.random.PRNGKey(0), KEY
    for fit in (jelm.fit, functools.partial(jelm.fit_ensemble, num_members=3)):
        chex.assert_trees_all_equal(fit(raw, DATA, jelm.elm()), fit(typed, DATA, jelm.elm()))


def test_member_i_is_fit_on_key_i(x64):
    ensemble, info = jelm.fit_ensemble(KEY, DATA, DT_ELM(), 3)
    singles = [jelm.fit(key, DATA, DT_ELM()) for key in jax.random.split(KEY, 3)]
    assert_array_equal(info.num_tried, [single.num_tried for _, single in singles])
    expected = np.stack([jelm.predict(model, X) for model, _ in singles])
    assert_allclose(jelm.predict_members(ensemble, X), expected, atol=1e-9)
    assert_allclose(jelm.predict(ensemble, X), expected.mean(axis=0), atol=1e-9)
    assert_allclose(jelm.predict(ensemble, X[0]), expected.mean(axis=0)[0], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("lockstep", [True, None])
def test_a_vmap_over_keys_is_the_ensemble(x64, lockstep):
    fit_one = functools.partial(jelm.fit, data=DATA, method=DT_ELM(), lockstep=lockstep)
    models, infos = jax.jit(jax.vmap(fit_one))(jax.random.split(KEY, 10))
    ensemble, info = jelm.fit_ensemble(KEY, DATA, DT_ELM(), 10)
    assert len(set(info.num_neurons.tolist())) > 3
    chex.assert_trees_all_close(infos, info, rtol=1e-8)
    members = jax.vmap(jelm.predict, (0, None))(models, X)
    assert_allclose(members.mean(axis=0), jelm.predict(ensemble, X), atol=1e-9)


@pytest.mark.parametrize("make", mostly_slow(PUBLISHED, quick="elm"))
def test_vmap_over_scales_and_fold_masks(x64, make):
    scales, masks = np.array([1.5, 3.0]), np.arange(ROWS) % 2 == np.arange(2)[:, None]

    def experiment(scale, mask):
        return fitted_values(KEY, jelm.Data(X, Y, mask), make(scale=scale), lockstep=True)

    together = jax.jit(jax.vmap(experiment))(scales, masks)
    for found, scale, mask in zip(together, scales, masks, strict=True):
        moved = np.argsort(~mask, kind="stable")
        alone = fitted_values(KEY, jelm.Data(X[moved], Y[moved], mask[moved]), make(scale=scale))
        assert_allclose(found, alone, atol=1e-5)


@every_method
@pytest.mark.parametrize("heavy", [1e3, 1e6, 1e12])
def test_two_heavy_rows_do_not_silence_the_others(make, heavy):
    y = X @ [1.0, 2.0, 3.0]
    found = fitted_values(KEY, jelm.Data(X, y, np.where(np.arange(ROWS) < 2, heavy, 1)), make())
    assert np.mean((found - y) ** 2) < 0.01 * y.var()


@pytest.mark.parametrize("heavy", [1e6, 1e12])
def test_a_readout_is_solved_from_the_light_rows_too(heavy, both_widths):
    weight = np.where(np.arange(ROWS) < 2, heavy, 1)
    found = jelm.solve_readout(X, X @ [1.0, 2.0, 3.0], weight, ridge=0.0)
    assert_allclose(found.weights, [1, 2, 3], atol=0.01)


def test_a_given_ridge_takes_the_weights_as_they_are(x64):
    weight = np.where(np.arange(ROWS) < 2, 1e9, 1)
    model, _ = jelm.fit(KEY, jelm.Data(X, Y, weight), jelm.elm(ridge=1e-8))
    h = jelm.hidden(model, X)
    exact = jelm.solve_readout(h, Y, weight, ridge=1e-8)
    assert_allclose(jelm.predict(model, X), h @ exact.weights + exact.intercept, atol=1e-6)


@pytest.mark.parametrize("make", mostly_slow(METHODS, quick="loo_ielm"))
def test_a_clean_fit_passes_debug_nans(make):
    with jax.debug_nans(True):
        fits = jelm.fit(KEY, DATA, make()), jelm.fit_ensemble(KEY, DATA, make(), 3)
        assert all(unexplained(model) < 0.5 for model, _ in fits)
    for _, info in fits:
        for curve in map(np.asarray, info.criteria.values()):
            unused = np.arange(curve.shape[-1]) >= np.asarray(info.num_neurons)[..., None]
            assert_array_equal(np.isnan(curve), unused)


@pytest.mark.slow
def test_traced_and_stepwise_fits_pass_debug_nans():
    method = jelm.loo_ielm()
    grower = jelm.grower(method)
    with jax.debug_nans(True):
        _, traced = jax.jit(lambda key: jelm.fit(key, DATA, method))(KEY)
        _, stepwise = grower.finish(grower.step(grower.init(KEY, DATA)))
    assert traced.criteria["press"][-1] == 0
    assert np.isnan(np.asarray(stepwise.criteria["press"])[1:]).all()
    assert np.isnan(jax.jit(lambda key: jelm.fit(key, DATA, method))(KEY)[1].criteria["press"][-1])


def test_the_penalty_of_bic_is_the_price_of_a_neuron():
    def grown(**settings):
        method = jelm.growing_elm(jelm.sigmoids(), [jelm.bic(**settings)], patience=100)
        model, info = jelm.fit(KEY, DATA, method)
        size, mse = int(info.num_neurons), np.mean((jelm.predict(model, X) - Y) ** 2) / Y.var()
        price = (info.criteria["bic"][size - 1] - ROWS * np.log(mse)) / size / np.log(ROWS)
        assert price == pytest.approx(settings.get("penalty", 1), abs=0.01)
        return size

    assert grown(penalty=0.25) > grown() > grown(penalty=4)
    with pytest.raises(ValueError, match="penalty must be finite and at least 0"):
        jelm.bic(penalty=-1)


@every_published_method
@pytest.mark.parametrize("light", [1e-2, 1e-3, 2e-4])
def test_light_rows_do_no_harm(make, light):
    x, y = table(noise=0.5)

    def missed(weight):
        data = jelm.Data(x, y, np.where(np.arange(ROWS) % 2, weight, 1))
        return unexplained(jelm.fit_ensemble(KEY, data, make(), 3)[0])

    assert missed(light) < 1.5 * missed(0)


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
        method = jelm.growing_elm(family, [jelm.bic()], patience=patience)
        jelm.fit(jax.random.key(seed), DATA, method)
        return len(traces)

    assert 0 < run(0, 1, 100) == run(1, 2.5, 60.0) == run(2, jnp.float32(3), np.int64(40))


@every_published_method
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


@every_published_method
def test_predict_has_a_gradient_at_one_row(make, x64):
    model, _ = jelm.fit_ensemble(KEY, DATA, make(), 3)
    gradient = jax.jit(jax.vmap(jax.grad(jelm.predict, 1), (None, 0)))(model, X)
    step = np.array([1e-5, 0, 0])
    slope = (jelm.predict(model, X + step) - jelm.predict(model, X - step)) / 2e-5
    assert_allclose(gradient[:, 0], slope, atol=1e-4)


def test_many_rows_are_predicted_in_blocks(x64):
    model, _ = jelm.fit_ensemble(KEY, DATA, DT_ELM(), 3)
    for copies, predict in (17, jelm.predict), (220, jelm.predict), (220, jelm.predict_members):
        many = predict(model, np.tile(X, (copies, 1)))  # 220 copies go to several threads
        assert_allclose(many, np.tile(np.asarray(predict(model, X)), copies), atol=1e-10)

    def working_bytes(rows):
        compiled = jax.jit(jelm.predict).lower(model, np.zeros((rows, 3))).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert working_bytes(1_000_000) < 1.1 * working_bytes(10_000)


def test_a_weighting_sees_leave_one_out_predictions():
    def best_member(held_out, y, weight):
        errors = jnp.sum((held_out - y) ** 2, axis=(1, 2))
        return errors == errors.min()

    model, info = jelm.fit_ensemble(KEY, DATA, jelm.loo_ielm(), 4, weighting=best_member)
    best = np.argmin(np.nanmin(info.criteria["press"], axis=1))
    assert_array_equal(model.member_weights, np.arange(4) == best)
