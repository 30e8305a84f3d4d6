"""Pool ELM as a whole. Compiling is most of the cost, so the tests share two shapes."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import RidgeCV

import jelm
from jelm.core.host import solve_on_host
from jelm.core.scaling import checked, prepare

KEY, ROWS, INPUTS = jax.random.key(0), 300, 6
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(ROWS, INPUTS)), RNG.normal(size=(1000, INPUTS))
NOISE, NEW_NOISE = RNG.normal(size=ROWS), RNG.normal(size=len(NEW))
ALL = np.ones(ROWS)


def smooth(x):
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]


def steps(x):
    return 2.0 * (x[:, 0] > 0.3) * (x[:, 1] < 0.5) + (x[:, 2] > -0.5)


def fit(y, x=X, weight=ALL, key=KEY, **settings):
    return jelm.fit(key, jelm.Data(x, y, weight), jelm.pool_elm(**settings))[0]


def error(prediction, y):
    return np.mean((np.asarray(prediction) - y) ** 2)


def test_on_pure_noise_it_predicts_about_the_mean():
    assert error(jelm.predict(fit(NOISE), NEW), NOISE.mean()) < 0.03


def test_on_a_linear_target_it_is_within_five_percent_of_ridge():
    slopes = np.arange(INPUTS) / np.linalg.norm(np.arange(INPUTS)) * 3  # a tenth is noise
    y, new_y = X @ slopes + NOISE, NEW @ slopes + NEW_NOISE
    ridge = error(RidgeCV().fit(X, y).predict(NEW), new_y)
    assert error(jelm.predict(fit(y), NEW), new_y) < 1.05 * ridge


@pytest.mark.parametrize(("signal", "layer"), [(steps, 3), (smooth, 4)])
def test_the_layer_that_suits_the_target_leads(signal, layer):
    y = signal(X) + 0.1 * NOISE
    model = fit(y)
    assert model.network.shares.argmax() == layer
    assert error(jelm.predict(model, NEW), signal(NEW)) < 0.1 * y.var()


def test_copied_columns_and_copied_rows_are_sound_in_float32():
    x = np.tile(X[:10, :1], (ROWS // 10, INPUTS))
    y = np.sin(3 * x[:, 0])
    assert error(jelm.predict(fit(y, x), x), y) < 1e-3


@pytest.mark.parametrize(
    ("x", "y"),
    [(X, 0 * NOISE + 3), (0 * X, NOISE)],
    ids=["constant target", "constant inputs"],
)
def test_with_nothing_to_learn_it_stays_near_the_mean(x, y):
    prediction = jelm.predict(fit(y, x), x)
    assert_allclose(prediction, y.mean(), atol=1e-5 + 0.1 * y.std())


def test_two_rows_are_enough():
    assert np.isfinite(jelm.predict(fit(NOISE, weight=1.0 * (np.arange(ROWS) < 2)), NEW)).all()


def test_weights_settle_a_conflict():
    heavy = np.arange(ROWS) % 2 == 0
    model = fit(np.where(heavy, 1, -1) * steps(X), weight=np.where(heavy, 1, 1e-4))
    assert error(jelm.predict(model, NEW), steps(NEW)) < 0.2 * steps(NEW).var()


def test_where_masked_rows_lie_and_what_they_hold_does_not_matter():
    y, mask = smooth(X), np.arange(ROWS) % 3 > 0
    last = np.argsort(~mask, kind="stable")
    spoiled = fit(np.where(mask, y, np.inf), np.where(mask[:, None], X, np.nan), 1.0 * mask)
    moved = fit(y[last], X[last], 1.0 * mask[last])
    assert_array_equal(
        spoiled.network.layers[3].column[:, :5], moved.network.layers[3].column[:, :5]
    )
    assert error(jelm.predict(spoiled, NEW), np.asarray(jelm.predict(moved, NEW))) < 0.01 * y.var()


def test_the_key_alone_decides_the_model():
    first, again, other = (fit(smooth(X), key=jax.random.key(seed)) for seed in (0, 0, 1))
    jax.tree.map(assert_array_equal, first, again)
    assert not np.allclose(jelm.predict(first, NEW), jelm.predict(other, NEW))


def test_effort_buys_accuracy():
    little, usual = (fit(smooth(X), effort=effort) for effort in (0.05, 1))
    assert usual.network.shares[4] > little.network.shares[4] + 0.1
    errors = [error(jelm.predict(model, NEW), smooth(NEW)) for model in (usual, little)]
    assert errors[0] < errors[1]

    def refined_error(model):
        network, units = model.network, model.units
        output = network.layers[4](network.warp(units.inputs.standardise(NEW)))
        return error(units.targets.restore(output)[:, 0], smooth(NEW))

    assert refined_error(usual) < 0.7 * refined_error(little)


def test_the_gradient_of_a_prediction_is_the_slope():
    model = fit(2 * X[:, 0] - X[:, 1] + 0.1 * NOISE)
    slopes = jax.grad(lambda x: jelm.predict(model, x).sum())(NEW)
    assert_allclose(np.mean(slopes, axis=0), [2, -1, 0, 0, 0, 0], atol=0.3)


def test_a_saved_model_predicts_the_same(tmp_path):
    model = fit(smooth(X))
    jelm.save(tmp_path / "pool.jelm", model)
    loaded = jelm.load(tmp_path / "pool.jelm")
    assert_array_equal(jelm.predict(loaded, NEW), jelm.predict(model, NEW))


def test_held_out_predictions_of_many_classes_are_honest_on_the_unseen_rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(8000, INPUTS))
    scores = 3 * np.sin(2 * x[:, :5])
    y = np.eye(5)[np.argmax(scores + rng.gumbel(size=(8000, 5)), axis=1)]
    weight, method, heard = np.arange(4200) % 20 > 0, jelm.pool_elm(max_centres=64), []
    problem, units, _ = prepare(checked(jelm.Data(x[:4200], y[:4200], weight)))
    (solution,) = solve_on_host(method, [(KEY, problem)], heard.append)
    unseen = np.asarray(method.unseen_rows(KEY, problem))
    assert unseen.sum() > 500
    assert not unseen[~weight].any()
    assert heard[-1] == 1

    held_out = np.asarray(units.targets.restore(solution.held_out))
    fresh = jelm.predict(jelm.Model(units, solution.network), x[4200:])
    assert_allclose(fresh.sum(axis=1), 1, atol=1e-3)
    assert error(fresh, y[4200:]) < 1.15 * error(softmax(scores, axis=1), y)  # the least possible
    assert error(held_out[unseen], y[:4200][unseen]) == pytest.approx(
        error(fresh, y[4200:]), rel=0.08
    )


@pytest.mark.parametrize("wide_floats", [False, True])
def test_it_traces_under_vmap_and_strict_promotion_in_the_type_of_the_data(wide_floats, x64):
    dtype = np.float64 if wide_floats else np.float32

    def experiment(effort, mask):
        data = jelm.Data(X.astype(dtype), np.tile(X[:, :1], 4).astype(dtype), mask)
        model, _ = jelm.fit(KEY, data, jelm.pool_elm(effort=effort), lockstep=True)
        return jelm.predict(model, NEW)

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        shape = jax.eval_shape(jax.vmap(experiment), np.ones(2), np.ones((2, ROWS), bool))
    assert (shape.shape, shape.dtype) == ((2, len(NEW), 4), dtype)


def test_it_lowers_for_accelerators():
    def fitted_values(x, y):
        return jelm.predict(fit(y, x), x)

    export = jax.export.export(jax.jit(fitted_values), platforms=["cuda", "tpu"])
    text = export(X, NOISE).mlir_module()
    assert "f64>" not in text
    assert "_callback" not in text


@pytest.mark.parametrize("setting", ["max_centres", "max_grids", "effort"])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=setting):
        jelm.pool_elm(**{setting: 0})
