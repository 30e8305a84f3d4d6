"""Choose a few of an ensemble's rules: forward selection, with tuning between the additions."""

import numpy as np

from jelm.estimators.arrays import Floats, Ints
from jelm.explain.rule_sum import RuleSum
from jelm.explain.simplifying.goals import Goal, Miss
from jelm.explain.simplifying.tuning import RIDGE, Few, tuned

_MOST_CANDIDATES = 4096
_STAGES = 6  # in which the rules are added
_EXCHANGES = 3  # of a stage's worth of the least useful rules for new ones
_READABLE = 20  # rules; a model of no more is for reading, so it prefers rules of few factors
_DISCOUNT = 0.8  # on such a model's gain from a rule, for each of the rule's factors
_STEPS, _LAST_STEPS = 5, 20


def choose(total: RuleSum, columns: Floats, goal: Goal, most: int) -> Few:
    """At most `most` rules that suit `goal`, on `columns` shaped (inputs, rows)."""
    candidates = _candidates(total)
    outputs, batch = candidates.hidden(columns)[1:], -(-most // _STAGES)
    outputs[outputs < 1e-9] = 0  # products of subnormal numbers are slow
    discounts = _DISCOUNT ** (np.count_nonzero(candidates.slopes, axis=1) * (most <= _READABLE))

    def extended(few: Few, miss: Miss, count: int) -> tuple[Few, Miss]:
        best = _best(outputs, candidates.signs, discounts, few.hidden(columns), miss, count)
        new = candidates.take(best)
        new = new._replace(readout=new.readout[1:])
        return tuned(
            Few._make(map(np.concatenate, zip(few, new, strict=True))), columns, goal, _STEPS
        )

    few, miss = tuned(candidates.take(np.arange(0)), columns, goal, _LAST_STEPS)
    for start in range(0, most, batch):
        few, miss = extended(few, miss, min(batch, most - start))
    for _ in range(_EXCHANGES):
        tried = _pruned(*extended(few, miss, batch), columns, most)
        tried, its_miss = tuned(tried, columns, goal, _STEPS)
        few, miss = (tried, its_miss) if its_miss.loss < miss.loss else (few, miss)
    few = tuned(few, columns, goal, _LAST_STEPS)[0]
    return few.take(np.flatnonzero(few.readout[1:].any(axis=1)))


def _candidates(total: RuleSum) -> Few:
    """The distinct rules, the largest effects first, and then each factor on its own.

    If every rule moves the outputs one way with an input, the chosen rules must do so too. That
    keeps any monotonic constraint.
    """
    directions = np.sign(total.slopes)[:, :, None] * np.sign(total.weights)[:, None]
    rises, falls = (
        np.bincount(total.inputs.ravel(), (sign * directions > 0).any(axis=2).ravel()) > 0
        for sign in (1, -1)
    )
    table = np.stack(total[:3], axis=-1)[np.argsort(-np.abs(total.weights).sum(axis=1))]
    singles = np.pad(table.reshape(-1, 1, 3), [(0, 0), (0, table.shape[1] - 1), (0, 0)])
    table = np.concatenate([table, singles[singles[:, 0, 2] != 0]])
    table[table[:, :, 2] == 0] = 0
    first = np.unique(table, axis=0, return_index=True)[1]
    inputs, thresholds, slopes = table[np.sort(first)[:_MOST_CANDIDATES]].transpose(2, 0, 1)
    inputs = inputs.astype(int)
    signs = np.sign(np.sum(np.sign(slopes) * (1.0 * rises - falls)[inputs], axis=1))
    return Few(inputs, thresholds, slopes, signs, np.zeros((1 + len(signs), len(total.intercept))))


def _best(
    outputs: Floats, signs: Floats, discounts: Floats, hidden: Floats, miss: Miss, count: int
) -> Ints:
    """The `count` candidates that, one after another, lower the loss most, to second order."""
    root = np.sqrt(miss.curvature.mean(axis=0) + 1e-30)
    basis = np.linalg.qr((hidden * root).T)[0].T
    residual = -miss.slope / root
    residual -= residual @ basis.T @ basis

    def overlaps(vectors: Floats) -> Floats:
        return np.asarray(outputs @ (vectors * root).T.astype(outputs.dtype), np.float64)

    lengths = np.einsum("cn,cn,n->c", outputs, outputs, (root**2).astype(outputs.dtype))
    floor = 1e-5 * lengths + RIDGE * miss.loss + 1e-12  # for rounding, and the ridge
    left, pulls = lengths - np.sum(overlaps(basis) ** 2, axis=1), overlaps(residual)
    chosen: list[int] = []
    for _ in range(min(count, len(outputs))):
        gains = np.sum(pulls**2 * (signs[:, None] * pulls >= 0), axis=1) / (left.clip(0) + floor)
        gains *= discounts
        gains[chosen] = 0
        if gains.max() <= 1e-4 * miss.loss + 1e-9:
            break
        chosen.append(int(gains.argmax()))
        new = outputs[chosen[-1]] * root
        new -= new @ basis.T @ basis
        new /= np.linalg.norm(new) + 1e-30
        basis, overlap = np.vstack([basis, new]), overlaps(new)
        left, pulls = left - overlap**2, pulls - np.outer(overlap, residual @ new)
    return np.array(chosen, int)


def _pruned(few: Few, miss: Miss, columns: Floats, most: int) -> Few:
    """Drop the rules that the others make up for best, and let them make up for it."""
    rooted = few.hidden(columns) * np.sqrt(miss.curvature.mean(axis=0))
    inverse = np.linalg.inv(rooted @ rooted.T + (RIDGE * miss.loss + 1e-12) * np.eye(len(rooted)))
    while len(few.inputs) > most:
        worst = 1 + np.argmin((np.sum(few.readout**2, axis=1) / np.diag(inverse))[1:])
        shift, kept = inverse[worst] / inverse[worst, worst], np.arange(len(inverse)) != worst
        readout = few.readout - np.outer(shift, few.readout[worst])
        readout[np.r_[0, few.signs][:, None] * readout < 0] = 0
        inverse = (inverse - np.outer(shift, inverse[worst]))[kept][:, kept]
        few = few._replace(readout=readout).take(np.flatnonzero(kept[1:]))
    return few
