"""An estimator with one hidden layer as an ONNX graph, which takes and gives doubles."""

import itertools
import operator
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from jelm.core import neurons as families
from jelm.core.model import Model, Network
from jelm.export import parts
from jelm.spelling import INVISIBLE, listed
from jelm.tabular.cells import Floats, Schema
from jelm.tabular.encoder import Encoder
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import LinearPart
from jelm.tabular.numbers import NumberEncoder, as_flags
from jelm.tabular.rule_set import Conditions, RuleSet, Shape

_OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 2)]
_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer, less room for the nodes
_GAPS = ("", "nan", "None", "<NA>")  # a string tensor has no missing value
_RULES_AT_ONCE = 256  # which bounds the memory for a row
_MOST_PATTERN = 100_000  # characters in a regular expression


def to_onnx(fitted: Fitted, decision: parts.Decision | None = None) -> onnx.ModelProto:
    """The graph of `predict` or `predict_proba`."""
    schema = fitted.encoder.schema
    if isinstance(fitted.model, Model) and not isinstance(fitted.model.network, Network):
        raise ValueError("ONNX cannot hold a Pool ELM: fit with another --method, such as rule-elm")
    parts.check_distinct(schema.names, "an ONNX graph finds its inputs by name")
    if dates := [n for n, kind in zip(schema.names, schema.kinds, strict=True) if kind == "date"]:
        advice = "fit without them, or export a Rule ELM to SQL"
        raise ValueError(f"ONNX has no type for the dates in {listed(dates)}: {advice}")
    graph = _Graph([*schema.names, *filter(None, [schema.exposure])])
    table = _answers(fitted, _read(graph, fitted.encoder))
    if exposure := schema.exposure:
        given = graph.input(exposure, TensorProto.DOUBLE)
        table = (given > 0.0).choose(table * given, np.nan)
    if not fitted.labels:
        graph.output("prediction", table, TensorProto.DOUBLE, len(fitted.scale.centre))
    else:
        _classify(fitted, table, decision)
    return graph.finish("jelm")


def _operator(kind: str) -> Callable[["_Tensor", Any], "_Tensor"]:
    return lambda tensor, other: tensor.op(kind, other)


@dataclass(frozen=True)
class _Tensor:
    """A value in a graph. Computing with it adds nodes."""

    graph: "_Graph"
    name: str

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __matmul__ = _operator("Div"), _operator("MatMul")
    __lt__, __gt__, equals = _operator("Less"), _operator("Greater"), _operator("Equal")

    def op(self, kind: str, *others: Any, **attributes: Any) -> "_Tensor":
        return self.graph(kind, self, *others, **attributes)

    def choose(self, if_true: Any, if_false: Any) -> "_Tensor":
        return self.op("Where", if_true, if_false)

    def double(self) -> "_Tensor":
        return self.op("Cast", to=TensorProto.DOUBLE)

    def is_nan(self) -> "_Tensor":
        return self.op("Cast", to=TensorProto.FLOAT).op("IsNaN")

    def take(self, columns: Any) -> "_Tensor":
        return self.op("Gather", np.asarray(columns, np.int64), axis=1)

    def clip(self, low: Any, high: Any) -> "_Tensor":
        return self.op("Max", low).op("Min", high)

    def cos(self) -> "_Tensor":
        return (self + np.pi / 2).op("Sin")  # onnxruntime long had no Cos in float64

    def asinh(self) -> "_Tensor":
        """onnxruntime lacks it in float64."""
        return self.op("Sign") * (self.op("Abs") + (self * self + 1.0).op("Sqrt")).op("Log")


