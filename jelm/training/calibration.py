"""From honest errors on the training rows to intervals and probabilities.

A probe is one more member, fitted without a fold of the rows. Its errors on that fold are honest,
and show by what factor to inflate the leave-one-out errors of the model itself. Where rows come
in groups, leaving one row out says little, and the probes' errors are used as they are.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import expit

from jelm.core.model import Model
from jelm.core.settings import reproducible
from jelm.core.types import Info, Key, Method, Problem, Solution
from jelm.runtime import compiler
from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.encoder import Encoder
from jelm.tabular.fitted import Fitted
from jelm.tabular.intervals import Estimate, Sample
from jelm.tabular.probabilities import Softmax
from jelm.tabular.targets import by_target
from jelm.training.dependence import design_effect
from jelm.training.encoding import EncodedTable
from jelm.training.intervals import intervals_for

_MOST_ROWS = 8192
_MOST_CELLS = 2**21
_GROUP_FOLDS = 5
_FEWEST_ROWS = 10
_ENOUGH_ROWS = 1000  # to calibrate on
_MANY_ROWS = 50_000  # a few hundred neurons cannot flatter themselves on this many


class HeldOut(NamedTuple):
    """How a model would do on a sample of its rows, had it not seen them."""

    sample: Sample
    estimate: Estimate
    inflation: float = 1.0  # true errors are this many times those of the estimate
    linear: Floats | float = 0.0  # what the linear part adds to the estimate and to `sample.y`


def sample_size(problem: Problem) -> int:
    return min(
        _MOST_ROWS, max(_MOST_CELLS // (int(problem.inputs_in_use) + problem.y.shape[1]), 2048)
    )


def sample_rows(problem: Problem, usable: Values, rng: np.random.Generator) -> Ints:
    """The rows to calibrate on, in random order, from those where `usable` is not zero."""
    rows = np.flatnonzero(usable if usable.any() else problem.weight)
    return rng.choice(rows, min(len(rows), sample_size(problem)), replace=False)


def calibrated(fitted: Fitted, held_out: HeldOut, method: Method) -> Fitted:
    """The model, with its intervals or its probabilities."""
    (sample, (mean, disagreement), inflation, linear), scale = held_out, fitted.scale
    if not fitted.labels:
        return replace(
            fitted, intervals=intervals_for(sample, mean, disagreement, inflation, linear)
        )
    _, y, weight, groups = sample
    if method.logistic:
        errors, truth, honest = y - expit(mean), y, scale.restore(mean)
    else:
        errors, truth = y - mean, scale.restore(y) + linear * scale.spread
        honest = scale.restore(y - inflation * errors) + linear * scale.spread
    weight = weight / weight.max()
    worth = weight * weight.sum() / np.sum(weight**2) / design_effect(groups, weight, errors)
    logarithmic = method.gives_probabilities and not fitted.linear
    pairs = zip(by_target(honest, fitted.labels), by_target(truth, fitted.labels), strict=True)
    softmaxes = (
        Softmax.fit(given, true, worth, logarithmic, method.logistic) for given, true in pairs
    )
    return replace(fitted, softmaxes=tuple(softmaxes))


def choose_rows(
    method: Method, key: Key, problem: Problem, members: int, rng: np.random.Generator
) -> tuple[Ints, Values | None, list[Ints]]:
    """The rows to calibrate on, and where their honest predictions come from.

    That is either a mask of the members that hold out each of them, or else the rows that each
    probe leaves out.
    """
    count = int(problem.num_rows)
    with reproducible():
        program = compiler.compiled(_unseen_rows, optimise=count > _MANY_ROWS)
        unseen = jax.device_get(program(method, key, problem, np.zeros(members, bool)))
    if unseen is not None and unseen.any(axis=0).sum() >= min(0.4 * count, _ENOUGH_ROWS):
        rows = sample_rows(problem, unseen.any(axis=0), rng)
        return rows, unseen[:, rows], []
    rows = sample_rows(problem, np.asarray(problem.weight), rng)
    if problem.groups is None:
        return rows, None, row_folds(count, rows)
    each = min(members, 3)  # an ensemble errs less than one probe does
    return rows, None, group_folds(np.asarray(problem.groups)[:count], rng) * each


def _out_of_bag(
    sample: Sample, each: Floats, weights: Any, unseen: Values | None
) -> tuple[Estimate, float]:
    """From each member's held-out predictions, of which only the `unseen` count, if any are."""
    if unseen is None or unseen.all():
        return Estimate.of(each, weights), 1.0
    counts, mask = unseen.sum(axis=0)[:, None], unseen[:, :, None]
    mean = np.sum(each * mask, axis=0, dtype=np.float64) / counts
    # A mean of a few members errs more than the mean of all, by the members' own noise.
    noise = np.sum(mask * (each - mean) ** 2) / max(np.sum(counts - 1), 1)
    excess = noise * np.mean(1 / counts - 1 / len(each))
    error = np.mean(np.sum((sample.y - mean) ** 2, axis=1)) + 1e-30
    return Estimate(mean, np.zeros_like(mean)), max(1 - excess / error, 0.5) ** 0.5


