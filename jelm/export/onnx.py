"""An estimator with one hidden layer as an ONNX graph, which computes in float64."""

import itertools
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from jelm.core import neurons as families
from jelm.core.rules.neurons import Rules, rule
from jelm.estimators.arrays import Floats, Values
from jelm.estimators.calibration.unknowns import StandIns
from jelm.estimators.encoding.encoder import Encoder, Staged
from jelm.estimators.encoding.numeric import NumberEncoder, as_flags
from jelm.estimators.fitted import Fitted
from jelm.estimators.linear.part import LinearPart
from jelm.export import parts

_OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer, less room for the nodes
_GAPS = ("", "nan", "None", "<NA>")  # a string tensor has no missing value
_COARSE = 1e-4  # of a column's standard deviation


def to_onnx(model: Any, gaps: Collection[str] = ()) -> onnx.ModelProto:
    """The graph of `predict` or `predict_proba`. `gaps` are more texts for a missing label."""
    fitted: Fitted = model._model
    if not hasattr(fitted.ensemble.network, "activate"):
        raise ValueError(
            f"ONNX cannot hold a Pool ELM, which this {type(model).__name__} is: "
            "fit with --method rule-elm, dt-elm, op-elm, loo-ielm or elm"
        )
    _check_columns(fitted.encoder)
    graph = _Graph(fitted.encoder.schema.names)
    numbers, places = _read(graph, fitted.encoder, {*gaps, *_GAPS})
    if not fitted.labels:
        outputs = _outputs(graph, fitted, numbers, places)
        graph.output("prediction", outputs, TensorProto.FLOAT, len(fitted.scale.centre))
    else:
        _classify(graph, fitted, numbers, places)
    return graph.finish(type(model).__name__)


class _Graph:
    """A call adds a node and returns its result's name. An operand is a name, or numbers."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.names = (name for n in itertools.count() if (name := f"t{n}") not in columns)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(operator, inputs, [next(self.names)], **attributes))
        return str(self.nodes[-1].output[0])

    def double(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def take(self, matrix: str, columns: Any) -> str:
        return self("Gather", matrix, np.asarray(columns, np.int64), axis=1)

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)

    def cos(self, angle: str) -> str:
        return self("Sin", self("Add", angle, np.pi / 2))  # onnxruntime long had no Cos in float64

    def output(self, name: str, value: str, kind: int, width: int) -> None:
        while name in self.columns:
            name += "_"
        self.nodes.append(helper.make_node("Cast", [value], [name], to=kind))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))

    def finish(self, name: str) -> onnx.ModelProto:
        if (size := sum(each.ByteSize() for each in self.constants)) > _MOST_BYTES:
            raise ValueError(f"an ONNX file holds 2 GB, and this model needs {size / 2**30:.1f}")
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
        return helper.make_model_gen_version(graph, opset_imports=_OPSETS, producer_name="jelm")

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        array = array.astype({"f": np.float64, "i": np.int64}.get(array.dtype.kind, array.dtype))
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return str(self.constants[-1].name)


def _check_columns(encoder: Encoder) -> None:
    schema, numbers = encoder.schema, encoder.numbers
    parts.check_distinct(schema.names, "an ONNX graph finds its inputs by name")
    if dates := [n for n, kind in zip(schema.names, schema.kinds, strict=True) if kind == "date"]:
        raise ValueError(
            f"ONNX has no type for the dates in {', '.join(map(repr, dates))}: "
            "fit without them, or export a Rule ELM to SQL"
        )
    for slot in np.flatnonzero(numbers.spread):
        name, spread = schema.names[schema.numeric[slot]], numbers.spread[slot]
        if not 1e-30 < max(-numbers.low[slot], numbers.high[slot]) < 1e38:
            raise ValueError(f"ONNX inputs are float32, too narrow for {name!r}: change its unit")
        step = np.spacing(np.float32(abs(numbers.median[slot])))
        if step > _COARSE * (numbers.knee[slot] or spread):
            warnings.warn(
                f"ONNX inputs are float32, which rounds {name!r} to steps of {step:.2g}, so "
                "predictions may differ. To avoid that, subtract a constant from it and fit again.",
                stacklevel=3,
            )


def _read(graph: _Graph, encoder: Encoder, gaps: Collection[str]) -> tuple[str, str]:
    """The numbers and the labels' places, as two matrices. A new label has the place −1."""
    schema = encoder.schema
    for name, kind in zip(schema.names, schema.kinds, strict=True):
        element = TensorProto.STRING if kind == "text" else TensorProto.FLOAT
        graph.inputs.append(helper.make_tensor_value_info(name, element, ["rows", 1]))
    numbers, places = [schema.names[place] for place in schema.numeric], []
    for place, text in zip(schema.textual, encoder.texts, strict=True):
        known, _ = parts.label_places(text, gaps)
        lookup = {"keys_strings": [*known], "values_int64s": [*known.values()], "default_int64": -1}
        places.append(graph("LabelEncoder", schema.names[place], domain="ai.onnx.ml", **lookup))
    return (
        graph.double(graph("Concat", *numbers, axis=1)) if numbers else "",
        graph("Concat", *places, axis=1) if places else "",
    )


