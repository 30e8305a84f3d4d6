"""The graph, run in onnxruntime, gives what the estimator predicts."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import jelm
from jelm.core import neurons
from jelm.export.onnx import to_onnx
from tests.export.engines import assert_agrees, run_onnx
from tests.export.tables import DATE, SIZE, fitted, new_rows, renamed, synthetic, table

SAVED = Path(__file__).parents[1] / "saving" / "version-1"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def check(model, rows):
    graph = to_onnx(model._model)
    onnx.checker.check_model(graph, full_check=True)
    assert [given.name for given in graph.graph.input] == list(rows)
    outputs = list(run_onnx(graph.SerializeToString(), rows).values())
    half = len(outputs) // 2  # probabilities come first, and a regressor has none
    assert_agrees(model, rows, np.hstack(outputs[half:]), half and np.hstack(outputs[:half]))


def rows_without_dates():
    return new_rows().drop(columns=DATE)


@pytest.mark.parametrize(
    ("method", "target", "settings"),
    [
        ("elm", "number", {}),
        ("elm", "number", {"time": "income", "direct_links": True}),
        ("elm", "two classes", {}),
        slow("elm", "two targets", {}),
        slow("elm", "numbers", {"direct_links": True}),
        slow("op-elm", "number", {}),
        slow("loo-ielm", "number", {}),
        slow("dt-elm", "three classes", {}),
        slow("rule-elm", "number", {}),
    ],
)
def test_agrees_with_the_estimator(method, target, settings):
    check(fitted(method, target, dates=False, **settings), rows_without_dates())


@pytest.mark.parametrize(
    "sizes", [{"classes": 3}, {"classes": 40, "texts": 0}, {"classes": 2, "numbers": 0}], ids=str
)
def test_rules_for_classes(sizes):
    check(*synthetic(**sizes))


def test_cycles_and_steps_of_time():
    model = copy.copy(fitted("elm", "number", dates=False, time="income", direct_links=True))
    waves = {"periods": np.array([3.0, 7]), "cosines": np.array([1.0, 2]), "sines": np.ones(2)}
    linear = replace(model._model.linear[0], step=0.5, **waves)
    model._fitted = replace(model._model, linear=(linear,))
    check(model, new_rows(far=100).drop(columns=DATE))


@pytest.mark.parametrize("activate", ["relu", "wave", "gaussian", "linked", "mixed"])
def test_other_neurons(activate):
    model, rows = synthetic(classes=3, as_rules=False)
    model, ensemble, rng = copy.copy(model), model._model.model, np.random.default_rng(0)
    (members, slots, _), inputs = ensemble.network.readout.shape, model._model.num_inputs

    def affine(count):
        return rng.normal(size=(members, count, inputs + 1)) / 3

    def bumps(count):
        return affine(count)[..., 1:], rng.uniform(2, 4, (members, count))

    drawn = {
        "gaussian": bumps(slots),
        "linked": neurons.Linked(neurons.sigmoid, affine(slots - inputs)),
        "mixed": neurons.Mixed(affine(slots - inputs - 9), *bumps(9)),
    }.get(activate, affine(slots))
    network = replace(ensemble.network, activate=getattr(neurons, activate), neurons=drawn)
    model._fitted = replace(model._model, model=replace(ensemble, network=network))
    check(model, rows)


def test_columns_may_have_the_names_that_the_graph_uses():
    names = {"income": "t0", SIZE: "probabilities"}
    model = renamed(fitted("elm", "two classes", dates=False), names)
    check(model, rows_without_dates().rename(columns=names))


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1), (0, 1e40)])
def test_numbers_that_float32_cannot_hold_keep_every_digit(origin, unit):
    x, y = table()
    x = x.drop(columns=DATE).assign(income=origin + unit * y)
    model = jelm.ELMRegressor(num_neurons=40).fit(x, origin + unit * y)
    found = run_onnx(to_onnx(model._model).SerializeToString(), x)["prediction_"][:, 0]
    np.testing.assert_allclose(found, model.predict(x), rtol=0, atol=1e-4 * unit * y.std())


def test_refusals_name_their_cause():
    with pytest.raises(ValueError, match="cannot hold a Pool ELM"):
        to_onnx(jelm.load(SAVED / "pool-elm-regressor.jelm")._model)
    with pytest.raises(ValueError, match="2 columns are named 'income'"):
        to_onnx(renamed(fitted("elm", "number", dates=False), {"garden": "income"})._model)
    x = table()[0].drop(columns=DATE)
    with pytest.raises(ValueError, match="only one class"):
        to_onnx(jelm.ELMClassifier(num_neurons=40).partial_fit(x, ["a"] * len(x))._model)
