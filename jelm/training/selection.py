"""Choose a scorecard's rules: add the best, then try to better each in turn, and drop the worst.

Each choice is by weighted least squares, with the other rules' effects refitted. For classes, that
is the quadratic model of the loss at the present fit.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from jelm.tabular.cells import Floats, Values
from jelm.tabular.rule_set import Shape
from jelm.training.candidates import Axis

# From outputs shaped (outputs, rows) to the loss, its downhill slope, and a curvature for each row.
Goal: TypeAlias = Callable[[Floats], tuple[float, Floats, Floats]]
Rule: TypeAlias = tuple[tuple[int, int], ...]  # for each condition, its axis and its candidate

_PARENTS = 24  # that a new rule is sought among, beside the empty one
_CLOSE_LOOKS = 8  # pairs of a parent and an axis, on which every candidate is scored exactly
_PASSES = 3
_DISCOUNT = 0.97  # on a rule's gain, for each of its conditions
_RIDGE_ROWS = 0.1  # so that a rule on very few rows does not get a huge effect
_LEAST_GAIN = 1e-7  # of the loss without rules
_DIRECTIONS = 6  # of a many-column residual, which judge the candidates in its place


class _Fit(NamedTuple):
    hidden: Floats  # (1 + rules, rows)
    factor: Floats  # Cholesky's, of its weighted Gram matrix
    effects: Floats  # (1 + rules, outputs)
    residual: Floats  # (directions, rows), times the weight


class Search:
    def __init__(
        self, axes: Sequence[Axis], goal: Goal, shape: tuple[int, int], depth: int
    ) -> None:
        self._axes, self._goal, self._depth = axes, goal, depth
        self._rng, self._outputs = np.random.default_rng(0), np.zeros(shape)
        self._values: dict[Rule, Floats] = {}
        for _ in range(10):
            self._refit([])
        self._least = _LEAST_GAIN * goal(self._outputs)[0] + 1e-14

    def rules(self, most: int) -> list[Rule]:
        rules: list[Rule] = []
        for extra in (0, *[-(-most // 4)] * (_PASSES - 1)):
            for _ in range(most + extra - len(rules) if self._axes else 0):
                fit = self._solve(rules)
                if not (new := self._best(fit, self._parents(rules), [])):
                    break
                rules = self._refit([*rules, self._bettered(fit, new) or new])
            while len(rules) > most:
                fit = self._solve(rules)
                inverse = cho_solve((fit.factor, True), np.eye(len(fit.factor)))
                del rules[np.argmin((np.sum(fit.effects**2, axis=1) / np.diag(inverse))[1:])]
            for old in list(rules := self._refit(rules)):
                others = [rule for rule in rules if rule != old]
                new = self._bettered(self._solve(others), old)
                rules = self._refit([*others, new] if new else others)
        return rules

    def hidden(self, rules: Sequence[Rule]) -> Floats:
        """A row of ones, then each rule's values."""
        for rule in {(), *rules} - self._values.keys():
            each = [self._axes[axis].values(candidate) for axis, candidate in rule]
            self._values[rule] = np.prod([np.ones(self._outputs.shape[1]), *each], axis=0)
        return np.array([self._values[rule] for rule in [(), *rules]])

    def sign(self, rule: Rule) -> float:
        return float(np.sign(sum(self._axes[axis].signs[candidate] for axis, candidate in rule)))

    def effects(self, rules: Sequence[Rule]) -> Floats:
        return self._solve(rules).effects

    def _refit(self, rules: list[Rule]) -> list[Rule]:
        """Take a step on the loss. Rules that then break a constraint in every output go."""
        _, slope, self._weight = self._goal(self._outputs)
        self._target, self._ridge = (
            self._weight * self._outputs + slope,
            _RIDGE_ROWS * self._weight.mean(),
        )
        while True:
            fit = self._solve(rules)
            signs = np.array([self.sign(rule) for rule in rules])
            if not (wrong := (signs[:, None] * fit.effects[1:] < 0).all(axis=1)).any():
                break
            del rules[wrong.argmax()]
        self._outputs = fit.effects.T @ fit.hidden
        self._values = {rule: self._values[rule] for rule in [(), *rules]}
        return rules

    def _solve(self, rules: Sequence[Rule]) -> _Fit:
        hidden = self.hidden(rules)
        rooted, ridges = hidden * np.sqrt(self._weight), np.r_[0, [self._ridge] * len(rules)]
        factor = np.linalg.cholesky(rooted @ rooted.T + np.diag(ridges))
        effects = cho_solve((factor, True), hidden @ self._target.T)
        residual = self._target - self._weight * (effects.T @ hidden)
        if len(residual) > _DIRECTIONS and not any(axis.signs.any() for axis in self._axes):
            residual = np.linalg.eigh(residual @ residual.T)[1][:, -_DIRECTIONS:].T @ residual
        return _Fit(hidden, factor, effects, residual)

    def _parents(self, rules: list[Rule]) -> list[Rule]:
        """Parts of the rules so far, and conditions at random, which may matter only in pairs."""
        parts = [
            part for rule in rules for part in (*_shortened(rule), *((each,) for each in rule))
        ]
        parts = [part for part in dict.fromkeys(parts) if 0 < len(part) < self._depth]
        parts = [parts[place] for place in self._rng.permutation(len(parts))[: 3 * _PARENTS // 4]]
        axes = self._rng.integers(len(self._axes), size=(_PARENTS - len(parts)) * (self._depth > 1))
        return [
            (),
            *parts,
            *(((int(a), int(self._rng.choice(self._axes[a].simple))),) for a in axes),
        ]

    def _bettered(self, fit: _Fit, rule: Rule) -> Rule:
        """The rule after the best change to one condition, for as long as that changes it."""
        for _ in range(3):
            parents = [part for part in _shortened(rule) if len(part) < self._depth]
            same = [(place, axis) for place, (axis, _) in enumerate(rule)]
            new = self._best(fit, parents, same, shorter=len(rule) > 1)
            if not new or set(new) == set(rule):
                return new and rule
            rule = new
        return rule

    def _best(
        self, fit: _Fit, parents: list[Rule], pairs: list[tuple[int, int]], shorter: bool = False
    ) -> Rule:
        """The best parent times one condition, or if `shorter` a parent alone; empty if no use."""
        covered = self.hidden(parents)[1:]
        pulls = (covered[:, None] * fit.residual).reshape(-1, covered.shape[1]).T.copy()
        masses = (covered**2 * self._weight).T.copy()
        sums = pulls.sum(axis=0).reshape(len(parents), -1), masses.sum(axis=0) + self._ridge
        rough = np.array(
            [self._rough_gains(axis, parents, pulls, masses, sums) for axis in self._axes]
        )
        close = np.unravel_index(np.argsort(-rough, axis=None)[:_CLOSE_LOOKS], rough.shape)
        found, overlaps = [(self._least, ())], dict[int, Floats]()
        for place, number in dict.fromkeys(
            [*pairs, *zip(close[1].tolist(), close[0].tolist(), strict=True)]
        ):
            if place not in overlaps:
                terms = [covered[place] * fit.residual, covered[place] * self._weight * fit.hidden]
                overlaps[place] = np.vstack(terms).T.copy()
            axis, parent = self._axes[number], parents[place]
            totals = (axis.powers @ overlaps[place])[: axis.lines.shape[1]]
            pull, overlap = np.hsplit(totals, [len(fit.residual)])
            overlap = solve_triangular(fit.factor, overlap.T, lower=True).T
            lines = np.vstack(
                [axis.lines, np.repeat([1, 0], len(totals) // 2)]
            )  # last, no condition
            norms = _norms(lines, axis.powers @ masses[:, [place]])[:, 0]
            novel = np.maximum(norms - np.sum((lines @ overlap) ** 2, axis=1), 0) + self._ridge
            own, pull = np.append(axis.signs, 0), lines @ pull
            signs = np.sign(own + self.sign(parent))[:, None]
            gains = (
                np.sum(pull**2 * (signs * pull >= 0), axis=1)
                / novel
                * (own * self.sign(parent) >= 0)
            )
            gains[:-1] *= _DISCOUNT * self._allowed(axis, parent)
            gains[-1] *= shorter
            best = int(gains.argmax())
            rule = parent if best == len(axis.lines) else (*parent, (number, best))
            found.append((gains[best] * _DISCOUNT ** len(parent), rule))
        return max(found, key=lambda pair: pair[0])[1]

    def _rough_gains(
        self,
        axis: Axis,
        parents: list[Rule],
        pulls: Floats,
        masses: Floats,
        sums: tuple[Floats, Floats],
    ) -> Floats:
        """For each parent, the best simple candidate's gain beside that parent alone."""
        lines, moments = axis.lines[axis.simple], axis.powers @ masses
        pull = (lines @ (axis.powers @ pulls)[: lines.shape[1]]).reshape(
            len(lines), len(parents), -1
        )
        cross = lines @ moments[: lines.shape[1]]
        pull -= (cross / sums[1])[:, :, None] * sums[0]
        novel = np.maximum(_norms(lines, moments) - cross**2 / sums[1], 0) + self._ridge
        return np.max(np.sum(pull**2, axis=2) / novel, axis=0)  # type: ignore[no-any-return]

    def _allowed(self, axis: Axis, parent: Rule) -> Values:
        """A rule has at most one straight stretch."""
        taken = any(self._axes[a].table[c, 0] == Shape.STRETCH for a, c in parent)
        return np.asarray((axis.table[:, 0] != Shape.STRETCH) | (not taken))


def _shortened(rule: Rule) -> list[Rule]:
    """The rule without each of its conditions in turn, and then whole."""
    return [rule[:place] + rule[place + 1 :] for place in range(len(rule) + 1)]


def _norms(lines: Floats, moments: Floats) -> Floats:
    """Each line's weighted sum of squares, from the sums of 1, x and x² over each bin."""
    alpha, beta = np.hsplit(lines, 2)
    return np.hstack([alpha**2, 2 * alpha * beta, beta**2]) @ moments