def _outputs(graph: _Graph, fitted: Fitted, numbers: str, places: str) -> str:
    """As `Fitted.outputs` and `Fitted.with_linear`."""
    encoder, scale = fitted.encoder, fitted.scale
    inputs = _encode_numbers(graph, encoder.numbers, numbers) if numbers else []
    for slot, text in enumerate(encoder.texts):
        if text.width:
            inputs.append(graph("Gather", parts.level_inputs(text), graph.take(places, slot)))
    zeros = fitted.num_inputs - len(encoder.sources)
    x = graph("Pad", graph("Concat", *inputs, axis=1), [0, 0, 0, zeros])

    total: Any = parts.intercept(fitted)
    for neurons, readout in parts.members(fitted):
        hidden = _layer(graph, fitted.ensemble.network.activate, neurons, x, fitted.num_inputs)  # type: ignore[attr-defined]
        total = graph("Add", total, graph("MatMul", hidden, readout))
    total = graph("Add", graph("Mul", total, scale.spread), scale.centre)
    total = graph.clip(total, scale.low, scale.high)
    if fitted.linear:
        added = graph("Concat", *(_linear(graph, part, numbers) for part in fitted.linear), axis=1)
        total = graph("Max", graph("Add", total, added), scale.floor)
    return str(total)


def _encode_numbers(graph: _Graph, encoder: NumberEncoder, numbers: str) -> list[str]:
    missing = _is_nan(graph, numbers)
    values = graph.clip(graph("Where", missing, encoder.median, numbers), encoder.low, encoder.high)
    if (bent := encoder.knee > 0).any():  # arcsinh, which onnxruntime lacks in float64
        u = graph("Div", graph("Sub", values, encoder.median), np.where(bent, encoder.knee, np.inf))
        root = graph("Sqrt", graph("Add", graph("Mul", u, u), 1.0))
        size = graph("Log", graph("Add", graph("Abs", u), root))
        values = graph("Where", bent, graph("Mul", graph("Sign", u), size), values)
    divisor = np.where(encoder.spread > 0, encoder.spread, np.inf)
    inputs = [graph("Div", graph("Sub", values, encoder.centre), divisor)]
    if len(flagged := encoder.flagged):
        flags = as_flags(np.array([[True], [False]]), encoder.missing_share[flagged])
        inputs.append(graph("Where", graph.take(missing, flagged), *flags))
    return inputs


def _is_nan(graph: _Graph, values: str) -> str:
    return graph("IsNaN", graph("Cast", values, to=TensorProto.FLOAT))


def _linear(graph: _Graph, part: LinearPart, numbers: str) -> str:
    distances = graph("Sub", graph.take(numbers, part.slots), part.origins)
    if part.step:
        first = np.arange(len(part.slots)) == 0
        steps = graph("Round", graph("Div", distances, float(part.step)))
        distances = graph("Where", first, graph("Mul", steps, float(part.step)), distances)
    terms, weights = [distances], [part.slopes]
    if len(part.periods):
        angles = graph("Mul", graph.take(distances, [0]), 2 * np.pi / part.periods)
        terms += [graph.cos(angles), graph("Sin", angles)]
        weights += [part.cosines, part.sines]
    joined = graph("Concat", *terms, axis=1)
    known = graph("Where", _is_nan(graph, joined), 0.0, joined)
    return graph("MatMul", known, np.concatenate(weights)[:, None])


def _layer(graph: _Graph, activate: Callable[..., Any], neurons: Any, x: str, width: int) -> str:
    """The outputs of one member's neurons."""

    def affine(weights: Floats) -> str:
        return graph("Add", graph("MatMul", x, weights[:, :-1].T), weights[:, -1])

    def gaussian(centres: Floats, widths: Floats) -> str:
        centres, widths = np.asarray(centres, float), np.asarray(widths, float)
        lengths = graph("MatMul", graph("Mul", x, x), np.ones((width, 1)))
        near = affine(np.column_stack([2 * centres, -np.sum(centres**2, axis=1)]))
        return graph("Exp", graph("Div", graph("Sub", near, lengths), widths**2))

    match activate:
        case families.sigmoid:
            return graph("Mul", graph("Tanh", affine(neurons / 2)), 0.5)
        case families.relu:
            return graph("Max", affine(neurons), 0.0)
        case families.wave:
            return graph.cos(affine(neurons))
        case families.gaussian:
            return gaussian(*neurons)
        case families.linked:
            hidden = _layer(graph, neurons.activate, neurons.neurons, x, width)
            return graph("Concat", x, hidden, axis=1)
        case families.mixed:
            bumps = [gaussian(neurons.centres, neurons.widths)] if len(neurons.widths) else []
            return graph("Concat", x, graph("Tanh", affine(neurons.tanh)), *bumps, axis=1)
    if activate is not rule:
        raise ValueError(f"ONNX can hold only jelm's own neurons, and not {activate!r}")
    return _rules(graph, neurons, x)


