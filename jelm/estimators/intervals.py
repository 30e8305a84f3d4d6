"""Conformal intervals: a quantile of held-out errors, each divided by its expected size."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.ensemble import Estimate

_MOST_INPUTS = 32
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_PENALTIES = 10.0 ** np.arange(0.5, 5, 0.5)
_FLOOR = 0.2  # of the mean error, added before taking logarithms
_MOST_SCORES = 2000


@dataclass(frozen=True)
class Clues:
    """What may tell the size of a row's error, for one output."""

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
    """The half-width of one output's interval, in standardised units."""

    clues: Clues
    slopes: Floats  # of the logarithm of the error's size, on the clues
    limits: Floats  # the least and the most of that logarithm in training
    scores: Floats  # errors over their expected size, in order
    coverages: Floats  # what each score covers

    @classmethod
    def fit(
        cls, x: Floats, held_out: Estimate, error: Floats, weight: Floats, inflation: float
    ) -> Self:
        """Every array but `x` has one value a row."""
        error, weight = np.abs(error), weight / weight.mean()
        size = np.log(error + _FLOOR * np.mean(weight * error) + 1e-12)
        size -= np.mean(weight * size)
        clues = Clues(
            _most_telling(x, weight * size),
            np.quantile(held_out.mean, _KNOTS),
            float(held_out.disagreement.mean()) + 1e-12,
        )
        evidence = clues(x, *held_out)
        slopes, change = _ridge(evidence, size, weight)
        expected = evidence @ slopes
        limits = np.array([expected.min(), expected.max()])
        scores = inflation * error / np.exp((expected + change).clip(*limits))
        return cls(clues, slopes, limits, *_coverage_table(scores, weight))

    def quantile(self, coverage: float) -> float:
        place = int(np.searchsorted(self.coverages, coverage - 1e-9))
        if place == len(self.scores):
            warnings.warn(
                f"the calibration rows can vouch for a coverage of {self.coverages[-1]:.4g} at "
                f"most, not {coverage:g}; the interval is the widest that they support",
                stacklevel=3,
            )
        return float(self.scores[min(place, len(self.scores) - 1)])

    def expected_size(self, x: Floats, estimate: Estimate) -> Floats:
        size: Floats = np.exp((self.clues(x, *estimate) @ self.slopes).clip(*self.limits))
        return size


def _most_telling(x: Floats, size: Floats) -> Ints:
    if x.shape[1] <= _MOST_INPUTS:
        return np.arange(x.shape[1])
    strength = np.maximum(np.abs(size @ x), np.abs(size @ np.abs(x)))
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _ridge(features: Floats, target: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Slopes at the penalty of least PRESS, and how each row's fit moves if it is left out."""
    root = np.sqrt(weight)[:, None]
    centred = features - np.mean(weight[:, None] * features, axis=0)
    spread = np.sqrt(np.mean((root * centred) ** 2, axis=0))
    spread[spread < 1e-6] = np.inf
    centred /= spread
    values, vectors = np.linalg.eigh((root * centred).T @ (root * centred))
    axes, shrink = centred @ vectors, 1 / (values[:, None] + _PENALTIES)
    loadings = (axes.T @ (weight * target))[:, None] * shrink
    residual = target[:, None] - axes @ loadings
    leverage = weight[:, None] * (axes**2 @ shrink + 1 / len(weight))
    left_out = residual / np.maximum(1 - leverage, 1e-3)
    best = np.argmin(weight @ left_out**2)
    return vectors @ loadings[:, best] / spread, residual[:, best] - left_out[:, best]


def _coverage_table(scores: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Sorted scores and their coverage: with equal weights, the i-th of n covers i / (n + 1)."""
    order = np.argsort(scores)
    new_row = np.sum(weight**2) / weight.sum()
    coverages = np.cumsum(weight[order]) / (weight.sum() + new_row)
    kept = slice(None, None, -(1 + len(scores) // _MOST_SCORES))  # from the top, to keep the last
    return scores[order][kept][::-1].copy(), coverages[kept][::-1].copy()
