"""From checked examples to the `Problem` that a method solves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np
import pandas as pd

from jelm.core.equations import EVEN, dominance_bound, effective_rows, tempered
from jelm.core.grow import Growth
from jelm.core.loss import logistic
from jelm.core.model import Weighting, equal_weights
from jelm.core.settings import number, switch, with_changes
from jelm.core.types import Method, Problem
from jelm.runtime import devices
from jelm.runtime.cache import keep_own_programs
from jelm.runtime.compiler import aligned_zeros, padded, padded_length, padded_width
from jelm.spelling import warn
from jelm.tabular.cells import Cells, Floats, Ints, Outcomes, Rng, Rows, Schema, Text, are_dates
from jelm.tabular.encoder import Encoder, Staged, StandIns, chunks
from jelm.tabular.fitted import Fitted
from jelm.tabular.targets import Labels, OutputScale
from jelm.tabular.text import FEW_LEVELS, TextEncoder, without_rare
from jelm.training.examples import Examples
from jelm.training.linear import Form, LinearFit, find_time, fit_linear
from jelm.training.odd_rows import design_effect, merge_copies, tame_targets, without_mistyped

_LONG_TABLE = 2**16  # rows, from which more columns cost more than compiling does
_ALWAYS_KEPT = 2**18  # rows
_MANY_HEAVY = 100  # rows of the greatest weight: far more than `tempered` acts on
# Inputs, so that a fold that lacks a label keeps its shape. Spare ones cost rules next to nothing.
_LEAST_WITH_TEXT, _LEAST_FOR_RULES = 24, 64


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What to fit. The fields that an estimator has as settings have the same names there."""

    method: Method
    classify: bool
    random_state: Any = 0
    n_jobs: int | None = None
    num_members: int = 1
    weighting: Weighting = equal_weights
    penalty: float | None = 1.0  # of a Rule ELM; None lets the rows left out choose it
    min_frequency: float = 5
    class_weight: Any = None
    time: str | int | None = None
    direct_links: bool = False
    monotonic_cst: Any = None
    forgetting: float | None = None  # if given, the model keeps sums that can take more batches
    pads_columns: bool = True

    @property
    def forgets(self) -> bool:
        return self.forgetting is not None and self.forgetting < 1


class EncodedTable(NamedTuple):
    """Training rows as a method takes them."""

    problem: Problem
    mean_weight: float  # by which the problem's weights were divided
    weight_exponent: int  # as in `Examples`
    linear: LinearFit | None = None  # which was taken from the problem's target
    mean_target: Any = None  # of each output, in its own units