def honest_errors(
    fitted: Fitted,
    table: EncodedTable,
    solved: Solution,
    rows: Ints,
    unseen: Values | None,
    folds: list[Ints],
    logistic: bool,
) -> HeldOut:
    """From the members, the probes that follow them in `solved`, and what `choose_rows` gave."""
    model: Any = fitted.model
    count, scale, sample = len(fitted.info.status), fitted.scale, Sample.of(table.problem, rows)

    def outputs(probe: int, x: Floats) -> Floats:
        # An ensemble of a probe's copies has the shape that predicting will compile anyway.
        copies = jax.tree.map(lambda leaf: leaf[[count + probe] * count], solved.network)
        weights: Any = np.full(count, 1 / count, table.problem.x.dtype)
        one = replace(fitted, model=Model(model.units, copies, weights))
        return scale.bounded(scale.standardise(one.unbounded(x)))

    each = np.asarray(solved.held_out)[:count, rows]
    (mean, disagreement), factor = _out_of_bag(sample, each, model.member_weights, unseen)
    mean, left_out = scale.bounded(mean), [np.isin(rows, fold) for fold in folds]
    if folds:
        sums, counts = np.zeros_like(mean), np.sum(left_out, axis=0)
        for probe, some in enumerate(left_out):
            sums[some] += outputs(probe, sample.x[some]) if some.any() else 0
        probed = counts > 0
        answers = np.where(probed[:, None], sums / np.maximum(counts, 1)[:, None], mean)
        if sample.groups is not None:
            mean, disagreement = answers, np.zeros_like(mean)
        elif logistic:
            # Leaving a row out undoes its pull on the readout, but not its part in choosing
            # neurons. The probes show how many times that pull the whole of its influence is.
            seen = scale.standardise(fitted.unbounded(sample.x))
            pull, whole = seen - mean, seen - answers
            products, squares = np.sum(pull * whole, axis=1), np.sum(pull**2, axis=1)
            mean = seen - max(_quotient(products, squares, sample.weight * probed), 1) * pull
        else:
            theirs, own = ((sample.y - predicted)[probed] for predicted in (answers, mean))
            most = most_inflation(fitted.info, float(table.problem.effective_rows))
            factor = min(inflation(theirs, own, sample.weight[probed], count), most)
    assert table.linear is not None
    added = table.linear.values[rows] / scale.spread
    return HeldOut(sample, Estimate(mean, disagreement), factor * table.linear.inflation, added)


def _unseen_rows(method: Method, key: Key, problem: Problem, members: Any) -> Any:
    keys = jax.random.split(key, len(members))
    return jax.lax.map(lambda key: method.unseen_rows(key, problem), keys)


def row_folds(rows: int, sampled: Ints) -> list[Ints]:
    """For each probe, the rows that it leaves out, from a shuffled sample of them."""
    if not _FEWEST_ROWS <= rows < _MANY_ROWS:
        return []
    probes, size = (4, rows // 5) if rows < 1000 else (2, min(rows // 8, 512, len(sampled) // 2))
    return list(sampled[: probes * size].reshape(probes, size))


def group_folds(groups: Ints, rng: np.random.Generator) -> list[Ints]:
    """The same, so that every group is left out once. A probe needs two rows to learn from."""
    count = groups.max() + 1
    fold = rng.permutation(count)[groups] % _GROUP_FOLDS
    folds = [np.flatnonzero(fold == each) for each in range(min(count, _GROUP_FOLDS))]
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
    damping: Floats = cap / np.maximum(size, cap)
    return damping


def _quotient(above: Floats, below: Floats, weight: Floats) -> float:
    """Of two weighted means. Errors at the level of rounding have a quotient of 1."""
    return float(
        (np.average(above, weights=weight) + 1e-12) / (np.average(below, weights=weight) + 1e-12)
    )


def typical_rows(weight: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Rows in a random order that are evenly spaced in the running sum of their weights."""
    order, count = rng.permutation(len(weight)), min(most, len(weight))
    marks = (np.arange(count) + 0.5) / count * weight.sum()
    return np.asarray(order[np.searchsorted(np.cumsum(weight[order]), marks)])


def usage_rows(x: Floats, weight: Floats, encoder: Encoder) -> Floats:
    """The rows for `Fitted.importances`. A wide table takes fewer for each column."""
    most = min(max(2**16 // len(encoder.schema.kinds), 16), 512)
    return x[typical_rows(weight, most, np.random.default_rng(0))]
