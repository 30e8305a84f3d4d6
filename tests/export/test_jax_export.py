"""`jax.export` takes the functions that predict, for any number of rows."""

from pathlib import Path

import jax
import numpy as np
import pytest

import jelm
from tests.export.tables import fitted

SAVED = Path(__file__).parents[1] / "saving" / "version-1"
QUICK = ["dt-elm-regressor", "pool-elm-functional", "rule-elm-functional"]
NAMES = [*QUICK, "pool-elm", "elm-functional", "op-elm-functional", "loo-ielm-functional"]


def model_named(name):
    path = SAVED / f"{name}.jelm"
    model = jelm.load(path) if path.exists() else fitted(name, "number")
    return model if isinstance(model, jelm.Model) else model._model.model


def exported(function, model):
    shape = jax.export.symbolic_shape(f"rows, {len(model.units.inputs.centre)}")
    program = jax.jit(lambda x: function(model, x))
    found = jax.export.export(program)(jax.ShapeDtypeStruct(shape, np.float32))
    return jax.export.deserialize(found.serialize())


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in NAMES]
)
def test_the_number_of_rows_may_be_a_symbol(name):
    model = model_named(name)
    x = np.random.default_rng(0).normal(size=(40, len(model.units.inputs.centre))).astype("f4")
    expected, close = np.asarray(jelm.predict_members(model, x)), {"rtol": 1e-4, "atol": 1e-4}
    np.testing.assert_allclose(exported(jelm.predict_members, model).call(x), expected, **close)
    weights = [1] if model.member_weights is None else model.member_weights
    found = exported(jelm.predict, model).call(x[:3])
    np.testing.assert_allclose(found, np.tensordot(weights, expected[:, :3], 1), **close)
