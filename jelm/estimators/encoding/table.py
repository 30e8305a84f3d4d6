"""From checked examples to the `Problem` that a method solves."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jelm.core.types import Problem
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration.dependence import design_effect
from jelm.estimators.calibration.unknowns import StandIns
from jelm.estimators.encoding.encoder import Encoder, Staged, chunks
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.linear.fitting import LinearFit
from jelm.runtime.padding import aligned_zeros, padded, padded_length, padded_width

_LONG_TABLE = 2**16  # rows, from which more columns cost more than compiling does
_LEAST_WITH_TEXT = 24  # inputs, so that a fold that lacks a level keeps its shape


class EncodedTable(NamedTuple):
    """Training rows as a method takes them, and how they were encoded."""

    problem: Problem
    mean_weight: float  # by which the problem's weights were divided
    encoder: Encoder
    scale: OutputScale
    stand_ins: StandIns | None
    weight_exponent: int  # as in `Examples`
    linear: LinearFit | None = None  # which was taken from the problem's target


def float_type() -> np.dtype[np.floating]:
    """float32, unless the caller has turned on JAX's 64-bit mode."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def padded_inputs(encoder: Encoder, rows: int) -> int:
    """The number of inputs, with the columns of zeros that let similar tables compile once."""
    inputs = len(encoder.sources)
    least = _LEAST_WITH_TEXT * bool(encoder.texts)
    return inputs if rows > _LONG_TABLE else max(padded_width(inputs), least)


def build_problem(
    encoder: Encoder,
    staged: Staged,
    width: int | None,
    target: Floats,
    weight: Floats,
    groups: Ints | None = None,
) -> Problem:
    """Put rows on the device, padded with rows of weight 0 and, if given, to `width` inputs."""
    count, inputs, dtype = len(weight), len(encoder.sources), float_type()
    x = aligned_zeros((padded_length(count), width or inputs), dtype)
    for rows in chunks(count, inputs):
        x[rows, :inputs] = encoder.encode(staged, rows)
    alike = design_effect(groups, weight / weight.max(), x[:count], target)
    parts = _row_weights(padded(weight / weight.max(), (len(x),), np.float64), alike) | {
        "x": x,
        "y": padded(target, (len(x), target.shape[1]), dtype),
        "design_effect": np.asarray(alike, dtype),
        "groups": None if groups is None else padded(groups, (len(x),), np.int32),
        "num_inputs": None if width is None else np.int32(inputs),
    }
    return Problem(**jax.device_put(parts))


def without_rows(problem: Problem, rows: Ints) -> Problem:
    weight = np.array(problem.weight, np.float64)
    weight[rows] = 0
    return replace(problem, **jax.device_put(_row_weights(weight, float(problem.design_effect))))


def _row_weights(weight: Floats, alike: float) -> dict[str, Any]:
    weight = np.where(weight > 0, np.maximum(weight, 1e-20), 0)  # or it could round to nothing
    count = np.count_nonzero(weight)
    effective = max(weight.sum() ** 2 / np.sum(weight**2) / alike, 2)
    weight = weight / weight.sum() * count
    parts = {"weight": weight, "num_rows": count, "effective_rows": effective}
    return {name: np.asarray(part, float_type()) for name, part in parts.items()}
