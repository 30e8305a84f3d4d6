"""From honest errors on the training rows to intervals, probabilities and a true intercept.

The intervals are conformal: a quantile of held-out errors, each divided by its expected size.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from jelm.core.types import Method, Problem
from jelm.spelling import warn
from jelm.tabular.cells import Floats, Ints, Rng, Rows, Values, take
from jelm.tabular.encoder import Encoder, chunks
from jelm.tabular.fitted import Fitted, staged_answers
from jelm.tabular.rule_set import RuleSet
from jelm.tabular.targets import by_target
from jelm.tabular.uncertainty import Clues, Estimate, Intervals, Sample, Softmax
from jelm.training.odd_rows import design_effect, group_means

_MOST_ROWS = 8192
_MOST_CELLS = 2**21
_MOST_INPUTS = 32
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_PENALTIES = 10.0 ** np.arange(0.5, 5, 0.5)
_FLOOR = 0.2  # of the mean error, added before taking logarithms
_MOST_SCORES = 2000
_USUAL_COVERAGE = 0.9
_LEAST_COVERAGE = 0.88  # near each knot
_MOST_WIDENING = 2
# The least that the features made from the model's own outputs are divided by, to standardise them.
# A nearly constant model's leave-one-out prediction is −yᵢ / (n − 1). Divided by its tiny standard
# deviation it would be yᵢ itself, and give away the error whose size is to be predicted.
_LEAST_SPREADS = 0.25, 1, *[0.7] * len(_KNOTS)
_LEAST_INPUT_SPREAD = 0.05  # |x| of an even 0/1 column barely varies: its slope could overflow exp


class HeldOut(NamedTuple):
    """How a model would do on a sample of its rows, had it not seen them."""

    sample: Sample
    estimate: Estimate
    inflation: float = 1.0  # true errors are this many times those of the estimate
    linear: Floats | float = 0.0  # what the linear part adds to the estimate and to `sample.y`
    doubt: Floats | None = None  # as in `Background`


def sample_size(problem: Problem) -> int:
    width = int(problem.inputs_in_use) + problem.y.shape[1]
    return min(_MOST_ROWS, max(_MOST_CELLS // width, 2048))


def sample_rows(problem: Problem, usable: Values, rng: Rng) -> Ints:
    """The rows to calibrate on, in random order, from those where `usable` is not zero."""
    rows = np.flatnonzero(usable if usable.any() else problem.weight)
    return rng.choice(rows, min(len(rows), sample_size(problem)), replace=False)


def calibrated(fitted: Fitted, held_out: HeldOut, method: Method) -> Fitted:
    """The model, with its intervals or its probabilities."""
    (sample, (mean, disagreement), inflation, linear, _), scale = held_out, fitted.scale
    if not fitted.labels:
        errors = sample.y - through_link(mean, method)
        if method.loss is None:
            for y, error in zip((sample.y + linear).T, errors.T, strict=True):
                warn_if_wild(y, error, sample.weight)
        estimate = Estimate(mean + linear, disagreement)
        return replace(fitted, intervals=intervals_for(sample, estimate, errors, inflation))
    _, y, weight, groups = sample
    if log_odds := method.loss is not None:
        errors, truth, honest = y - through_link(mean, method), y, scale.restore(mean)
    else:
        errors, truth = y - mean, scale.restore(y) + linear * scale.spread
        honest = scale.restore(y - inflation * errors) + linear * scale.spread
    weight = weight / weight.max()
    worth = weight * weight.sum() / np.sum(weight**2) / design_effect(groups, weight, errors)
    logarithmic = method.gives_probabilities and not fitted.linear
    pairs = zip(by_target(honest, fitted.labels), by_target(truth, fitted.labels), strict=True)
    softmaxes = (Softmax.fit(given, true, worth, logarithmic, log_odds) for given, true in pairs)
    return replace(fitted, softmaxes=tuple(softmaxes))


def through_link(outputs: Floats, method: Method) -> Floats:
    """A network's outputs as predictions of its `Problem`'s target."""
    inverses: dict[str, Any] = {"log": np.exp, "logit": expit, "softmax": lambda f: softmax(f, 1)}
    return np.asarray(inverses.get(method.link, np.asarray)(outputs))


def at_quantile(fitted: Fitted, held_out: HeldOut, method: Method) -> tuple[Fitted, HeldOut]:
    """Move a quantile's predictions so that the share of new targets below them is the one asked.

    Rounding the loss's corner moves them outward, and fitting the noise moves them inward.
    """
    if method.loss is None or (level := method.loss.level) is None:
        return fitted, held_out
    sample = held_out.sample
    errors = sample.y - held_out.estimate.mean
    shift = np.quantile(errors, float(level), axis=0, weights=sample.weight, method="inverted_cdf")
    scale = replace(fitted.scale, centre=fitted.scale.centre + shift * fitted.scale.spread)
    moved = held_out._replace(sample=sample._replace(y=sample.y - shift))
    return replace(fitted, scale=scale), moved


def balanced(fitted: Fitted, rows: Rows, weight: Floats, mean: Floats) -> Fitted:
    """Under a log link, scale the predictions so that they have the target's `mean` on `rows`."""
    pieces, stage = chunks(len(rows), fitted.num_inputs), fitted.encoder.stage
    total = sum(weight[some] @ staged_answers(fitted, stage(take(rows, some))) for some in pieces)
    shift, scale, model = np.log(mean * weight.sum() / total), fitted.scale, fitted.model
    if isinstance(model, RuleSet):
        model = replace(model, intercepts=model.intercepts + shift / model.shares.sum())
    centre, low, high = (each + shift for each in (scale.centre, scale.low, scale.high))
    return replace(fitted, model=model, scale=replace(scale, centre=centre, low=low, high=high))


