"""The width of an interval: a quantile of past errors, times the size expected for a row."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from jelm.core.types import Problem
from jelm.tabular.cells import Floats, Ints


class Estimate(NamedTuple):
    """Standardised outputs, and their standard deviation over the members: each (rows, outputs)."""

    mean: Floats
    disagreement: Floats

    @classmethod
    def of(cls, each: Floats, weights: Any) -> Self:
        """From every member's outputs, and the members' weights."""
        mean = np.einsum("m,mnk->nk", weights, each, dtype=np.float64)
        return cls(mean, each.std(axis=0, dtype=np.float64))


@dataclass(frozen=True)
class Clues:
    """The features from which the size of a row's error is predicted, for one output."""

    inputs: Ints  # the encoded inputs that are read
    knots: Floats  # quantiles of the prediction
    usual_disagreement: float

    def __call__(self, x: Floats, mean: Floats, disagreement: Floats) -> Floats:
        chosen = x[:, self.inputs]
        return np.column_stack(
            [
                chosen,
                np.abs(chosen),
                np.log1p(np.mean(x**2, axis=1)),  # the distance from the training rows' centre
                np.log1p(disagreement / self.usual_disagreement),
                mean,
                np.tanh((mean[:, None] - self.knots) / (np.ptp(self.knots) / 4 + 1e-6)),
            ]
        )


@dataclass(frozen=True)
class Intervals:
    """How far each side of one output's interval reaches, in standardised units."""

    clues: Clues
    slopes: Floats  # of the logarithm of the error's size, on the clues
    limits: Floats  # the least and the most of that logarithm in training
    scores: Floats  # (2, rows): errors below, and above, over their expected size and in order
    coverages: Floats  # (2, rows): the share of new targets that is not beyond each score
    corrections: Floats | None = None  # to the logarithm, for a prediction at each of the knots

    def quantiles(self, coverage: float) -> Floats:
        """The score below and the one above. Each side leaves out half of what is not covered."""
        places = [np.searchsorted(side, (1 + coverage - 1e-9) / 2) for side in self.coverages]
        if max(places) < self.scores.shape[1]:
            return np.maximum(self.scores[[0, 1], places], 0)  # so it holds the prediction
        if coverage > (most := self.coverages.max()) + 1e-9:
            warnings.warn(
                f"the calibration rows support a coverage of {most:.4g} at most, not "
                f"{coverage:g}; the interval is the widest on offer",
                stacklevel=3,
            )
        return np.full(2, self.scores.max())

    def expected_size(self, x: Floats, estimate: Estimate) -> Floats:
        size: Floats = (self.clues(x, *estimate) @ self.slopes).clip(*self.limits)
        if self.corrections is not None:
            size += np.interp(estimate.mean, self.clues.knots, self.corrections)
        return np.exp(size)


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
        return cls(x[:, : int(problem.inputs_in_use)], y, weight, groups)
