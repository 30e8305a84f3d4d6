"""A few sharp rules in place of an ensemble, fitted to the ensemble's own answers.

The search adds the best rule, then tries to better each in turn, and drops the worst. Each choice
is by weighted least squares, with the other rules' effects refitted. For classes, that is the
quadratic model of the loss at the present fit.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax, xlogy

from jelm.core.types import Info, Status
from jelm.runtime import host
from jelm.tabular.cells import Floats, Rng, Rows, take
from jelm.tabular.encoder import Staged
from jelm.tabular.fitted import Fitted, answers
from jelm.tabular.rule_set import Reading, RuleSet, Shape
from jelm.tabular.uncertainty import Estimate, Sample
from jelm.training.calibration import balanced, intervals_for
from jelm.training.candidates import Axis, axes_of
from jelm.training.examples import Examples
from jelm.training.rules import in_log_odds, summarised, training_sample, with_unknown_cases

MAX_RULES = 1000
_MOST_ROWS = 6144
_MIXED_ROWS = 2048
_MIXED_SHARE = 0.2  # of a mixed row's cells, which come from other rows
_MIXED_WORTH = 8.0  # all mixed rows together, in real rows for each rule
_DIGITS = 4  # of an effect, so that the printed one is the one that predicts
_PARAMETERS = 2  # that choosing one condition is worth, in the errors on the same rows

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


def scorecard(full: Fitted, rows: Rows, y: Any, max_rules: int, n_jobs: int | None) -> Fitted:
    """The model that is exactly its printed rules. With `y`, a regressor's has intervals."""
    rules, encoder, rng = full.rules, full.encoder, np.random.default_rng(0)
    if len(rows) < 2:
        raise ValueError("simplify needs at least 2 rows; the training rows suit it best")
    targets = None if y is None or full.labels else Examples.checked(rows, y, None).outputs(())
    if targets is not None and targets.shape[1] != (outputs := len(rules.intercept)):
        raise ValueError(f"y has {targets.shape[1]} targets, but the model has {outputs}")
    wanted, chosen = np.hstack(answers(full, rows, n_jobs)), rng.permutation(len(rows))[:_MOST_ROWS]
    real = encoder.stage(take(rows, chosen))
    staged = _with_mixed_rows(real, rng)
    weight = np.repeat([1, _MIXED_WORTH * max_rules / _MIXED_ROWS], [len(chosen), _MIXED_ROWS])

    unbounded = replace(full.scale, low=full.scale.low - np.inf, high=full.scale.high + np.inf)
    short = in_log_odds(full) if full.labels else replace(full, scale=unbounded)
    with host.blas_limit(1):
        goal, axes = _goal(full, staged, weight / weight.sum()), list(axes_of(full, staged))
        axes = [axis for axis in axes if len(axis.simple)]
        search = Search(axes, goal, (len(rules.intercept), len(weight)), rules.rules.shape[1])
        found = search.rules(max_rules)
        effects = _best_effects(search, found, goal)
    short = replace(short, model=_as_rule_set(axes, found, effects, short))
    short = _rounded(with_unknown_cases(short, real))
    if full.log_link:  # after the factors are rounded, and before the start is
        short = balanced(short, rows, np.ones(len(rows)), wanted.mean(axis=0))
    decimals = (_DIGITS - 1 - np.floor(np.log10(short.scale.spread))).astype(int).tolist()
    start = np.array([list(map(round, short.rules.intercept.tolist(), decimals))])
    start = np.log(_short(np.exp(short.rules.intercepts))) if short.log_link else start
    short = replace(short, model=replace(short.rules, intercepts=start))

    size, tried = np.array([[np.sum(short.rules.members >= 0)], [len(rules.rules)]], np.int32)
    info: Any = np.array([Status.SOLVED], np.int32), size, tried, {}
    short = replace(short, info=Info(*info), intervals=())
    short = summarised(short, *training_sample(short, rows, np.ones(len(rows)), 0))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # said of the full model
        errors = np.mean((np.hstack(answers(short, rows, n_jobs)) - wanted) ** 2, axis=0)
    units = 1 if full.labels else full.scale.spread**2
    missed = np.sum(errors / units) / max(np.sum(wanted.var(axis=0) / units), 1e-9)
    short = replace(short, fidelity=float(1 - missed))
    return short if targets is None else _with_intervals(short, real, targets[chosen], len(rows))


