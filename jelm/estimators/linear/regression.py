"""Ridge regression on fixed columns and on a cosine and a sine for each of some periods."""

from typing import NamedTuple, Self

import numpy as np

from jelm.estimators.arrays import Floats, Values

WAVE_PENALTY = 1e-3  # only settles waves that the observed times cannot tell apart


class Solution(NamedTuple):
    coefficients: Floats  # of the fixed columns
    amplitudes: Floats  # (2, periods): of the cosines, then of the sines
    residual: Floats  # of every row, even one of weight 0
    error: float  # the weighted mean of its square
    optimism: float  # the mean square error on new rows is this many times `error`


class Regression(NamedTuple):
    columns: Floats
    penalties: Floats  # one for each column
    time: Floats
    y: Floats
    weight: Floats  # about 1 a row

    def solve(self, periods: Floats) -> Solution:
        design = np.hstack([self.columns, *waves(self.time, periods)])
        root = np.sqrt(self.weight)
        scaled, rows = root[:, None] * design, np.count_nonzero(root)
        gram = scaled.T @ scaled
        penalties = np.r_[self.penalties, np.full(2 * len(periods), WAVE_PENALTY)]
        solved = np.linalg.solve(gram + np.diag(penalties), np.c_[scaled.T @ (root * self.y), gram])
        residual, freedom = self.y - design @ solved[:, 0], np.trace(solved[:, 1:])
        coefficients, amplitudes = np.split(solved[:, 0], [len(self.penalties)])
        error = float(np.average(residual**2, weights=self.weight))
        # Generalised cross-validation's estimate of the leave-one-out error.
        optimism = float(rows / max(rows - freedom, 0.5)) ** 2
        return Solution(coefficients, amplitudes.reshape(2, -1), residual, error, optimism)

    def beside(self, columns: Floats, penalty: float) -> Self:
        """The same regression with more fixed columns."""
        penalties = np.r_[self.penalties, np.full(columns.shape[1], penalty)]
        return self._replace(columns=np.hstack([self.columns, columns]), penalties=penalties)

    def without_last(self, count: int) -> Self:
        kept = slice(len(self.penalties) - count)
        return self._replace(columns=self.columns[:, kept], penalties=self.penalties[kept])

    def only(self, rows: Values) -> Self:
        return self._replace(weight=self.weight * rows)


def waves(time: Floats, periods: Floats) -> tuple[Floats, Floats]:
    angles = 2 * np.pi * time[:, None] / periods
    return np.cos(angles), np.sin(angles)
