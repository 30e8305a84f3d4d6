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
_FEW_AXES = 10  # among which a further condition for a rule is sought at a time
_DISCOUNT = 0.97  # on a rule's gain, for each of its conditions
_RIDGE_ROWS = 0.1  # so that a rule on very few rows does not get a huge effect
_LEAST_GAIN = 1e-7  # of the loss without rules
_DIRECTIONS = 6  # of a many-column residual, which judge the candidates in its place


class _Fit(NamedTuple):
    hidden: Floats  # (1 + rules, rows)
    weighted: Floats  # (rows, 1 + rules): the same, times the weight
    factor: Floats  # Cholesky's, of its weighted Gram matrix
    effects: Floats  # (1 + rules, outputs)
    residual: Floats  # (directions, rows), times the weight


class Search:
    def __init__(self, axes: list[Axis], goal: Goal, shape: tuple[int, int], depth: int) -> None:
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
                if not (new := self._best(fit, self._parents(rules))):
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
        self._target = self._weight * self._outputs + slope
        self._ridge = _RIDGE_ROWS * self._weight.mean()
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
        weighted = np.multiply(hidden.T, self._weight[:, None], order="C")
        ridges = np.r_[0, [self._ridge] * len(rules)]
        factor = np.linalg.cholesky(hidden @ weighted + np.diag(ridges))
        effects = cho_solve((factor, True), hidden @ self._target.T)
        residual = self._target - self._weight * (effects.T @ hidden)
        if len(residual) > _DIRECTIONS and not any(axis.signs.any() for axis in self._axes):
            residual = np.linalg.eigh(residual @ residual.T)[1][:, -_DIRECTIONS:].T @ residual
        return _Fit(hidden, weighted, factor, effects, residual)

    def _parents(self, rules: list[Rule]) -> list[Rule]:
        """Parts of the rules so far, and conditions at random, which may matter only in pairs."""
        parts = [part for rule in rules for part in (*_shortened(rule), *((c,) for c in rule))]
        parts = [part for part in dict.fromkeys(parts) if 0 < len(part) < self._depth]
        parts = [parts[place] for place in self._rng.permutation(len(parts))[: 3 * _PARENTS // 4]]
        axes = self._rng.integers(len(self._axes), size=(_PARENTS - len(parts)) * (self._depth > 1))
        drawn = [((int(axis), int(self._rng.choice(self._axes[axis].simple))),) for axis in axes]
        return [(), *parts, *drawn]

    def _bettered(self, fit: _Fit, rule: Rule) -> Rule:
        """The rule after the best change to one condition, for as long as that changes it."""
        for _ in range(3):
            parents = [part for part in _shortened(rule) if len(part) < self._depth]
            new = self._best(fit, parents, rule)
            if not new or set(new) == set(rule):
                return new and rule
            rule = new
        return rule

    def _best(self, fit: _Fit, parents: list[Rule], old: Rule = ()) -> Rule:
        """The best parent times one condition, or empty if none is of use.

        For an `old` rule, the parents are its shortened forms, and one of them alone may be best.
        """
        covered = self.hidden(parents)[1:]
        pulls = (covered[:, None] * fit.residual).reshape(-1, covered.shape[1]).T.copy()
        masses = (covered**2 * self._weight).T.copy()
        sums = [pulls.sum(axis=0).reshape(len(parents), -1), masses.sum(axis=0) + self._ridge]
        some = self._rng.permutation(len(self._axes))[: _FEW_AXES if old else None].tolist()
        rough = [self._rough_gains(self._axes[each], pulls, masses, sums) for each in some]
        close = np.argsort(-np.array(rough), axis=None)[: _CLOSE_LOOKS // (1 + bool(old))].tolist()
        pairs = [(each % len(parents), some[each // len(parents)]) for each in close]
        found: list[tuple[float, Rule]] = [(self._least, ())]
        for place, number in dict.fromkeys([*enumerate(axis for axis, _ in old), *pairs]):
            axis, parent, sign = self._axes[number], parents[place], self.sign(parents[place])
            own = axis.powers[: axis.lines.shape[1]].multiply(covered[place]).tocsr()
            pull, overlap = own @ fit.residual.T, own @ fit.weighted
            overlap = solve_triangular(fit.factor, overlap.T, lower=True, check_finite=False).T
            # The last candidate is no condition at all.
            bins, mass = len(pull) // 2, masses[:, place]
            pull = np.vstack([axis.lines @ pull, pull[:bins].sum(axis=0)])
            overlap = np.vstack([axis.lines @ overlap, overlap[:bins].sum(axis=0)])
            norms = np.append(axis.squares @ (axis.powers @ mass), mass.sum())
            novel = np.maximum(norms - np.einsum("cm,cm->c", overlap, overlap), 0) + self._ridge
            signs = np.append(axis.signs, 0)
            gains = np.sum(pull**2 * ((signs + sign)[:, None] * pull >= 0), axis=1) / novel
            discounts = np.append(_DISCOUNT * self._allowed(axis, parent), len(old) > 1)
            gains *= (signs * sign >= 0) * discounts
            gains *= 1 - 0.01 * np.minimum(norms / sums[1][place], 1)  # of two sides, the smaller
            best = int(gains.argmax())
            rule = parent if best == len(axis.lines) else (*parent, (number, best))
            found.append((gains[best] * _DISCOUNT ** len(parent), rule))
        return max(found, key=lambda pair: pair[0])[1]

    def _rough_gains(self, axis: Axis, pulls: Floats, masses: Floats, sums: list[Floats]) -> Floats:
        """For each parent, the best simple candidate's gain beside that parent alone."""
        lines, moments = axis.lines[axis.simple], axis.powers @ masses
        pull = (lines @ (axis.powers @ pulls)[: lines.shape[1]]).reshape(-1, *sums[0].shape)
        cross = lines @ moments[: lines.shape[1]]
        pull -= (cross / sums[1])[:, :, None] * sums[0]
        novel = np.maximum(axis.squares[axis.simple] @ moments - cross**2 / sums[1], 0)
        return np.asarray(np.max(np.sum(pull**2, axis=2) / (novel + self._ridge), axis=0))

    def _allowed(self, axis: Axis, parent: Rule) -> Values:
        """A rule has at most one straight stretch."""
        taken = any(self._axes[a].table[c, 0] == Shape.STRETCH for a, c in parent)
        return np.asarray((axis.table[:, 0] != Shape.STRETCH) | (not taken))


def _shortened(rule: Rule) -> list[Rule]:
    """The rule without each of its conditions in turn, and then whole."""
    return [rule[:place] + rule[place + 1 :] for place in range(len(rule) + 1)]
