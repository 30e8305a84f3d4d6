"""How a model would do on its training rows, had it not seen them.

Each member of a Rule ELM grows without a fifth of the rows, so every row has members that never
saw it. Those rows also choose its penalty.

Other models learn from all rows, and get probes: more members, each fitted without a fold.
A probe's errors on its fold show by what factor to inflate the model's own leave-one-out errors.
Where rows come in groups, leaving one row out says little, and the probes' errors are used as is.
"""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jelm.core.draws import MOST_SAMPLED
from jelm.core.grow import Growth
from jelm.core.indexing import round_up
from jelm.core.model import Model
from jelm.core.settings import number, with_changes
from jelm.core.types import Info, Key, Method, Problem, Solution
from jelm.fitting import fit_members
from jelm.runtime import compiler
from jelm.runtime.host import Progress
from jelm.tabular.cells import Floats, Ints, Rng, Values
from jelm.tabular.fitted import Fitted
from jelm.tabular.uncertainty import Estimate, Sample
from jelm.training.calibration import HeldOut, sample_rows, through_link
from jelm.training.encoding import EncodedTable, Spec, without_rows

_FOLDS = 5
_FEWEST_ROWS = 10
_SHRUNK = 2  # times the doubt of a curve under a link, whose ridge also biases it
_ENOUGH_ROWS = 1000  # to calibrate on
_MANY_ROWS = 50_000  # a few hundred neurons cannot flatter themselves on this many
_FIRST = 2  # members, which choose the penalty
_MANY_RULES = 80  # with fewer, the heavy penalty is not worth a trial
_HEAVY = 1.5
_EVIDENCE = 2  # standard errors


class Plan(NamedTuple):
    method: Method
    problems: list[Problem]  # one for each member, and then for each probe
    rows: Ints  # to calibrate on
    unseen: Values | None = None  # (members, those rows): whether a member's answer is honest
    folds: tuple[Ints, ...] = ()  # the rows that each probe leaves out
    apart: bool = False  # the members leave rows out, so their spread measures their doubt


