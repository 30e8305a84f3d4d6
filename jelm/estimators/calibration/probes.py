"""Leave-one-out errors are too small once the same rows have chosen the neurons.

A probe is one more member, fitted without a fold of the rows. Its errors on that fold are honest,
and show by what factor to inflate the leave-one-out errors of the model itself. Where rows come
in groups, leaving one row out says little, and the probes' errors are used as they are.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jelm.core.settings import reproducible
from jelm.core.types import Info, Key, Method, Problem
from jelm.estimators.arrays import Floats, Ints, Values
from jelm.estimators.calibration.sample import Estimate, HeldOut, Sample, sample_rows
from jelm.runtime import compiler

_GROUP_FOLDS = 5
_FEWEST_ROWS = 10
_ENOUGH_ROWS = 1000  # to calibrate on
_MANY_ROWS = 50_000  # a few hundred neurons cannot flatter themselves on this many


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


def out_of_bag(sample: Sample, each: Floats, weights: Floats, unseen: Values | None) -> HeldOut:
    """From each member's held-out predictions, of which only the `unseen` count, if any are."""
    if unseen is None or unseen.all():
        return HeldOut(sample, Estimate.of(each, weights))
    counts, mask = unseen.sum(axis=0)[:, None], unseen[:, :, None]
    mean = np.sum(each * mask, axis=0, dtype=np.float64) / counts
    # A mean of a few members errs more than the mean of all, by the members' own noise.
    noise = np.sum(mask * (each - mean) ** 2) / max(np.sum(counts - 1), 1)
    excess = noise * np.mean(1 / counts - 1 / len(each))
    error = np.mean(np.sum((sample.y - mean) ** 2, axis=1)) + 1e-30
    return HeldOut(sample, Estimate(mean, np.zeros_like(mean)), max(1 - excess / error, 0.5) ** 0.5)


def corrected(
    held_out: HeldOut,
    unseen: list[Values],
    outputs: Callable[[int | None, Floats], Floats],
    info: Info,
    effective_rows: float,
    log_odds: bool,
) -> HeldOut:
    """Correct `held_out` by the probes. `unseen` marks, for each, the sample's rows it left out.

    `outputs(probe, x)` gives a probe's outputs, or for None those of the model itself.
    """
    sample, mean = held_out.sample, held_out.estimate.mean
    sums, counts = np.zeros_like(mean), np.sum(unseen, axis=0)[:, None]
    for probe, rows in enumerate(unseen):
        if rows.any():
            sums[rows] += outputs(probe, sample.x[rows])
    answers = np.where(counts > 0, sums / np.maximum(counts, 1), mean)
    if sample.groups is not None:
        return HeldOut(sample, Estimate(answers, np.zeros_like(mean)))
    probed = counts[:, 0] > 0
    if log_odds:
        # Leaving a row out undoes its pull on the readout, but not its part in choosing neurons.
        # The probes show how many times that pull the whole of its influence is.
        fitted = outputs(None, sample.x)
        pull, whole = fitted - mean, fitted - answers
        products, squares = np.sum(pull * whole, axis=1), np.sum(pull**2, axis=1)
        factor = _quotient(products, squares, sample.weight * probed)
        return HeldOut(sample, Estimate(fitted - max(factor, 1) * pull, np.zeros_like(mean)))
    theirs, own = ((sample.y - predicted)[probed] for predicted in (answers, mean))
    factor = inflation(theirs, own, sample.weight[probed], len(info.status))
    return held_out._replace(inflation=min(factor, most_inflation(info, effective_rows)))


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
