"""Encoded rows as a method's `Problem`, padded so that tables of similar size compile once."""

import jax
import numpy as np

from jelm.core.driver import ceil_div
from jelm.core.types import Problem
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoder import Encoder, Staged, chunks


def padded_length(rows: int) -> int:
    """Round up by under 64 rows, or else by at most a quarter, falling to 3% on large tables."""
    step = 64 if rows <= 512 else 128 if rows <= 2048 else max(256, 2 ** (rows.bit_length() - 6))
    return int(ceil_div(rows, step) * step)


def float_type() -> np.dtype[np.floating]:
    """float32, unless the caller has turned on JAX's 64-bit mode."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def build_problem(encoder: Encoder, staged: Staged, target: Floats, weight: Floats) -> Problem:
    x = np.zeros((padded_length(len(weight)), len(encoder.sources)), float_type())
    for rows in chunks(len(weight), x.shape[1]):
        x[rows] = encoder.encode(staged, rows)
    return padded_problem(x, target, weight / weight.mean(), len(x))


def padded_problem(x: Floats, target: Floats, weight: Floats, length: int) -> Problem:
    """Put rows on the device, followed by rows of weight 0."""
    dtype = float_type()

    def pad(array: Floats) -> Floats:
        if len(array) == length:
            return array.astype(dtype, copy=False)
        padded = np.zeros((length, *array.shape[1:]), dtype)
        padded[: len(array)] = array
        return padded

    # A row that exists must not underflow into one that does not.
    weight = np.where(weight > 0, np.maximum(weight, 1e-20), 0)
    count = np.array(np.count_nonzero(weight), dtype)
    return Problem(*jax.device_put((pad(x), pad(target), pad(weight), count)))


def without_rows(problem: Problem, rows: Ints) -> Problem:
    """The same shapes, with `rows` taken out of existence."""
    x, y, weight = (np.array(part) for part in problem[:3])
    x[rows], y[rows], weight[rows] = 0, 0, 0
    count = np.array(np.count_nonzero(weight), weight.dtype)
    return Problem(*jax.device_put((x, y, weight / weight.sum() * count, count)))