class _Graph:
    """A call adds a node and returns its result. An operand is a `_Tensor`, or numbers."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.names = (name for n in itertools.count() if (name := f"t{n}") not in columns)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def __call__(self, kind: str, *operands: Any, **attributes: Any) -> _Tensor:
        inputs = [x.name if isinstance(x, _Tensor) else self._constant(x) for x in operands]
        self.nodes.append(helper.make_node(kind, inputs, [name := next(self.names)], **attributes))
        return _Tensor(self, name)

    def input(self, name: str, kind: int) -> _Tensor:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", 1]))
        return _Tensor(self, name)

    def output(self, name: str, value: _Tensor, kind: int, width: int) -> None:
        while name in self.columns:
            name += "_"
        self.nodes.append(helper.make_node("Cast", [value.name], [name], to=kind))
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


def _side_by_side(*tables: _Tensor) -> _Tensor:
    return tables[0].op("Concat", *tables[1:], axis=1)


def _read(graph: _Graph, encoder: Encoder) -> _Tensor:
    """One matrix of the numbers and then the labels' places, with NaN for an unknown value."""
    schema = encoder.schema
    kinds = (TensorProto.STRING if kind == "text" else TensorProto.DOUBLE for kind in schema.kinds)
    cells = list(map(graph.input, schema.names, kinds))
    for place in schema.numeric:
        for code in schema.codes * (schema.kinds[place] == "number"):
            cells[place] = cells[place].equals(code).choose(np.nan, cells[place])
    for place, text in zip(schema.textual, encoder.texts, strict=True):
        known, other, gap = parts.label_places(text)
        if parts.are_numerals(known):
            known = {f"{label}.0": p for label, p in known.items() if "." not in label} | known
        known = dict.fromkeys(schema.gaps or _GAPS, gap) | known
        found = _look_up(cells[place], known, other, as_in_files=bool(schema.gaps))
        cells[place] = (found < 0.0).choose(np.nan, found)
    return _side_by_side(*(cells[place] for place in schema.numeric + schema.textual))


def _look_up(text: _Tensor, places: dict[str, int], other: int, as_in_files: bool) -> _Tensor:
    """Each text's place. ONNX cannot tidy a text, so a file's labels are matched by patterns.

    There is a pattern for each bit of the place, which lists the labels that have that bit set.
    """
    if not as_in_files:
        lookup = {"keys_strings": [*places], "values_int64s": [*places.values()]}
        return text.op("LabelEncoder", domain="ai.onnx.ml", default_int64=other, **lookup).double()
    unseen, edge = f"[{INVISIBLE}]*", f"[{parts.SPACES}{INVISIBLE}]*"

    def pattern(label: str) -> str:
        forms = ({c, unicodedata.normalize("NFD", c), c.replace(" ", "\xa0")} for c in label)
        return unseen.join(f"(?:{'|'.join(map(_escaped, sorted(each)))})" for each in forms)

    bits = []
    for bit in 2 ** np.arange((max(places.values()) + 2).bit_length()):
        patterns = [pattern(label) for label, place in places.items() if (place + 2) & bit]
        ends = np.cumsum([len(each) for each in patterns]) // _MOST_PATTERN
        for part in np.unique(ends):
            some = "|".join(itertools.compress(patterns, ends == part))
            matched = text.op("RegexFullMatch", pattern=f"{edge}(?:{some}){edge}")
            bits.append(matched.double() * float(bit))
    code = text.graph("Sum", *bits)
    return code.equals(0.0).choose(float(other), code - 2.0)


def _escaped(text: str) -> str:
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)


def _answers(fitted: Fitted, cells: _Tensor) -> _Tensor:
    """As `staged_answers`: a row with an unknown value is tried with every set of stand-ins."""
    if (stand_ins := fitted.stand_ins) is None or not stand_ins.averaged:
        return _plain_answers(fitted, cells)
    graph, unknown = cells.graph, cells.is_nan().op("And", stand_ins.columns)
    unsure = unknown.double().op("ReduceSum", [1]) > 0.0
    tried = unsure.op("Or", np.arange(len(stand_ins.values)) == 0)  # (rows, stand-ins)
    pairs = tried.op("NonZero").op("Transpose")
    row, values = pairs.take(0), graph("Gather", stand_ins.values, pairs.take(1))
    replaced = unknown.op("Gather", row).choose(values, cells.op("Gather", row))
    table = _plain_answers(fitted, replaced)
    width = sum(len(target.classes) for target in fitted.labels) or len(fitted.scale.centre)
    zeros = graph("Expand", 0.0, tried.op("Shape").op("Concat", [width], axis=0))
    logarithms = unknown.double() @ np.log(stand_ins.shares).T
    weights = tried.choose(logarithms, -1e30).op("Softmax", axis=1)
    return (weights.op("Unsqueeze", [1]) @ zeros.op("ScatterND", pairs, table)).op("Squeeze", [1])


