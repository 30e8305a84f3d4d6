"""An estimator with one hidden layer as an ONNX graph, which takes and gives doubles."""

import itertools
import operator
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from jelm.core import neurons as families
from jelm.core.model import Model, Network
from jelm.export import parts
from jelm.spelling import INVISIBLE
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
        raise ValueError(
            f"ONNX has no type for the dates in {', '.join(map(repr, dates))}: "
            "fit without them, or export a Rule ELM to SQL"
        )
    graph = _Graph([*schema.names, *filter(None, [schema.exposure])])
    table = _answers(graph, fitted, _read(graph, fitted.encoder))
    if exposure := schema.exposure:
        graph.input(exposure, TensorProto.DOUBLE)
        amounts = graph("Mul", table, exposure)
        table = graph("Where", graph("Greater", exposure, 0.0), amounts, np.nan)
    if not fitted.labels:
        graph.output("prediction", table, TensorProto.DOUBLE, len(fitted.scale.centre))
    else:
        _classify(graph, fitted, table, decision)
    return graph.finish("jelm")


class _Graph:
    """A call adds a node and returns its result's name. An operand is a name, or numbers."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.names = (name for n in itertools.count() if (name := f"t{n}") not in columns)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def __call__(self, kind: str, *operands: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(kind, inputs, [next(self.names)], **attributes))
        return str(self.nodes[-1].output[0])

    def double(self, value: str) -> str:
        return self("Cast", value, to=TensorProto.DOUBLE)

    def take(self, matrix: str, columns: Any) -> str:
        return self("Gather", matrix, np.asarray(columns, np.int64), axis=1)

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)

    def cos(self, angle: str) -> str:
        return self("Sin", self("Add", angle, np.pi / 2))  # onnxruntime long had no Cos in float64

    def asinh(self, value: str, origin: Any, unit: Any) -> str:
        """Of (value − origin) / unit. onnxruntime lacks it in float64."""
        u = self("Div", self("Sub", value, origin), unit)
        root = self("Sqrt", self("Add", self("Mul", u, u), 1.0))
        return self("Mul", self("Sign", u), self("Log", self("Add", self("Abs", u), root)))

    def input(self, name: str, kind: int) -> None:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", 1]))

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


def _read(graph: _Graph, encoder: Encoder) -> str:
    """One matrix of the numbers and then the labels' places, with NaN for an unknown value."""
    schema, columns = encoder.schema, []
    for name, kind in zip(schema.names, schema.kinds, strict=True):
        graph.input(name, TensorProto.STRING if kind == "text" else TensorProto.DOUBLE)
    for place in schema.numeric:
        cell = schema.names[place]
        for code in schema.codes * (schema.kinds[place] == "number"):
            cell = graph("Where", graph("Equal", cell, code), np.nan, cell)
        columns.append(cell)
    for place, text in zip(schema.textual, encoder.texts, strict=True):
        known, other, gap = parts.label_places(text)
        if parts.are_numerals(known):
            known = {f"{label}.0": p for label, p in known.items() if "." not in label} | known
        known = dict.fromkeys(schema.gaps or _GAPS, gap) | known
        found = _look_up(graph, schema.names[place], known, other, as_in_files=bool(schema.gaps))
        columns.append(graph("Where", graph("Less", found, 0.0), np.nan, found))
    return graph("Concat", *columns, axis=1)


def _look_up(
    graph: _Graph, name: str, places: dict[str, int], other: int, as_in_files: bool
) -> str:
    """Each text's place. ONNX cannot tidy a text, so a file's labels are matched by patterns.

    There is a pattern for each bit of the place, which lists the labels that have that bit set.
    """
    if not as_in_files:
        lookup = {"keys_strings": [*places], "values_int64s": [*places.values()]}
        found = graph("LabelEncoder", name, domain="ai.onnx.ml", default_int64=other, **lookup)
        return graph.double(found)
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
            matched = graph("RegexFullMatch", name, pattern=f"{edge}(?:{some}){edge}")
            bits.append(graph("Mul", graph.double(matched), float(bit)))
    code = graph("Sum", *bits)
    return graph("Where", graph("Equal", code, 0.0), float(other), graph("Sub", code, 2.0))


def _escaped(text: str) -> str:
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)