def _with_mixed_rows(staged: Staged, rng: Rng) -> Staged:
    """Add rows that mix the cells of real ones, so that the rules also suit the rows between."""
    count = len(staged.numbers)
    own = rng.integers(count, size=_MIXED_ROWS)

    def extended(column: Any) -> Any:
        other, swapped = rng.integers(count, size=_MIXED_ROWS), rng.random(_MIXED_ROWS)
        return np.r_[column, column[np.where(swapped < _MIXED_SHARE, other, own)]]

    numbers = np.array(list(map(extended, staged.numbers.T))).reshape(-1, count + _MIXED_ROWS)
    return Staged(numbers.T, list(map(extended, staged.places)))


def _goal(full: Fitted, staged: Staged, share: Floats) -> Goal:
    """Half the squared error of standardised outputs or, for classes, the divergence of chances."""
    scale = full.scale
    if full.labels:
        return chances_goal([each.T for each in full.chances(full.outputs(staged))], share)
    wanted = scale.bounded(scale.standardise(full.unbounded(full.inputs(staged)))).T
    if full.log_link:  # between the weights of the Poisson and the gamma loss
        share = share * np.exp(wanted.mean(axis=0) / 2)
        share /= share.sum()
    floor = scale.standardise(scale.floor - np.where(bool(full.linear), np.inf, 0 * scale.centre))
    return numbers_goal(wanted, floor[:, None], share)


def numbers_goal(wanted: Floats, floor: Floats, share: Floats) -> Goal:
    def goal(outputs: Floats) -> tuple[float, Floats, Floats]:
        errors = np.where(np.maximum(outputs, wanted) <= floor, 0, wanted - outputs)
        return float(np.sum(share * errors**2) / 2), share * errors, share

    return goal


def chances_goal(wanted: list[Floats], share: Floats) -> Goal:
    def goal(outputs: Floats) -> tuple[float, Floats, Floats]:
        loss, start, slopes, curvatures = 0.0, 0, [], []
        for target in wanted:
            width = 1 if len(target) == 2 else len(target)
            scores = np.pad(outputs[start : start + width], [(len(target) - width, 0), (0, 0)])
            logs, start = log_softmax(scores, axis=0), start + width
            loss += float(np.sum(share * (xlogy(target, target) - target * logs)))
            chances = np.exp(logs[-width:])
            slopes.append(target[-width:] - chances)
            curvatures.append(min(width, 2) * chances * (1 - chances))
        # A curvature that is never too small keeps a step from overshooting.
        curvature = np.vstack([*curvatures, np.abs(np.vstack(slopes)) / 3]).max(axis=0) + 1e-3
        return loss, share * np.vstack(slopes), share * curvature

    return goal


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
                fit = self.solve(rules)
                if not (new := self._best(fit, self._parents(rules))):
                    break
                rules = self._refit([*rules, self._bettered(fit, new) or new])
            while len(rules) > most:
                fit = self.solve(rules)
                inverse = cho_solve((fit.factor, True), np.eye(len(fit.factor)))
                del rules[np.argmin((np.sum(fit.effects**2, axis=1) / np.diag(inverse))[1:])]
            for old in list(rules := self._refit(rules)):
                others = [rule for rule in rules if rule != old]
                new = self._bettered(self.solve(others), old)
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

    def _refit(self, rules: list[Rule]) -> list[Rule]:
        """Take a step on the loss. Rules that then break a constraint in every output go."""
        _, slope, self._weight = self._goal(self._outputs)
        self._target = self._weight * self._outputs + slope
        self._ridge = _RIDGE_ROWS * self._weight.mean()
        while True:
            fit = self.solve(rules)
            signs = np.array([self.sign(rule) for rule in rules])
            if not (wrong := (signs[:, None] * fit.effects[1:] < 0).all(axis=1)).any():
                break
            del rules[wrong.argmax()]
        self._outputs = fit.effects.T @ fit.hidden
        self._values = {rule: self._values[rule] for rule in [(), *rules]}
        return rules

    def solve(self, rules: Sequence[Rule]) -> _Fit:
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
            # A rule has at most one straight stretch.
            has_one = any(self._axes[a].table[c, 0] == Shape.STRETCH for a, c in parent)
            allowed = (axis.table[:, 0] != Shape.STRETCH) | (not has_one)
            discounts = np.append(_DISCOUNT * allowed, len(old) > 1)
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


