"""Pool ELM as a whole. Compiling is most of the cost, so most tests share one shape."""

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import RidgeCV

import jelm
from tests.core.problems import problem_of
from tests.samples import INPUTS, ROWS

KEY, TREES, NET = jax.random.key(0), 1, 2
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


@pytest.mark.parametrize(("signal", "layer"), [(steps, TREES), (smooth, NET)])
def test_the_layer_that_suits_the_target_leads(signal, layer):
    y = signal(X) + 0.1 * NOISE
    model = fit(y)
    assert model.network.shares.argmax() == layer
    assert error(jelm.predict(model, NEW), signal(NEW)) < 0.15 * y.var()


def test_trees_cut_across_two_inputs():
    def border(x):
        return 1.0 * (x[:, 0] > x[:, 1])

    network = fit(border(X)).network
    trees = network.layers[TREES]
    early = np.s_[:, 5:25]
    across = (trees.column[early] + trees.other[early] == 1) & (trees.slope[early] < -0.5)
    assert across.any(axis=2).mean() > 0.8


def test_a_skewed_target_gets_its_mean_and_not_its_median():
    y = np.exp(0.5 * X[:, 0] + NOISE)
    assert jelm.predict(fit(y), X).mean() == pytest.approx(y.mean(), rel=0.1)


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
    assert_array_equal(*(model.network.layers[TREES].column[:, :5] for model in (spoiled, moved)))
    assert error(jelm.predict(spoiled, NEW), np.asarray(jelm.predict(moved, NEW))) < 0.01 * y.var()


def test_the_key_alone_decides_the_model():
    first, again, other = (fit(smooth(X), key=jax.random.key(seed)) for seed in (0, 0, 1))
    chex.assert_trees_all_equal(first, again)
    assert not np.allclose(jelm.predict(first, NEW), jelm.predict(other, NEW))


def test_effort_buys_accuracy():
    little, usual = (fit(smooth(X), effort=effort) for effort in (0.05, 1))
    assert usual.network.shares[NET] > little.network.shares[NET] + 0.1
    errors = [error(jelm.predict(model, NEW), smooth(NEW)) for model in (usual, little)]
    assert errors[0] < errors[1]

    def net_error(model):
        network, units = model.network, model.units
        output = network.layers[NET](network.warp(units.inputs.standardise(NEW)))
        return error(units.targets.restore(output)[:, 0], smooth(NEW))

    assert net_error(usual) < 0.7 * net_error(little)


def test_the_gradient_of_a_prediction_is_the_slope():
    model = fit(2 * X[:, 0] - X[:, 1] + 0.1 * NOISE)
    slopes = jax.grad(lambda x: jelm.predict(model, x).sum())(NEW)
    assert_allclose(np.mean(slopes, axis=0), [2, -1, 0], atol=0.3)


def test_a_saved_model_predicts_the_same(tmp_path):
    model = fit(smooth(X))
    jelm.save(tmp_path / "pool.jelm", model)
    loaded = jelm.load(tmp_path / "pool.jelm")
    assert_array_equal(jelm.predict(loaded, NEW), jelm.predict(model, NEW))


@pytest.mark.slow
def test_held_out_predictions_of_many_classes_are_honest_on_the_unseen_rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(13_000, 5))
    scores = 3 * np.sin(2 * x)
    y = np.eye(5)[np.argmax(scores + rng.gumbel(size=x.shape), axis=1)]
    data = jelm.Data(x[:8400], y[:8400], np.arange(8400) % 20 > 0)  # too long to hold out every row
    method = jelm.pool_elm(max_centres=64, max_grids=96, effort=0.5)
    model, _, held_out = jelm.fit_ensemble(KEY, data, method, 1, return_held_out=True)
    unseen = np.asarray(method.unseen_rows(jax.random.split(KEY, 1)[0], problem_of(*data)))
    assert unseen.sum() == pytest.approx(data.weight.sum() / 2, abs=4)
    assert not unseen[~data.weight].any()

    held_out, fresh = model.units.targets.restore(held_out[0]), jelm.predict(model, x[8400:])
    assert_allclose(fresh.sum(axis=1), 1, atol=1e-3)
    assert error(fresh, y[8400:]) < 1.1 * error(softmax(scores, axis=1), y)  # the least possible
    honest = error(held_out[unseen], data.y[unseen])
    assert honest == pytest.approx(error(fresh, y[8400:]), rel=0.06)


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


@pytest.mark.parametrize("setting", ["max_centres", "max_grids", "effort"])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=setting):
        jelm.pool_elm(**{setting: 0})
