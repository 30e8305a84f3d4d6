"""The estimators as scikit-learn uses them."""

import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jelm
from jelm.runtime import compiler


@pytest.mark.slow
def test_grid_search_of_a_pipeline_in_two_processes(wave):
    pipeline = make_pipeline(StandardScaler(), jelm.ELMRegressor(num_neurons=40))
    search = GridSearchCV(pipeline, {"elmregressor__ridge": [1e6, 1e-3]}, cv=2, n_jobs=2)
    assert search.fit(*wave()).best_params_ == {"elmregressor__ridge": 1e-3}
    assert search.best_score_ > 0.9


def test_pickle_saving_and_clone_repeat_the_predictions(regressor, wave, tmp_path):
    x, y = wave()
    expected = regressor.fit(x, y).predict(x)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(x), expected)
    jelm.save(tmp_path / "model.jelm", regressor)
    loaded = jelm.load(tmp_path / "model.jelm")
    np.testing.assert_array_equal(loaded.predict_interval(x), regressor.predict_interval(x))
    np.testing.assert_array_equal(clone(regressor).fit(x, y).predict(x), expected)
    assert not np.array_equal(regressor.set_params(random_state=1).fit(x, y).predict(x), expected)


@pytest.fixture
def compiles(monkeypatch):
    monkeypatch.setattr(compiler, "_mappings_used", lambda: 0)  # or a long run drops its programs
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_other_folds_and_seeds_compile_nothing(regressor, wave, compiles):
    x, y = wave(303)
    jax.jit(lambda a: a + 1)(1.0)
    assert compiles, "the listener must hear a compilation"
    regressor.fit(x[:250], y[:250]).predict(x)
    compiles.clear()
    assert cross_val_score(regressor.set_params(random_state=7), x, y, cv=5).min() > 0.9
    assert compiles == []


def test_a_fold_that_lacks_a_level_compiles_nothing(wave, compiles):
    x, y = wave()
    frame = pd.DataFrame(x).assign(level=np.array(list("abcde"))[np.arange(250) % 5])
    model = jelm.ELMRegressor(num_neurons=40).fit(frame, y)
    compiles.clear()
    model.fit(frame[frame.level != "e"], y[frame.level != "e"])
    assert compiles == []


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_script_keeps_its_programs_and_a_forked_child_is_refused(tmp_path):
    script = """if True:
        import multiprocessing, jax, jelm, numpy as np
        jax.numpy.ones(3) + 1  # the cache must still start after something has compiled
        x = np.random.default_rng(0).normal(size=(20, 2))
        model = jelm.ELMRegressor(num_neurons=3).fit(x, x[:, 0])
        def attempt(name):
            try:
                model.predict(x) if name == "predict" else model.fit(x, x[:, 0])
            except RuntimeError as error:
                return str(error)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert all("spawn" in said for said in pool.map(attempt, ["fit", "predict"]))
    """
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)
    assert len(list(tmp_path.glob("**/jelm/compiled/*"))) > 2


@pytest.mark.slow
def test_the_functions_load_neither_scikit_learn_nor_pandas(tmp_path):
    script = """if True:
        import sys, jelm
        assert "jax" not in sys.modules
        import jax, numpy as np
        x = np.arange(20.0).reshape(10, 2)
        model, _ = jelm.fit(jax.random.key(0), jelm.Data(x, x[:, 0]), jelm.elm(num_neurons=3))
        jelm.save("model.jelm", model)
        jelm.load("model.jelm")
        assert not {"sklearn", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