def _shortened(rule: Rule) -> list[Rule]:
    """The rule without each of its conditions in turn, and then whole."""
    return [rule[:place] + rule[place + 1 :] for place in range(len(rule) + 1)]


def _best_effects(search: Search, rules: list[Rule], goal: Goal) -> Floats:
    """The intercept and the effects of least loss, among those that keep the constraints."""
    hidden, start = (fit := search.solve(rules)).hidden, fit.effects
    first, _, curvature = goal(start.T @ hidden)
    sizes = np.sqrt(hidden**2 @ curvature + 1e-30)[:, None]
    ridges = np.r_[0, [0.1 * curvature.mean()] * len(rules)][:, None]

    def loss(scaled: Floats) -> tuple[float, Floats]:
        effects = scaled.reshape(start.shape) / sizes
        value, slope, _ = goal(effects.T @ hidden)
        gradient = (ridges * effects - hidden @ slope.T) / sizes
        value += np.sum(ridges * effects**2) / 2
        return value / (first + 1e-12), gradient.ravel() / (first + 1e-12)

    signs = np.repeat([0, *map(search.sign, rules)], start.shape[1])
    bounds = np.column_stack([np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)])
    begin, options = (start * sizes).ravel().clip(*bounds.T), {"maxiter": 200, "ftol": 1e-7}
    best = minimize(loss, begin, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return np.asarray(best.reshape(start.shape) / sizes)


def _as_rule_set(axes: list[Axis], rules: list[Rule], effects: Floats, short: Fitted) -> RuleSet:
    effects, readings = effects * short.scale.spread, list[Reading]()
    table = np.full((len(rules), max(map(len, rules), default=1), 5), np.nan)
    for number, rule in enumerate(rules):
        for place, (axis, candidate) in enumerate((axes[a], c) for a, c in rule):
            table[number, place] = len(readings), *axis.table[candidate]
            # A set of labels is a reading of its own, which is 1 for those labels.
            scores = np.split(axis.lines[candidate], 2)[0][:-1]
            is_set = axis.reading.part in ("label", "week")
            readings.append(axis.reading._replace(scores=scores if is_set else None))
            effects[1 + number] /= axis.unit if axis.table[candidate, 0] == Shape.STRETCH else 1
    kept, intercepts = effects[1:].any(axis=1), effects[:1] + short.scale.centre
    parts = effects[1:][kept], np.zeros(kept.sum(), int), intercepts, np.ones(1)
    return RuleSet.of(readings, table[kept], *parts)


def _rounded(short: Fitted) -> Fitted:
    """Under a log link it is each factor that is round, or its difference from 1."""
    exact = short.rules.effects
    effects = _short(exact)
    if short.log_link:
        near = np.abs(exact) < 0.1
        small = np.log1p(_short(np.expm1(exact * near), _DIGITS - 2))
        effects = np.where(near, small, np.log(_short(np.exp(exact), _DIGITS - 1)))
    return replace(short, model=replace(short.rules, effects=effects))


def _short(values: Floats, digits: int = _DIGITS) -> Floats:
    return np.asarray(np.vectorize(lambda each: float(f"{each:.{digits}g}"), [float])(values))


def _with_intervals(short: Fitted, staged: Staged, y: Floats, rows: int) -> Fitted:
    """The rows may be those that chose the rules, so their errors are enlarged, as GCV does."""
    rules = short.rules
    used = min(_PARAMETERS * np.sum(rules.rules[rules.members >= 0] >= 0) / rows, 1 / 3)
    scale, (added, sizes) = short.scale, short.linear_outputs(staged)
    mean = scale.standardise(short.unbounded(short.inputs(staged))) + added / sizes / scale.spread
    errors = (y - short.outputs(staged)) / short.error_unit(added, sizes)
    sample = Sample(short.encoder.encode(staged), y, np.ones(len(y)))
    intervals = intervals_for(sample, Estimate(mean, 0 * mean), errors, 1 / (1 - used))
    return replace(short, intervals=intervals)
