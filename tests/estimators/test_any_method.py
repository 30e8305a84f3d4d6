"""`jelm.Regressor` and `jelm.Classifier`."""

import functools
import pickle

import jax
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import jelm
from tests.estimators.settings import SMALL


def test_a_named_estimator_is_its_method_with_padded_columns(wave):
    x, y = wave()
    named = jelm.OPELMRegressor(**SMALL["op-elm"]).fit(x, y)
    general = jelm.Regressor(method=jelm.op_elm(**SMALL["op-elm"])).fit(x, y)
    np.testing.assert_array_equal(general.n_neurons_, named.n_neurons_)
    np.testing.assert_allclose(general.predict_interval(x), named.predict_interval(x), atol=0.01)


def test_methods_can_be_searched_and_the_best_saved(wave, tmp_path):
    (x, y), path = wave(), tmp_path / "model.jelm"
    wild = jelm.elm(num_neurons=40, neurons=jelm.waves(30.0))
    grid = [{"method": [wild]}, {"method": [wild], "method__neurons__scale": [1.0]}]
    search = GridSearchCV(jelm.Classifier(num_members=2), grid, cv=3).fit(x, y > 0)
    assert search.best_index_ == 1
    assert repr(search.best_estimator_.method) == "elm(num_neurons=40, neurons=waves())"
    assert search.best_score_ > 0.9
    jelm.save(path, search.best_estimator_)
    loaded = jelm.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(x), search.predict_proba(x))
    with pytest.raises(ValueError, match=r"set_params\(method="):
        loaded.fit(x, y > 0)


def test_what_is_not_a_method_is_named(wave):
    with pytest.raises(TypeError, match="not <function elm"):
        jelm.Regressor(method=jelm.elm).fit(*wave())
    with pytest.raises(ValueError, match="num_members must be 1"):
        jelm.Regressor(method=jelm.pool_elm(), num_members=2).fit(*wave())


def test_set_params_reaches_a_method_and_leaves_the_callers_alone():
    method = jelm.dt_elm(scale=2.0)
    model = jelm.Regressor(method=method).set_params(method__patience=10, num_members=3)
    assert (method.patience, repr(method)) == (4000, "dt_elm(scale=2.0)")
    for each in (model, clone(model), pickle.loads(pickle.dumps(model))):
        assert each.method.patience == each.get_params()["method__patience"] == 10
        assert repr(each) == "Regressor(method=dt_elm(scale=2.0, patience=10), num_members=3)"
    assert "method__patience" not in model.get_params(deep=False)
    assert jelm.Classifier().set_params(method__max_neurons=9).method.max_neurons == 9

    model.set_params(method=jelm.elm(), method__neurons=jelm.waves(), method__neurons__scale=3)
    assert model.method.family.settings == model.get_params()["method__neurons__scale"] == 3
    assert repr(model.set_params(**model.get_params()).method) == "elm(neurons=waves(scale=3))"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method__patience": 1}, r"elm\(\) has no setting 'patience'; it has \['num_neurons'"),
        ({"method__neurons__scale": 1}, "neurons is None, which has no setting 'scale'"),
        ({"method__scale": -1}, "scale must be finite and above 0"),
    ],
)
def test_a_bad_setting_of_a_method_changes_nothing(change, message):
    model = jelm.Regressor(method=jelm.elm())
    with pytest.raises(ValueError, match=message):
        model.set_params(num_members=2, **change)
    assert repr(model) == "Regressor(method=elm())"


@pytest.mark.parametrize(
    "call",
    [
        "dt_elm(scale=2.0)",
        "loo_ielm()",
        "pool_elm(effort=0.5)",
        "op_elm(trop=True, neurons=gaussians(width=2))",
        "elm(ridge=0, neurons=sigmoids(scale=[1, 2]))",
        "growing_elm(neurons=relus(), rule=[bic(), press(), delta(rows=99)])",
    ],
)
def test_a_method_prints_as_its_call(call):
    assert repr(eval(call, {name: getattr(jelm, name) for name in jelm.__all__})) == call


def test_printing_shows_no_default_no_address_and_no_stale_setting():
    assert repr(jelm.dt_elm(scale=np.float32(0.1), spread=2)) == "dt_elm(scale=0.1)"
    family = jelm.NeuronFamily(functools.partial(lambda: 0), lambda: 0, settings=2.0)
    printed = repr(jelm.growing_elm(family, [jelm.Criterion("mine", clone)]))
    assert "0x" not in printed
    assert printed.endswith("settings=2.0), rule=[Criterion(name='mine', measure=clone)])")
    doubled = repr(jax.tree.map(lambda leaf: 2 * leaf, jelm.dt_elm(patience=7)))
    assert "patience=14.0" in doubled
    assert "0x" not in doubled


def test_the_remembered_call_is_no_part_of_the_pytree():
    assert jax.tree.structure(jelm.dt_elm(scale=3)) == jax.tree.structure(jelm.dt_elm())


def test_the_settings_make_the_same_estimator_again():
    model = jelm.Regressor(method=jelm.dt_elm(patience=50), num_members=3)
    assert repr(jelm.Regressor(**model.get_params(deep=False))) == repr(model)