def plan_members(method: Method, key: Key, problem: Problem, members: int, rng: Rng) -> Plan:
    """The rows that each member learns from, and where honest predictions will come from."""
    count = int(problem.num_rows)
    groups = np.arange(count) if problem.groups is None else np.asarray(problem.groups)[:count]
    enough = members > 1 and count >= _FEWEST_ROWS
    if isinstance(method, Growth) and method.has_thresholds and enough:
        problems: list[Problem] = []
        while len(problems) < members:
            folds = group_folds(groups, rng)[: members - len(problems)]
            problems += [without_rows(problem, fold) for fold in folds]
        weights = [np.asarray(each.weight)[:count] for each in problems]
        rows = sample_rows(problem, functools.reduce(np.minimum, weights) == 0, rng)
        room = round_up(len(problem.x) * (_FOLDS - 1) // _FOLDS, 16)
        method = replace(method, max_rows=min(method.max_rows, room, MOST_SAMPLED))
        return Plan(method, problems, rows, np.array([w[rows] == 0 for w in weights]), apart=True)

    program = compiler.compiled(_unseen_rows, optimise=count > _MANY_ROWS)
    unseen = jax.device_get(program(method, key, problem, np.zeros(members, bool)))
    if unseen is not None and unseen.any(axis=0).sum() >= min(0.4 * count, _ENOUGH_ROWS):
        rows = sample_rows(problem, unseen.any(axis=0), rng)
        return Plan(method, [problem] * members, rows, unseen[:, rows])
    rows = sample_rows(problem, np.asarray(problem.weight), rng)
    folds = []
    if problem.groups is not None:
        folds = group_folds(groups, rng) * min(members, 3)  # an ensemble errs less than a probe
    elif _FEWEST_ROWS <= count < _MANY_ROWS:
        some, size = (4, count // 5) if count < 1000 else (2, min(count // 8, 512, len(rows) // 2))
        folds = list(rows[: some * size].reshape(some, size))
    probes = [without_rows(problem, fold) for fold in folds]
    return Plan(method, [problem] * members + probes, rows, folds=tuple(folds))


def honest_errors(fitted: Fitted, table: EncodedTable, solved: Solution, plan: Plan) -> HeldOut:
    """`solved` holds the members, and then the probes."""
    model: Any = fitted.model
    (method, _, rows, unseen, folds, apart), problem = plan, table.problem
    count, scale, sample = len(fitted.info.status), fitted.scale, Sample.of(problem, rows)

    def outputs(probe: int, x: Floats) -> Floats:
        # An ensemble of a probe's copies has the shape that predicting will compile anyway.
        copies = jax.tree.map(lambda leaf: leaf[[count + probe] * count], solved.network)
        weights: Any = np.full(count, 1 / count, problem.x.dtype)
        one = replace(fitted, model=Model(model.units, copies, weights))
        return scale.bounded(scale.standardise(one.unbounded(x)))

    each = np.asarray(solved.held_out)[:count, rows]
    (mean, disagreement), excess = _out_of_bag(each, model.member_weights, unseen)
    mean, left_out = scale.bounded(mean), [np.isin(rows, fold) for fold in folds]
    errors = sample.y - through_link(mean, method)
    variance = np.average(errors**2, axis=0, weights=sample.weight)
    factor = 1.0 if method.link != "identity" else max(1 - excess / (variance.sum() + 1e-30), 0.5)
    factor **= 0.5
    if folds:
        sums, counts = np.zeros_like(mean), np.sum(left_out, axis=0)
        for probe, some in enumerate(left_out):
            sums[some] += outputs(probe, sample.x[some]) if some.any() else 0
        probed = counts > 0
        answers = np.where(probed[:, None], sums / np.maximum(counts, 1)[:, None], mean)
        if sample.groups is not None:
            mean, disagreement = answers, np.zeros_like(mean)
        elif method.loss is not None:
            # Leaving a row out undoes its pull on the readout, but not its part in choosing
            # neurons. The probes show how many times that pull the whole of its influence is.
            seen = scale.standardise(fitted.unbounded(sample.x))
            pull, whole = seen - mean, seen - answers
            products, squares = np.sum(pull * whole, axis=1), np.sum(pull**2, axis=1)
            mean = seen - max(_quotient(products, squares, sample.weight * probed), 1) * pull
        else:
            theirs, own = ((sample.y - predicted)[probed] for predicted in (answers, mean))
            most = most_inflation(fitted.info, float(problem.effective_rows))
            factor = min(inflation(theirs, own, sample.weight[probed], count), most)
    linear: Any = table.linear
    added = linear.values[rows] / linear.sizes[rows] / scale.spread
    doubt: Any = variance * scale.spread**2  # N times the variance of an intercept
    if fitted.labels and method.loss:  # the slope of the link is about the errors' variance
        doubt = 1 / (variance + 1e-3)
    doubt *= 1 if method.link == "identity" else _SHRUNK
    doubt = doubt / float(problem.effective_rows) if apart else None
    return HeldOut(sample, Estimate(mean, disagreement), factor * linear.inflation, added, doubt)


def _out_of_bag(each: Floats, weights: Any, unseen: Values | None) -> tuple[Estimate, float]:
    """The mean of the `unseen` held-out predictions, if any are, or else of all the members'.

    A mean of a few members errs more than the mean of all, by the variance that is returned too.
    """
    if unseen is None or unseen.all():
        return Estimate.of(each, weights), 0.0
    counts, mask = unseen.sum(axis=0)[:, None], unseen[:, :, None]
    mean = np.sum(each * mask, axis=0, dtype=np.float64) / counts
    noise = np.sum(mask * (each - mean) ** 2) / max(np.sum(counts - 1), 1)
    return Estimate(mean, np.zeros_like(mean)), noise * np.mean(1 / counts - 1 / len(each))


def _unseen_rows(method: Method, key: Key, problem: Problem, members: Any) -> Any:
    keys = jax.random.split(key, len(members))
    return jax.lax.map(lambda key: method.unseen_rows(key, problem), keys)


def group_folds(groups: Ints, rng: Rng) -> list[Ints]:
    """The rows that each fit leaves out: every group once. A fit needs two rows to learn from."""
    count = groups.max() + 1
    fold = rng.permutation(count)[groups] % _FOLDS
    folds = [np.flatnonzero(fold == each) for each in range(min(count, _FOLDS))]
    return [rows for rows in folds if len(groups) - len(rows) >= 2]


def inflation(probe: Floats, held_out: Floats, weight: Floats, members: int) -> float:
    """Compare the (rows, outputs) residuals of the probes with the model's own on the same rows.

    A probe errs like a single member, so for one member the answer is the ratio of the norms. An
    ensemble averages a member's own noise away. That noise is uncorrelated with the ensemble's
    residuals, so there the answer is the slope of one residual on the other.
    """
    own, theirs = np.sum(held_out**2, axis=1), np.sum(probe**2, axis=1)
    # The slope's weights must not look at the probe's noise, or they would correlate with it.
    slope = _quotient(np.sum(probe * held_out, axis=1), own, weight * _damping(own))
    ratio = np.sqrt(_quotient(theirs, own, weight * _damping(own + theirs)))
    return float(max(slope + (ratio - slope) / members, 1))


def most_inflation(info: Info, rows: float) -> float:
    """What choosing the neurons could explain. A probe that is worse still just drew badly.

    The best of t useless neurons removes about 2 ln(t) / N of the training MSE, and adds as much
    to the true one. So each neuron kept multiplies the ratio of their roots by exp(2 ln(t) / N).
    """
    kept = float(np.mean(np.asarray(info.num_neurons))) + 1
    tries = 1 + float(np.mean(np.asarray(info.num_tried))) / kept
    return float(np.exp(min(2 * kept * np.log(tries) / rows, 50)))


def _damping(size: Floats) -> Floats:
    """Weights under which no row counts for more than the 90th percentile of `size`."""
    cap = np.quantile(size, 0.9) + 1e-12
    return np.asarray(cap / np.maximum(size, cap))


def _quotient(above: Floats, below: Floats, weight: Floats) -> float:
    """Of two weighted means. Errors at the level of rounding have a quotient of 1."""
    top, bottom = (np.average(each, weights=weight) + 1e-12 for each in (above, below))
    return float(top / bottom)


def fit_plan(spec: Spec, key: Key, plan: Plan, problem: Problem, progress: Any) -> Solution:
    """`fit_members`. If the penalty is open, under the plan's or else under the heavy one.

    Among many smooth, independent columns the search finds false rules without end, and a heavier
    penalty is both quicker and better. Elsewhere, members that overfit a little average to a better
    model. So the light penalty stays unless the evidence against it is strong.
    """
    method: Any = plan.method
    fit = functools.partial(fit_members, key, plan.problems, n_jobs=spec.n_jobs)
    share = _FIRST / len(plan.problems)
    # The choice goes by squared errors, which say little of a quantile or of skewed amounts.
    comparable = plan.apart and share < 1 and (method.loss is None or method.loss.of_classes)
    if spec.penalty is not None or not comparable:
        return fit(method, progress=progress)

    def between(start: float, end: float) -> Progress | None:
        return progress and (lambda done: progress(end - (end - start) * (1 - done)))

    first = fit(method, which=slice(_FIRST), progress=between(0, share))
    if np.mean(first.info.num_neurons) >= _MANY_RULES:
        bic = with_changes(method.rule[0], {"penalty": number("penalty", _HEAVY)})
        heavy = replace(method, rule=(bic,))
        smaller = fit(heavy, which=slice(_FIRST), progress=between(share, share))
        if _clearly_better(smaller, first, plan, problem):
            method, first = heavy, smaller
    others = fit(method, which=slice(_FIRST, None), progress=between(share, 1))
    return jax.tree.map(lambda *parts: np.concatenate(parts), first, others)  # type: ignore[no-any-return]


def _clearly_better(one: Solution, other: Solution, plan: Plan, problem: Problem) -> bool:
    """A paired test of the squared errors, on the rows that the members never saw."""
    members, places = np.nonzero(np.asarray(plan.unseen)[:_FIRST])
    rows = plan.rows[places]
    y, weight = np.asarray(problem.y)[rows], np.asarray(problem.weight)[rows]
    answers = (np.asarray(each.held_out)[members, rows] for each in (one, other))
    ours, theirs = (y - through_link(each, plan.method) for each in answers)
    gains = weight * np.sum(theirs**2 - ours**2, axis=1, dtype=float)
    return bool(gains.sum() > _EVIDENCE * np.sqrt(gains @ gains * float(problem.design_effect)))