def _rules(graph: _Graph, rules: Rules, x: str) -> str:
    product: Any = 0.5 ** np.count_nonzero(rules.slopes, axis=1)
    for inputs, thresholds, slopes in zip(*(part.T for part in rules), strict=True):
        half = graph("Mul", graph("Sub", graph.take(x, inputs), thresholds), slopes / 2)
        product = graph("Mul", product, graph("Add", graph("Tanh", half), 1.0))
    return str(product)


def _classify(graph: _Graph, fitted: Fitted, numbers: str, places: str) -> None:
    """Output each target's probabilities, and then each target's likeliest class."""
    if fitted.stand_ins is None:
        tables = _chances(graph, fitted, numbers, places)
    else:
        tables = _mean_chances(graph, fitted, fitted.stand_ins, numbers, places)
    targets = list(enumerate(zip(tables, fitted.labels, strict=True)))
    for target, (chances, labels) in targets:
        name = f"probabilities{parts.suffix(target)}"
        graph.output(name, chances, TensorProto.FLOAT, len(labels.classes))
    for target, (chances, labels) in targets:
        values = parts.class_values(labels.classes)
        classes = np.array(values, object if isinstance(values[0], str) else None)
        likeliest = graph("Gather", classes, graph("ArgMax", chances, axis=1))
        kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
        graph.output(f"prediction{parts.suffix(target)}", likeliest, kind, 1)
        listed = ", ".join(map(repr, labels.classes.tolist()))
        graph.outputs[target].doc_string = f"A column for each of the classes {listed}"


def _chances(graph: _Graph, fitted: Fitted, numbers: str, places: str) -> list[str]:
    outputs, tables = _outputs(graph, fitted, numbers, places), []
    for own, matrix, bias in parts.logits_of(fitted):
        logits = graph("MatMul", graph.take(outputs, np.r_[own]), matrix)
        tables.append(graph("Softmax", graph("Add", logits, bias), axis=1))
    return tables


def _mean_chances(
    graph: _Graph, fitted: Fitted, stand_ins: StandIns, numbers: str, places: str
) -> list[str]:
    """A row with an unknown value is tried with every set of stand-ins, and any other row once."""
    for_numbers, for_texts = _columns_replaced(fitted.encoder, stand_ins)
    gaps = numbers and graph("And", _is_nan(graph, numbers), for_numbers)
    new = places and graph("And", graph("Less", places, 0), for_texts)
    unknown = graph.double(graph("Concat", *filter(None, [gaps, new]), axis=1))
    unsure = graph("Greater", graph("ReduceSum", unknown, [1]), 0.0)
    tried = graph("Or", unsure, np.arange(len(stand_ins.numbers)) == 0)  # (rows, stand-ins)
    pairs = graph("Transpose", graph("NonZero", tried))
    row, stand_in = graph.take(pairs, 0), graph.take(pairs, 1)

    def replaced(mask: str, others: Values, given: str) -> str:
        choices = graph("Gather", others, stand_in), graph("Gather", given, row)
        return graph("Where", graph("Gather", mask, row), *choices)

    numbers = numbers and replaced(gaps, stand_ins.numbers, numbers)
    places = places and replaced(new, stand_ins.places, places)
    counts, means = graph("ReduceSum", graph.double(tried), [1]), []
    for chances, labels in zip(
        _chances(graph, fitted, numbers, places), fitted.labels, strict=True
    ):
        shape = graph("Concat", graph("Shape", tried), [len(labels.classes)], axis=0)
        each = graph("ScatterND", graph("Expand", 0.0, shape), pairs, chances)
        means.append(graph("Div", graph("ReduceSum", each, [1], keepdims=0), counts))
    return means


def _columns_replaced(encoder: Encoder, stand_ins: StandIns) -> tuple[Values, Values]:
    """Which numbers and which texts get stand-ins, as seen in a row of unknown values."""
    numbers, texts = len(encoder.schema.numeric), len(encoder.texts)
    unknown = Staged(np.full((1, numbers), np.nan), [np.full(1, -1)] * texts)
    tried = next(stand_ins.tried(encoder, unknown)[1])
    filled = np.asarray(np.isfinite(tried.numbers).any(axis=0))
    return filled, np.array([any(places >= 0) for places in tried.places])