def _plain_answers(fitted: Fitted, cells: _Tensor) -> _Tensor:
    """As `Fitted.outputs`, and then each target's probabilities."""
    scale, model, schema = fitted.scale, fitted.model, fitted.encoder.schema
    if isinstance(model, RuleSet):
        total = _rules(model, schema, cells)
    else:
        total = _networks(fitted, model, cells) * scale.spread + scale.centre
    total = total.clip(scale.low, scale.high)
    if fitted.linear:
        each = zip(*(_linear(part, schema, cells) for part in fitted.linear), strict=True)
        added, sizes = (cells.graph("Concat", *columns, axis=1) for columns in each)
        total = total * sizes + added
    total = total.op("Exp") if fitted.log_link else total.op("Max", scale.floor)
    if not fitted.labels:
        return total
    logits = (total.take(own) @ matrix + bias for own, matrix, bias in parts.logits_of(fitted))
    return _side_by_side(*(each.op("Softmax", axis=1) for each in logits))


def _by_label(places: _Tensor, table: Floats) -> _Tensor:
    """The row of `table` for each label. The last is for an unknown one."""
    rows = places.is_nan().choose(-1.0, places).op("Cast", to=TensorProto.INT64)
    return places.graph("Gather", table, rows)


def _rules(rules: RuleSet, schema: Schema, cells: _Tensor) -> _Tensor:
    """As `RuleSet.__call__`. A last reading, of zeros, fills the places that a rule leaves."""
    sources, readings = np.argsort(schema.numeric + schema.textual)[rules.sources], []
    for source, reading in zip(sources, rules.readings, strict=True):
        value = cells.take([source])
        if reading.scores is not None:
            value = _by_label(value, np.append(reading.scores, 0))
        else:
            value = value.clip(reading.low, reading.high)
        if reading.transform:
            value = ((value - reading.origin) / reading.unit).asinh()
        readings.append(value)
    blank = cells.take(np.append(sources, 0)).is_nan()
    zeros = blank.take([-1]).double() * 0.0
    x, total = _side_by_side(*readings, zeros), zeros + rules.intercept
    table = np.where(np.isnan(rules.table), [len(readings), Shape.CONSTANT, 1, 0, 1], rules.table)
    for start in range(0, len(table), _RULES_AT_ONCE):
        some, product = slice(start, start + _RULES_AT_ONCE), zeros + 1.0
        for own in map(Conditions.of, table[some].swapaxes(0, 1)):
            known = _conditions(own, x.take(own.reading))
            product *= blank.take(own.reading).choose(own.if_missing, known)
        total += product @ rules.weights[some]
    return total


def _conditions(own: Conditions, x: _Tensor) -> _Tensor:
    a, b, value = own.a, own.b, x.graph("Expand", own.a, x.op("Shape"))
    shapes: dict[Shape, Callable[[], _Tensor]] = {
        Shape.SIGMOID: lambda: (((x - a) * (b / 2)).op("Tanh") + 1.0) * 0.5,
        Shape.ABOVE: lambda: (x > a).double(),
        Shape.BELOW: lambda: (x < a).double(),
        Shape.BETWEEN: lambda: x.clip(a, b).equals(x).double(),
        Shape.STRETCH: lambda: x.clip(a, b) - a,
    }
    for shape in sorted(shapes.keys() & own.shape.tolist()):
        value = x.graph("Where", own.shape == shape, shapes[shape](), value)
    return value


def _networks(fitted: Fitted, model: Any, cells: _Tensor) -> _Tensor:
    """The ensemble's standardised outputs."""
    encoder, count = fitted.encoder, len(fitted.encoder.schema.numeric)
    inputs = _encode_numbers(encoder.numbers, cells.take(np.arange(count))) if count else []
    for place, text in enumerate(encoder.texts, count):
        if text.width:
            inputs.append(_by_label(cells.take(place), text.encode(np.r_[: len(text.levels), -1])))
    x = _side_by_side(*inputs).op("Pad", [0, 0, 0, fitted.num_inputs - len(encoder.sources)])
    network, weights = model.network, np.asarray(model.member_weights, float)
    total = x.graph("Identity", weights @ network.intercept)
    for member in np.flatnonzero(weights):
        neurons = jax.tree.map(operator.itemgetter(member), network.neurons)
        total += _layer(network.activate, neurons, x) @ (weights[member] * network.readout[member])
    return total


