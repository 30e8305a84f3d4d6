"""What is saved comes back the same."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import jelm
from jelm.saving import archive
from jelm.saving.archive import Registry

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(60, 2))
DATA = jelm.Data(X, np.sin(X[:, 0]))
FRAME = pd.DataFrame({"=a": X[:, 0], "größe": np.where(X[:, 1] > 0, "\ud800", None)}, dtype=object)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jelm"


def test_an_estimator_keeps_everything(path):
    labels = np.array([3, "three"], object)[(X[:, 0] > 0) * 1]
    model = jelm.ELMClassifier(num_neurons=np.int64(8), class_weight={3: 2.0}).fit(FRAME, labels)
    model.metadata_["notes"] = {"target": "y", "missing": ["?"], "limit": float("inf")}
    jelm.save(path, model)
    loaded = jelm.load(path)
    for name in ["metadata_", "columns_", "stop_reasons_"]:
        assert getattr(loaded, name) == getattr(model, name)
    for name in ["classes_", "n_neurons_", "feature_importances_", "feature_names_in_"]:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    first = path.read_bytes()
    jelm.save(path, loaded)
    assert path.read_bytes() == first


def test_a_float64_estimator_stays_so_in_any_mode(path):
    with jax.enable_x64(True):
        model = jelm.ELMRegressor(num_neurons=8).fit(*DATA[:2])
        expected = model.predict_interval(X)
    jelm.save(path, model)
    np.testing.assert_array_equal(jelm.load(path).predict_interval(X), expected)


def test_a_batch_of_functional_models(path):
    fit = jax.vmap(lambda key: jelm.fit(key, DATA, jelm.elm(num_neurons=8))[0])
    models, predict = fit(jax.random.split(KEY, 2)), jax.vmap(jelm.predict, (0, None))
    jelm.save(path, models)
    loaded = jelm.load(path)
    chex.assert_trees_all_equal(jax.tree.leaves(loaded), jax.tree.leaves(models), strict=True)
    np.testing.assert_array_equal(predict(loaded, X), predict(models, X))


def test_a_float64_model_warns_when_it_is_narrowed(path):
    with jax.enable_x64(True):
        model, _ = jelm.fit(KEY, DATA, jelm.elm(num_neurons=8))
        jelm.save(path, model)
        np.testing.assert_array_equal(jelm.predict(jelm.load(path), X), jelm.predict(model, X))
    with pytest.warns(UserWarning, match="fitted in float64"):
        jelm.load(path)


@pytest.mark.parametrize("family", [jelm.gaussians, jelm.relus, jelm.waves])
def test_the_built_in_families_need_no_names(path, family):
    model, _ = jelm.fit(KEY, DATA, jelm.elm(num_neurons=8, neurons=family(), direct_links=True))
    jelm.save(path, model)
    np.testing.assert_array_equal(jelm.predict(jelm.load(path), X), jelm.predict(model, X))


def relu(neurons, x):
    return jnp.maximum(x @ neurons["w"].T, 0)


def test_a_family_of_ones_own_goes_by_name(path):
    family = jelm.NeuronFamily(
        lambda key, count, *_: {"w": jax.random.normal(key, (count, 2))}, relu
    )
    model, _ = jelm.fit(KEY, DATA, jelm.growing_elm(family, [jelm.bic()], max_neurons=8))
    with pytest.raises(TypeError, match=r"custom=\{'relu': relu\}"):
        jelm.save(path, model)
    jelm.save(path, model, custom={"ramp": relu})
    with pytest.raises(jelm.ModelFileError, match=r"custom=\{'ramp'"):
        jelm.load(path)
    loaded = jelm.load(path, custom={"ramp": relu})
    np.testing.assert_array_equal(jelm.predict(loaded, X), jelm.predict(model, X))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    model = jelm.ELMRegressor(num_neurons=8).fit(*DATA[:2])
    jelm.save(path, model)
    before = path.read_bytes()

    def interrupt(*args, **options):
        raise KeyboardInterrupt

    with pytest.raises(NotFittedError):
        jelm.save(path, jelm.ELMRegressor())
    with pytest.raises(TypeError, match="not a tuple"):
        jelm.save(path, (model, "info"))
    with pytest.raises(TypeError, match="path first"):
        jelm.save(model, path)
    monkeypatch.setattr(archive.npy, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        jelm.save(path, model)
    monkeypatch.setattr(archive, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="cannot be saved: it is too large"):
        jelm.save(path, model)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.zeros((3, 0)),
        np.array(2, np.int32),
        np.array(["a", "é"]),
        np.array(["2020-01-01"], "datetime64[ns]"),
    ],
)
def test_arrays_keep_their_shape_and_type(path, array):
    arrays = []
    archive.write(path, {"model": archive.encode(array, arrays, Registry(None))}, arrays)
    document, arrays = archive.read(path)
    restored = archive.decode(document["model"], arrays, Registry(None))
    np.testing.assert_array_equal(restored, array, strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        [123456789012345678, 123456789012345679],
        [7, 2**63 + 1],
        [-1, 2**63 + 1],
        [2**70, 2**70 + 1],
        [1.0, 2**60 + 1],
    ],
)
def test_long_integer_labels_keep_their_digits(path, labels):
    y = [labels[int(value > 0)] for value in X[:, 0]]
    jelm.save(path, jelm.ELMClassifier(num_neurons=8).fit(FRAME, y))
    loaded = jelm.load(path)
    assert loaded.classes_.tolist() == sorted(set(loaded.predict(FRAME).tolist())) == labels


def test_long_integer_labels_keep_their_digits_beside_a_target_of_floats():
    y = pd.DataFrame({"long": 2**60 + 1 + (X[:, 0] > 0), "short": 1.0 * (X[:, 1] > 0)})
    predicted = jelm.ELMClassifier(num_neurons=8).fit(FRAME, y).predict(FRAME)
    assert set(predicted[:, 0].tolist()) == {2**60 + 1, 2**60 + 2}