def encode(
    spec: Spec, examples: Examples, labels: tuple[Labels, ...], rng: Rng
) -> tuple[EncodedTable, Fitted, Method]:
    """The table, a model that has no networks yet, and the method with its constraints."""
    links = switch("direct_links", spec.direct_links)
    method = _suited(spec.method, labels, links, spec.time is not None)
    examples = examples.with_class_weight(spec.class_weight, labels)
    examples.require_two()
    rows, _, weight, groups, exponent = examples
    width = sum(target.width for target in labels) or len(examples.targets)
    require_room(spec, len(rows), rows.shape[1], width)  # before encoding, if it is hopeless

    outputs = examples.outputs(labels)
    schema, time = find_time(Schema.infer(rows), rows, spec.time)
    cells, signs = schema.read(rows), _column_signs(spec.monotonic_cst, schema, labels)
    for place, text in zip(schema.textual, cells.texts, strict=True):
        _warn_if_misread(pd.DataFrame(rows, copy=False).iloc[:, place], schema.names[place], text)
    if groups is None and not spec.forgets:  # or else a row's place matters
        cells, outputs, weight = merge_copies(cells, outputs, weight, bool(labels), time)
    if method.link == "log":  # a huge rate over a tiny exposure is an ordinary count
        tame_targets(amounts := outputs * (exposure := weight[:, None] / weight.mean()), cells)
        outputs = amounts / exposure
    elif not labels:
        tame_targets(outputs, cells)
    mean_target, even = weight @ outputs / weight.sum(), _tempered(weight, EVEN)
    weight = _tempered(weight, dominance_bound(method, float_type()))
    loss, power = method.loss, None
    if loss is not None and loss.link == "log":
        power = float(loss.settings) if loss.units == "standard" else 2.0
    cells = without_mistyped(schema, cells, outputs, form := Form(time, links, power))
    least = float(number("min_frequency", spec.min_frequency, strict=True))
    least = math.ceil(least * len(weight) if least < 1 else least)  # a share, as in scikit-learn
    cells = cells._replace(texts=[without_rare(text, least) for text in cells.texts])

    linear = fit_linear(schema, cells, Outcomes(outputs, weight), form, rng)
    if power is None:
        scale = linear.scale(outputs, weight, is_regression=not labels)
        target = scale.standardise((outputs - linear.values) / linear.sizes)
    else:  # under a Tweedie loss, an offset is the same as another target with other weights
        outputs = outputs / np.exp(linear.values)
        weight = weight * np.exp((2 - power) * linear.values.mean(axis=1))
        scale = OutputScale.of_logarithms(outputs, weight)
        target = OutputScale.fit(outputs, weight).standardise(outputs)
    wishes = not (method.handles_skew or method.has_thresholds), method.has_thresholds
    encoder, staged = Encoder.fit(schema, cells, Outcomes(target, even, groups), rng, *wishes)
    encoder, staged = _in_order(linear.with_cycles(encoder), staged, rows, cells, signs)
    stand_ins = StandIns.of(encoder, staged, Outcomes(target, even), rng)
    linear = linear.placed(cells, encoder, staged)
    if power is not None:
        target = outputs / np.exp(scale.centre)
    elif loss is not None and loss.of_classes:
        scale, target = OutputScale.of_log_odds(width, loss.link == "softmax"), outputs

    if isinstance(method, Growth) and method.has_thresholds:
        # Each network grows on a sample, so more rows than all of them use would only take memory.
        most = max(spec.num_members * method.max_rows * 4 // 3, _ALWAYS_KEPT)
        if len(weight) > most and groups is None:
            kept = np.sort(rng.choice(len(weight), most, replace=False))
            staged, target, weight = staged.take(kept), target[kept], weight[kept]
            linear = linear._replace(values=linear.values[kept], sizes=linear.sizes[kept])

    inputs = len(encoder.sources)
    if spec.pads_columns and len(weight) <= _LONG_TABLE:  # so that similar tables compile once
        fewest = _LEAST_FOR_RULES if method.has_thresholds else _LEAST_WITH_TEXT
        inputs = max(padded_width(inputs), fewest * bool(encoder.texts))
    require_room(spec, len(weight), inputs, width)
    padded_to = inputs if spec.pads_columns else None
    problem = build_problem(encoder, staged, padded_to, Outcomes(target, weight, groups))
    if loss is not None and not labels:
        units = np.array([scale.centre, scale.spread], float_type())
        problem = problem._replace(target_units=jax.device_put(units))
    if any(signs[part.columns(schema)].any() for part in linear.parts):
        column = "a column that time or direct_links gives a slope, or that names the series"
        raise ValueError(f"monotonic_cst cannot constrain {column}")
    if signs.any():
        constraints = _input_signs(encoder, signs, problem.x.shape[1])
        method = with_changes(method, {"monotonic_cst": constraints})
    unsolved, flat_target = cast(Any, None), examples.y.ndim == 1 or len(labels) == 1
    fitted = Fitted(encoder, unsolved, unsolved, scale, flat_target, labels, stand_ins=stand_ins)
    fitted = replace(fitted, linear=linear.parts, log_link=method.link == "log")
    return EncodedTable(problem, weight.mean(), exponent, linear, mean_target), fitted, method


def _suited(method: Method, labels: tuple[Labels, ...], links: bool, timed: bool) -> Method:
    """The method, if its loss suits the task. A softmax of two classes is the logistic loss."""
    if (loss := method.loss) is None:
        return method
    if loss.of_classes and (links or not labels):
        raise ValueError("a logistic readout is for a classifier, and takes no direct_links")
    if labels and not loss.of_classes:
        raise ValueError(f"the loss {loss!r} is for a regressor")
    if loss.units == "raw" and (links or timed):
        raise ValueError("a loss of your own cannot be used with time or direct_links")
    if loss.link == "softmax" and (len(labels) > 1 or labels[0].width == 1):
        return with_changes(method, {"loss": logistic()})
    return method


def require_room(spec: Spec, rows: int, inputs: int, outputs: int) -> None:
    """Refuse work that this process cannot do, before it starts."""
    length, size = padded_length(rows), float_type().itemsize
    table = 8 * length * (inputs + 3 * outputs + 8)  # in float64, with a column's scratch
    problem = size * length * (inputs + outputs * (1 + 3 * spec.num_members))
    member = spec.method.working_bytes(length, inputs, outputs) * size // 4
    work = f"fitting {rows:,} rows of {inputs:,} inputs and {outputs:,} outputs"
    devices.require_memory(table + problem + member, work)
    devices.workers_for(spec.n_jobs)
    devices.refuse_after_fork()
    keep_own_programs()


def _warn_if_misread(column: pd.Series, name: str, text: Text) -> None:
    """A stray word must not turn numbers or dates into categories unnoticed."""
    if len(text.levels) <= FEW_LEVELS or isinstance(column.dtype, pd.CategoricalDtype):
        return
    numeric = pd.to_numeric(pd.Series(text.levels, dtype=object), errors="coerce").notna()
    guesses = ("numeric", "numeric", numeric), ("like dates", "datetime", are_dates(text.levels))
    for looks, converter, read in guesses:
        if read.mean() > 0.9:
            example = "" if read.all() else f", such as {text.levels[int(read.argmin())]!r:.60}"
            warn(
                f"column {name!r} looks {looks} but holds text{example}, so it is taken as "
                f"categories. Convert it with pandas.to_{converter}, or with astype('category') "
                "if that is meant."
            )


def float_type() -> np.dtype[np.floating]:
    """float32, unless the caller has turned on JAX's 64-bit mode."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def build_problem(encoder: Encoder, staged: Staged, width: int | None, y: Outcomes) -> Problem:
    """Put rows on the device, padded with rows of weight 0 and, if given, to `width` inputs."""
    (target, weight, groups), count = y, len(y.weight)
    inputs, dtype = len(encoder.sources), float_type()
    x = aligned_zeros((padded_length(count), width or inputs), dtype)
    for rows in chunks(count, inputs):
        x[rows, :inputs] = encoder.encode(staged, rows)
    alike = design_effect(groups, weight / weight.max(), x[:count], target)
    parts = _row_weights(padded(weight / weight.max(), (len(x),), np.float64), alike)
    parts |= {"x": x, "y": padded(target, (len(x), target.shape[1]), dtype)}
    parts["groups"] = None if groups is None else padded(groups, (len(x),), np.int32)
    parts["num_inputs"] = None if width is None else np.int32(inputs)
    return Problem(**jax.device_put(parts | {"design_effect": np.asarray(alike, dtype)}))


def without_rows(problem: Problem, rows: Ints) -> Problem:
    weight = np.array(problem.weight, np.float64)
    weight[rows] = 0
    return replace(problem, **jax.device_put(_row_weights(weight, float(problem.design_effect))))


def _row_weights(weight: Floats, alike: float) -> dict[str, Any]:
    weight.clip(1e-20, out=weight, where=weight > 0)  # or it could round to nothing
    count, effective = np.count_nonzero(weight), effective_rows(_tempered(weight, EVEN))
    weight = weight / weight.sum() * count
    parts = {"weight": weight, "num_rows": count, "effective_rows": max(effective / alike, 2)}
    return {name: np.asarray(part, float_type()) for name, part in parts.items()}


def _tempered(weight: Floats, most: float) -> Floats:
    """With the bound that `jelm.fit` puts on a few rows that outweigh all the others."""
    if weight.sum() > _MANY_HEAVY * weight.max():  # which spares a long table several copies
        return weight
    bounded = np.asarray(tempered(share := weight / weight.max(), most))
    return weight if np.array_equal(bounded, share) else bounded * weight.max()


def _column_signs(given: Any, schema: Schema, labels: tuple[Labels, ...]) -> Ints:
    """For each column of X: 1 if the prediction may only rise with it, −1 if only fall, or 0."""
    count = len(schema.kinds)
    if given is None:
        return np.zeros(count, int)
    if isinstance(given, Mapping):
        if unknown := [name for name in given if str(name) not in schema.names]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, which is not a column of X")
        by_name = {str(name): sign for name, sign in given.items()}
        given = [by_name.get(name, 0) for name in schema.names]
    if np.shape(given) != (count,):
        raise ValueError(f"monotonic_cst must be a dict, or a value for each of {count} columns")
    if odd := [sign for sign in given if sign not in (-1, 0, 1)]:
        raise ValueError(f"each value of monotonic_cst must be -1, 0 or 1, not {odd[0]!r}")
    if any(given) and any(target.width > 1 for target in labels):
        raise ValueError("monotonic_cst needs two classes: with more, no direction is meant")
    return np.array(given, int)


def _in_order(
    encoder: Encoder, staged: Staged, rows: Rows, cells: Cells, signs: Ints
) -> tuple[Encoder, Staged]:
    """Encode each constrained column as one input that rises with it, and a flag for its gaps."""
    schema, texts, places = encoder.schema, list(encoder.texts), list(staged.places)
    crossed = list(staged.crossed or ())
    for slot, place in enumerate(schema.textual):
        if signs[place]:
            dtype = pd.DataFrame(rows, copy=False).dtypes.iloc[place]
            if not getattr(dtype, "ordered", False):
                raise ValueError(
                    f"column {schema.names[place]!r} holds labels with no order, so it cannot be "
                    "constrained. Order them with pandas.Categorical(..., ordered=True)."
                )
            texts[slot] = TextEncoder.ranked(cells.texts[slot], pd.Series(dtype.categories))
            places[slot] = texts[slot].look_up(cells.texts[slot])
            crossed[slot] = texts[slot].means[places[slot]]
    cycles = (replace(c, cycles=()) if signs[schema.numeric[c.slot]] else c for c in encoder.cycles)
    encoder = replace(encoder, cycles=tuple(cycles), texts=tuple(texts))
    return encoder, Staged(staged.numbers, places, crossed)


def _input_signs(encoder: Encoder, signs: Ints, width: int) -> Ints:
    """The constraint on each of a network's `width` inputs. Flags have none."""
    numbers, sources = len(encoder.schema.numeric), encoder.sources
    rises = np.arange(len(sources)) < numbers
    ends = len(sources) - np.cumsum([0, *(text.width for text in encoder.texts[:0:-1])])
    rises[ends[: len(encoder.texts)] - 1] = True  # a text's rank is its last input
    return np.pad(np.where(rises, signs[sources], 0), (0, width - len(sources)))