def _encode_numbers(encoder: NumberEncoder, numbers: _Tensor) -> list[_Tensor]:
    missing = numbers.is_nan()
    values = missing.choose(encoder.median, numbers).clip(encoder.low, encoder.high)
    if (bent := encoder.knee > 0).any():
        compressed = ((values - encoder.median) / (encoder.knee + ~bent)).asinh()
        values = values.graph("Where", bent, compressed, values)
    inputs = [(values - encoder.centre) / encoder.divisor]
    if len(flagged := encoder.flagged):
        flags = as_flags(np.array([[True], [False]]), encoder.missing_share[flagged])
        inputs.append(missing.take(flagged).choose(*flags))
    return inputs


def _linear(part: LinearPart, schema: Schema, cells: _Tensor) -> tuple[_Tensor, Any]:
    """What is added to one output, and its size."""
    distances = cells.take(part.slots) - part.origins
    if step := float(part.step):
        first, rounded = np.arange(len(part.slots)) == 0, (distances / step).op("Round") * step
        distances = cells.graph("Where", first, rounded, distances)
    if len(part.periods):
        angles = distances.take([0]) * (2 * np.pi / part.periods)
        distances = _side_by_side(distances, angles.cos(), angles.op("Sin"))
    terms = distances.is_nan().choose(0.0, distances)
    shared = terms @ np.r_[part.slopes, part.cosines, part.sines][:, None]
    if part.series is None:
        return shared, np.ones((1, 1))
    own = _by_label(cells.take(len(schema.numeric) + part.series.slot), part.series.table)
    level, slope, factor, growth, size = (own.take([place]) for place in range(5))
    time = terms.take([0])
    return level + slope * time + (factor + growth * time) * shared, size


def _layer(activate: Callable[..., Any], neurons: Any, x: _Tensor) -> _Tensor:
    """The outputs of one member's neurons."""

    def affine(weights: Floats) -> _Tensor:
        return x @ weights[:, :-1].T + weights[:, -1]

    def gaussian(centres: Floats, widths: Floats) -> _Tensor:
        centres, widths = np.asarray(centres, float), np.asarray(widths, float)
        near = affine(np.column_stack([2 * centres, -np.sum(centres**2, axis=1)]))
        return ((near - (x * x) @ np.ones((centres.shape[1], 1))) / widths**2).op("Exp")

    match activate:
        case families.sigmoid:
            return affine(neurons / 2).op("Tanh") * 0.5
        case families.relu:
            return affine(neurons).op("Max", 0.0)
        case families.wave:
            return affine(neurons).cos()
        case families.gaussian:
            return gaussian(*neurons)
        case families.linked:
            return _side_by_side(x, _layer(neurons.activate, neurons.neurons, x))
        case families.mixed:
            bumps = [gaussian(neurons.centres, neurons.widths)] if len(neurons.widths) else []
            return _side_by_side(x, affine(neurons.tanh).op("Tanh"), *bumps)
    raise ValueError(f"ONNX can hold only jelm's own neurons, and not {activate!r}")


def _classify(fitted: Fitted, table: _Tensor, decision: parts.Decision | None) -> None:
    """Output each target's probabilities, and then each target's class."""
    graph, start, tables = table.graph, 0, []
    for target, labels in enumerate(fitted.labels):
        tables.append(table.take(start + np.arange(count := len(labels.classes))))
        graph.output(f"probabilities{parts.suffix(target)}", tables[-1], TensorProto.DOUBLE, count)
        names, start = ", ".join(map(repr, labels.classes.tolist())), start + count
        graph.outputs[target].doc_string = f"A column for each of the classes {names}"
    for target, (chances, labels) in enumerate(zip(tables, fitted.labels, strict=True)):
        values, chosen = parts.class_values(labels.classes), chances.op("ArgMax", axis=1)
        if decision:
            place = labels.classes.tolist().index(decision.label)
            reached = chances.take([place]).op("GreaterOrEqual", decision.probability)
            chosen = reached.choose(place, 1 - place)
        classes = np.array(values, object if isinstance(values[0], str) else None)
        kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
        graph.output(f"prediction{parts.suffix(target)}", graph("Gather", classes, chosen), kind, 1)