def _answers(graph: _Graph, fitted: Fitted, cells: str) -> str:
    """As `staged_answers`: a row with an unknown value is tried with every set of stand-ins."""
    if (stand_ins := fitted.stand_ins) is None or not stand_ins.averaged:
        return _plain_answers(graph, fitted, cells)
    unknown = graph("And", _is_nan(graph, cells), stand_ins.columns)
    unsure = graph("Greater", graph("ReduceSum", graph.double(unknown), [1]), 0.0)
    tried = graph("Or", unsure, np.arange(len(stand_ins.values)) == 0)  # (rows, stand-ins)
    pairs = graph("Transpose", graph("NonZero", tried))
    row, stand_in = graph.take(pairs, 0), graph.take(pairs, 1)
    choices = graph("Gather", stand_ins.values, stand_in), graph("Gather", cells, row)
    table = _plain_answers(graph, fitted, graph("Where", graph("Gather", unknown, row), *choices))
    width = sum(len(target.classes) for target in fitted.labels) or len(fitted.scale.centre)
    shape = graph("Concat", graph("Shape", tried), [width], axis=0)
    each = graph("ScatterND", graph("Expand", 0.0, shape), pairs, table)
    logarithms = graph("MatMul", graph.double(unknown), np.log(stand_ins.shares).T)
    weights = graph("Softmax", graph("Where", tried, logarithms, -1e30), axis=1)
    return graph("Squeeze", graph("MatMul", graph("Unsqueeze", weights, [1]), each), [1])


def _plain_answers(graph: _Graph, fitted: Fitted, cells: str) -> str:
    """As `Fitted.outputs`, and then each target's probabilities."""
    scale, model = fitted.scale, fitted.model
    if isinstance(model, RuleSet):
        total = _rules(graph, model, fitted.encoder.schema, cells)
    else:
        total = graph("Mul", _networks(graph, fitted, model, cells), scale.spread)
        total = graph("Add", total, scale.centre)
    total, count = graph.clip(total, scale.low, scale.high), len(fitted.encoder.schema.numeric)
    if fitted.linear:
        each = zip(*(_linear(graph, part, cells, count) for part in fitted.linear), strict=True)
        added, sizes = (graph("Concat", *columns, axis=1) for columns in each)
        total = graph("Add", graph("Mul", total, sizes), added)
    total, tables = graph("Exp", total) if fitted.log_link else graph("Max", total, scale.floor), []
    for own, matrix, bias in parts.logits_of(fitted) if fitted.labels else ():
        logits = graph("Add", graph("MatMul", graph.take(total, own), matrix), bias)
        tables.append(graph("Softmax", logits, axis=1))
    return graph("Concat", *tables, axis=1) if tables else total


def _by_label(graph: _Graph, cells: str, place: Any, table: Floats) -> str:
    """The row of `table` for each label in a column of `cells`. The last is for an unknown one."""
    places = graph("Where", _is_nan(graph, own := graph.take(cells, place)), -1.0, own)
    return graph("Gather", table, graph("Cast", places, to=TensorProto.INT64))


def _rules(graph: _Graph, rules: RuleSet, schema: Schema, cells: str) -> str:
    """As `RuleSet.__call__`."""
    order = np.argsort(schema.numeric + schema.textual)
    blank = _is_nan(graph, graph.take(cells, np.append(order[rules.sources], 0)))
    readings = [graph("Where", _is_nan(graph, first := graph.take(cells, [0])), 0.0, first)]
    for reading in rules.readings:
        place = [order[reading.column]]
        if reading.scores is not None:
            value = _by_label(graph, cells, place, np.append(reading.scores, 0))
        else:
            value = graph.clip(graph.take(cells, place), reading.low, reading.high)
        value = graph.asinh(value, reading.origin, reading.unit) if reading.transform else value
        readings.insert(-1, value)
    x = graph("Concat", *readings, axis=1)
    total = graph("Add", graph("Mul", graph.double(graph.take(blank, [-1])), 0.0), rules.intercept)
    unused = np.array([len(rules.readings), Shape.CONSTANT, 1, 0, 1])
    for start in range(0, len(rules.rules), _RULES_AT_ONCE):
        some, product = slice(start, start + _RULES_AT_ONCE), cast(Any, 1.0)
        table = np.where(np.isnan(rules.table[some]), unused, rules.table[some])
        for own in map(Conditions.of, table.swapaxes(0, 1)):
            known = _conditions(graph, own, graph.take(x, own.reading))
            value = graph("Where", graph.take(blank, own.reading), own.if_missing, known)
            product = graph("Mul", product, value)
        total = graph("Add", total, graph("MatMul", product, rules.weights[some]))
    return total


