"""The training rows that a model is calibrated on, and what it says of them."""

from typing import Any, NamedTuple, Self

import numpy as np

from jelm.core.types import Problem
from jelm.estimators.arrays import Floats, Ints, Values

_MOST_ROWS = 8192
_MOST_CELLS = 2**21


class Estimate(NamedTuple):
    """Standardised outputs, and their standard deviation over the members: each (rows, outputs)."""

    mean: Floats
    disagreement: Floats

    @classmethod
    def of(cls, each: Floats, weights: Any) -> Self:
        """From every member's outputs, and the members' weights."""
        mean = np.einsum("m,mnk->nk", weights, each, dtype=np.float64)
        return cls(mean, each.std(axis=0, dtype=np.float64))


class Sample(NamedTuple):
    """Some training rows, encoded and standardised."""

    x: Floats
    y: Floats
    weight: Floats
    groups: Ints | None = None

    @classmethod
    def of(cls, problem: Problem, rows: Ints) -> Self:
        x, y, weight = (np.asarray(part)[rows].astype(np.float64) for part in problem.block)
        groups = None if problem.groups is None else np.asarray(problem.groups)[rows]
        return cls(x[:, : num_inputs(problem)], y, weight, groups)


class HeldOut(NamedTuple):
    """How a model would do on a sample of its rows, had it not seen them."""

    sample: Sample
    estimate: Estimate
    inflation: float = 1.0  # true errors are this many times those of the estimate
    linear: Floats | float = 0.0  # what the linear part adds to the estimate and to `sample.y`


def num_inputs(problem: Problem) -> int:
    return problem.x.shape[1] if problem.num_inputs is None else int(problem.num_inputs)


def sample_size(problem: Problem) -> int:
    return min(_MOST_ROWS, max(_MOST_CELLS // (num_inputs(problem) + problem.y.shape[1]), 2048))


def sample_rows(problem: Problem, usable: Values, rng: np.random.Generator) -> Ints:
    """The rows to calibrate on, in random order, from those where `usable` is not zero."""
    rows = np.flatnonzero(usable if usable.any() else problem.weight)
    return rng.choice(rows, min(len(rows), sample_size(problem)), replace=False)
