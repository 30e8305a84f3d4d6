"""Fit a few rules' effects, thresholds and widths together, by Levenberg-Marquardt steps."""

from typing import NamedTuple

import numpy as np

from jelm.estimators.arrays import Floats, Ints
from jelm.explain.simplifying.goals import Goal, Miss

RIDGE = 1e-3  # on the effects, as a share of the loss, so that no two rules grow to cancel out
_MOST_RESHAPED = 128  # rules; with more, only the effects are fitted
_LONGEST_STEP = np.array([[2.0], [1.0]])  # of a factor's argument, and of its slope's logarithm
_ENOUGH = 2e-3  # a step that lowers the loss by a smaller share is the last


class Few(NamedTuple):
    """Some rules and their readout."""

    inputs: Ints  # (rules, depth)
    thresholds: Floats
    slopes: Floats
    signs: Floats  # (rules,): the sign that a rule's effects must have, or 0
    readout: Floats  # (1 + rules, outputs), the intercept first

    def take(self, rules: Ints) -> "Few":
        return Few(*(part[rules] for part in self[:-1]), self.readout[np.r_[0, 1 + rules]])  # type: ignore[arg-type, call-arg]

    def hidden(self, columns: Floats) -> Floats:
        """A row of ones, then each rule's output, for `columns` shaped (inputs, rows)."""
        hidden = np.ones((1 + len(self.inputs), columns.shape[1]), columns.dtype)
        for depth in range(self.inputs.shape[1]):
            rules = np.flatnonzero(self.slopes[:, depth])
            hidden[1 + rules] *= (1 + np.tanh(self.arguments(columns, rules, depth) / 2)) / 2
        return hidden

    def arguments(self, columns: Floats, rules: Ints, depths: Ints | int) -> Floats:
        inputs, thresholds, slopes = (part[rules, depths] for part in self[:3])
        thresholds, slopes = thresholds.astype(columns.dtype), slopes.astype(columns.dtype)
        return (columns[inputs] - thresholds[:, None]) * slopes[:, None]  # type: ignore[no-any-return]


def tuned(few: Few, columns: Floats, goal: Goal, steps: int) -> tuple[Few, Miss]:
    hidden = few.hidden(columns)
    miss, damping = goal(few.readout.T @ hidden), 1e-3
    ridge = RIDGE * miss.loss + 1e-12

    def cost(few: Few, miss: Miss) -> float:
        return miss.loss + ridge * float(np.sum(few.readout[1:] ** 2)) / 2

    for _ in range(steps):
        system, before = _System(few, columns, hidden, miss, ridge), cost(few, miss)
        while True:
            tried = system.step(damping)
            hidden = tried.hidden(columns)
            if cost(tried, new := goal(tried.readout.T @ hidden)) < before:
                break
            if (damping := 8 * damping) > 1e3:
                return few, miss
        few, miss, damping = tried, new, max(damping / 4, 1e-6)
        if cost(few, miss) > (1 - _ENOUGH) * before:
            break
    return few, miss


class _System:
    """The Gauss-Newton equations. The outputs share the factors, and each has its own effects."""

    def __init__(self, few: Few, columns: Floats, hidden: Floats, miss: Miss, ridge: float) -> None:
        self.few, self.ridge, self.bounds = few, ridge, (columns.min(axis=1), columns.max(axis=1))
        self.factors = np.nonzero((few.slopes != 0) & (len(few.inputs) <= _MOST_RESHAPED))
        arguments = few.arguments(columns, *self.factors)
        change = hidden[1 + self.factors[0]] * (1 - np.tanh(arguments / 2)) / 2
        design = np.vstack([hidden, change, change * arguments])
        design[np.abs(design) < 1e-9] = 0  # products of subnormal numbers are slow
        self.equations = []
        for readout, slope, curvature in zip(few.readout.T, *miss[1:], strict=True):
            scale = np.r_[np.ones(len(hidden)), np.tile(readout[1 + self.factors[0]], 2)]
            rooted = design * np.sqrt(curvature).astype(design.dtype)
            descent = -scale * (design @ slope.astype(design.dtype))
            descent[1 : len(hidden)] -= ridge * readout[1:]
            self.equations.append((np.outer(scale, scale) * (rooted @ rooted.T), descent))

    def step(self, damping: float) -> Few:
        """Eliminate each output's effects, solve for the factors, and substitute back."""
        few, size = self.few, len(self.few.readout)
        signs, count = np.r_[0, few.signs], 2 * len(self.factors[0])
        reduced, right, solved = self.ridge * np.eye(count), np.zeros(count), []
        for (gram, descent), readout in zip(self.equations, few.readout.T, strict=True):
            damped = gram + damping * np.diag(np.diag(gram))
            held = (readout == 0) & (signs * descent[:size] < 0)
            own = damped[:size, :size] + np.diag(self.ridge + 1e12 * held)
            solved.append(np.linalg.solve(own, np.c_[descent[:size], gram[:size, size:]]))
            reduced += damped[size:, size:] - gram[size:, :size] @ solved[-1][:, 1:]
            right += descent[size:] - gram[size:, :size] @ solved[-1][:, 0]
        moves = np.linalg.solve(reduced, right).reshape(2, -1).clip(-_LONGEST_STEP, _LONGEST_STEP)

        inputs, old_thresholds, old_slopes = (part[self.factors] for part in few[:3])
        low, high = (bound[inputs] for bound in self.bounds)
        thresholds, slopes = few.thresholds.copy(), few.slopes.copy()
        thresholds[self.factors] = (old_thresholds - moves[0] / old_slopes).clip(
            np.minimum(low, old_thresholds), np.maximum(high, old_thresholds)
        )
        # A factor that is gradual over more than its input's range would read as no condition.
        gentlest = np.minimum(2 / np.maximum(high - low, 1e-9) / np.abs(old_slopes), 1)
        moves[1] = np.maximum(moves[1], np.log(gentlest))
        slopes[self.factors] *= np.exp(moves[1])
        moves[0] = (old_thresholds - thresholds[self.factors]) * old_slopes
        readout = few.readout + np.array([each @ np.r_[1, -moves.ravel()] for each in solved]).T
        readout[signs[:, None] * readout < 0] = 0
        return few._replace(thresholds=thresholds, slopes=slopes, readout=readout)
