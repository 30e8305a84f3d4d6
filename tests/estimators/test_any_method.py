"""`jelm.Regressor` and `jelm.Classifier`."""

import numpy as np
import pytest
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
    methods = [jelm.elm(num_neurons=40, neurons=jelm.waves(scale)) for scale in (30.0, 1.0)]
    search = GridSearchCV(jelm.Classifier(num_members=2), {"method": methods}, cv=3).fit(x, y > 0)
    assert search.best_index_ == 1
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