def _conditions(graph: _Graph, own: Conditions, x: str) -> str:
    a, b, value = own.a, own.b, graph("Expand", own.a, graph("Shape", x))
    shapes: dict[Shape, Callable[[], str]] = {
        Shape.SIGMOID: lambda: graph(
            "Mul", graph("Add", graph("Tanh", graph("Mul", graph("Sub", x, a), b / 2)), 1.0), 0.5
        ),
        Shape.ABOVE: lambda: graph.double(graph("Greater", x, a)),
        Shape.BELOW: lambda: graph.double(graph("Less", x, a)),
        Shape.BETWEEN: lambda: graph.double(graph("Equal", graph.clip(x, a, b), x)),
        Shape.STRETCH: lambda: graph("Sub", graph.clip(x, a, b), a),
    }
    for shape in sorted(shapes.keys() & own.shape.tolist()):
        value = graph("Where", own.shape == shape, shapes[shape](), value)
    return value


def _networks(graph: _Graph, fitted: Fitted, model: Any, cells: str) -> str:
    """The ensemble's standardised outputs."""
    encoder, count = fitted.encoder, len(fitted.encoder.schema.numeric)
    inputs = []
    if count:
        inputs += _encode_numbers(graph, encoder.numbers, graph.take(cells, np.arange(count)))
    for place, text in enumerate(encoder.texts, count):
        if text.width:
            table = text.encode(np.r_[: len(text.levels), -1])
            inputs.append(_by_label(graph, cells, place, table))
    zeros = fitted.num_inputs - len(encoder.sources)
    x = graph("Pad", graph("Concat", *inputs, axis=1), [0, 0, 0, zeros])
    network, weights = model.network, np.asarray(model.member_weights, float)
    total: Any = weights @ network.intercept
    for member in np.flatnonzero(weights):
        neurons = jax.tree.map(operator.itemgetter(member), network.neurons)
        hidden = _layer(graph, network.activate, neurons, x, fitted.num_inputs)
        readout = weights[member] * network.readout[member]
        total = graph("Add", total, graph("MatMul", hidden, readout))
    return str(total)


def _encode_numbers(graph: _Graph, encoder: NumberEncoder, numbers: str) -> list[str]:
    missing = _is_nan(graph, numbers)
    values = graph.clip(graph("Where", missing, encoder.median, numbers), encoder.low, encoder.high)
    if (bent := encoder.knee > 0).any():
        compressed = graph.asinh(values, encoder.median, encoder.knee + ~bent)
        values = graph("Where", bent, compressed, values)
    inputs = [graph("Div", graph("Sub", values, encoder.centre), encoder.divisor)]
    if len(flagged := encoder.flagged):
        flags = as_flags(np.array([[True], [False]]), encoder.missing_share[flagged])
        inputs.append(graph("Where", graph.take(missing, flagged), *flags))
    return inputs


def _is_nan(graph: _Graph, values: str) -> str:
    return graph("IsNaN", graph("Cast", values, to=TensorProto.FLOAT))


def _linear(graph: _Graph, part: LinearPart, cells: str, numbers: int) -> tuple[str, Any]:
    """What is added to one output, and its size. The first `numbers` of the cells are numbers."""
    distances = graph("Sub", graph.take(cells, part.slots), part.origins)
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
    shared = graph("MatMul", known, np.concatenate(weights)[:, None])
    if part.series is None:
        return shared, np.ones((1, 1))
    own = _by_label(graph, cells, numbers + part.series.slot, part.series.table)
    level, slope, factor, growth, size = (graph.take(own, [place]) for place in range(5))
    trend, grown = (graph("Mul", each, graph.take(known, [0])) for each in (slope, growth))
    return graph("Sum", level, trend, graph("Mul", graph("Add", factor, grown), shared)), size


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
    raise ValueError(f"ONNX can hold only jelm's own neurons, and not {activate!r}")


def _classify(graph: _Graph, fitted: Fitted, table: str, decision: parts.Decision | None) -> None:
    """Output each target's probabilities, and then each target's class."""
    start, tables = 0, []
    for target, labels in enumerate(fitted.labels):
        tables.append(graph.take(table, start + np.arange(count := len(labels.classes))))
        graph.output(f"probabilities{parts.suffix(target)}", tables[-1], TensorProto.DOUBLE, count)
        listed, start = ", ".join(map(repr, labels.classes.tolist())), start + count
        graph.outputs[target].doc_string = f"A column for each of the classes {listed}"
    for target, (chances, labels) in enumerate(zip(tables, fitted.labels, strict=True)):
        values, chosen = parts.class_values(labels.classes), graph("ArgMax", chances, axis=1)
        if decision:
            place = labels.classes.tolist().index(decision.label)
            reached = graph("GreaterOrEqual", graph.take(chances, [place]), decision.probability)
            chosen = graph("Where", reached, place, 1 - place)
        classes = np.array(values, object if isinstance(values[0], str) else None)
        kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
        graph.output(f"prediction{parts.suffix(target)}", graph("Gather", classes, chosen), kind, 1)