def typical_rows(weight: Floats, most: int, rng: Rng) -> Ints:
    """Rows in a random order that are evenly spaced in the running sum of their weights."""
    order, count = rng.permutation(len(weight)), min(most, len(weight))
    marks = (np.arange(count) + 0.5) / count * weight.sum()
    return np.asarray(order[np.searchsorted(np.cumsum(weight[order]), marks)])


def usage_rows(x: Floats, weight: Floats, encoder: Encoder) -> Floats:
    """The rows for `Fitted.importances`. A wide table takes fewer for each column."""
    most = min(max(2**16 // len(encoder.schema.kinds), 16), 512)
    return x[typical_rows(weight, most, np.random.default_rng(0))]


def intervals_for(
    sample: Sample, held_out: Estimate, errors: Floats, inflation: float
) -> tuple[Intervals, ...]:
    """For each output. True errors are `inflation` times these, which are targets less answers."""
    outputs = zip(held_out.mean.T, held_out.disagreement.T, errors.T, strict=True)
    return tuple(fit_intervals(sample, Estimate(*e), error, inflation) for *e, error in outputs)


def fit_intervals(sample: Sample, held_out: Estimate, error: Floats, inflation: float) -> Intervals:
    """`held_out` and `error` have one value for each row of the sample."""
    x, weight = sample.x, sample.weight / sample.weight.mean()
    usual_error = float(np.mean(weight * np.abs(error)))
    size = np.log(np.abs(error) + _FLOOR * usual_error + 1e-12)
    size -= np.mean(weight * size)
    usual_disagreement = max(float(held_out.disagreement.mean()), usual_error / 20) + 1e-12
    knots, least = np.quantile(held_out.mean, _KNOTS), max(1, 50 / len(error))
    knots = knots if np.ptp(knots) > least else knots.mean() + least * np.linspace(-0.5, 0.5, 5)
    clues = Clues(_most_telling(x, weight * size), knots, usual_disagreement)
    evidence = clues(x, *held_out)
    least_spread = np.r_[np.full(2 * len(clues.inputs) + 1, _LEAST_INPUT_SPREAD), _LEAST_SPREADS]
    slopes, change = _ridge(evidence, least_spread, size, weight, sample.groups)
    expected = evidence @ slopes
    limits = np.array([expected.min(), expected.max()])
    scores = inflation * error / np.exp((expected + change).clip(*limits))
    alike = design_effect(sample.groups, weight, np.abs(scores)[:, None])

    # The ridge model fits the typical error, but coverage depends on the large ones.
    nearness = np.array([np.interp(held_out.mean, clues.knots, k) for k in np.eye(len(_KNOTS))])
    near = nearness**2 * weight + 1e-12
    usual = np.quantile(abs(scores), _USUAL_COVERAGE, weights=weight, method="inverted_cdf")
    corrections = _shortfalls(abs(scores) / (usual + 1e-30), near, alike, _USUAL_COVERAGE, 0.5)
    scores /= np.exp(corrections @ nearness)
    sides = np.array([_coverage_table(side * scores, weight, alike) for side in (-1, 1)])

    # Where most targets are exactly 0, the lowest predictions never miss, and leave all misses to
    # the others. Nor do those gain by averaging, as an `inflation` below 1 assumes.
    tails = 0.5 + np.array([-0.5, 0.5]) * _USUAL_COVERAGE
    below, above = abs(np.quantile(scores, tails, weights=weight, method="inverted_cdf")) + 1e-30
    ratios = np.maximum(-scores / below, scores / above) / np.clip(inflation, 0.9, 1)
    corrections += _shortfalls(ratios, near * (ratios > 1e-3) + 1e-12, alike, _LEAST_COVERAGE, 1)
    return Intervals(clues, slopes, limits, sides[:, 0], sides[:, 1], corrections)


def warn_if_wild(y: Floats, error: Floats, weight: Floats) -> None:
    """Say when a few targets that the model cannot predict make up much of all that it fits."""
    squares, y = np.sort(weight * error**2), y - np.average(y, weights=weight)
    worst = squares[-math.ceil(len(squares) / 50) :]
    far_out = len(squares) >= 20 and np.abs(error).max() > 10 * np.median(np.abs(error))
    if far_out and worst.sum() > max(0.4 * squares.sum(), 0.25 * weight @ y**2):
        warn(
            f"y has wild values: {len(worst):,} of {len(y):,} rows make up "
            f"{worst.sum() / squares.sum():.0%} of the squared error, so the fit may follow them "
            "and miss the rest. For counts or costs, Rule ELM's loss 'poisson', 'tweedie' or "
            "'gamma' still predicts the mean. Against outliers, its loss 'huber' helps."
        )


def _most_telling(x: Floats, size: Floats) -> Ints:
    if x.shape[1] <= _MOST_INPUTS:
        return np.arange(x.shape[1])
    strength = np.maximum(np.abs(size @ x), np.abs(size @ np.abs(x)))
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _shortfalls(ratios: Floats, weights: Floats, alike: float, aim: float, doubt: float) -> Floats:
    """For each set of weights, the logarithm of the factor by which the intervals are too narrow.

    `ratios` are of errors to their bounds. The `aim` is a coverage, less `doubt` standard errors.
    """
    rows = weights.sum(axis=1) / np.maximum(np.average(weights, 1, weights), 1) / alike
    levels = aim - doubt * np.sqrt(aim * (1 - aim) / rows)
    totals = np.cumsum(weights[:, (order := np.argsort(ratios))], axis=1)  # one sort serves all
    quantiles = ratios[order[list(map(np.searchsorted, totals, levels * totals[:, -1]))]]
    return np.asarray(np.log(quantiles.clip(1, _MOST_WIDENING)))


def _ridge(
    features: Floats, least_spread: Floats, target: Floats, weight: Floats, groups: Ints | None
) -> tuple[Floats, Floats]:
    """Slopes at the penalty of least PRESS, and how each row's fit moves if it is left out.

    A group leaves as one row, at its mean.
    """
    root = np.sqrt(weight)[:, None]
    centred = features - np.mean(weight[:, None] * features, axis=0)
    spread = np.maximum(np.sqrt(np.mean((root * centred) ** 2, axis=0)), least_spread)
    spread[spread < 1e-6] = np.inf
    centred /= spread
    values, vectors = np.linalg.eigh((root * centred).T @ (root * centred))
    axes, shrink = centred @ vectors, 1 / (values[:, None] + _PENALTIES)
    loadings = (axes.T @ (weight * target))[:, None] * shrink
    residual = target[:, None] - axes @ loadings
    total = weight if groups is None else np.bincount(groups, weight)[groups]
    leverage = total[:, None] * (group_means(groups, weight, axes) ** 2 @ shrink + 1 / len(weight))
    change = group_means(groups, weight, residual) * (1 - 1 / np.maximum(1 - leverage, 1e-3))
    best = np.argmin(weight @ (residual - change) ** 2)
    return vectors @ loadings[:, best] / spread, change[:, best]


def _coverage_table(scores: Floats, weight: Floats, alike: float) -> tuple[Floats, Floats]:
    """Sorted scores and their coverage. Of n equal rows, the i-th covers i / (n + alike)."""
    order = np.argsort(scores)
    new_row = alike * np.sum(weight**2) / weight.sum()
    coverages = np.cumsum(weight[order]) / (weight.sum() + new_row)
    kept = slice(None, None, -(1 + len(scores) // _MOST_SCORES))  # from the top, to keep the last
    return scores[order][kept][::-1].copy(), coverages[kept][::-1].copy()
