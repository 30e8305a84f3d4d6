"""From honest errors on the training rows to intervals, probabilities and a true intercept."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from jelm.core.types import Method, Problem
from jelm.tabular.cells import Floats, Ints, Rows, Values, take
from jelm.tabular.encoder import Encoder, chunks
from jelm.tabular.fitted import Fitted, staged_answers
from jelm.tabular.rule_set import RuleSet
from jelm.tabular.targets import by_target
from jelm.tabular.uncertainty import Estimate, Sample, Softmax
from jelm.training.intervals import intervals_for, warn_if_wild
from jelm.training.odd_rows import design_effect

_MOST_ROWS = 8192
_MOST_CELLS = 2**21


class HeldOut(NamedTuple):
    """How a model would do on a sample of its rows, had it not seen them."""

    sample: Sample
    estimate: Estimate
    inflation: float = 1.0  # true errors are this many times those of the estimate
    linear: Floats | float = 0.0  # what the linear part adds to the estimate and to `sample.y`
    doubt: Floats | None = None  # as in `Background`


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
    return replace(fitted, scale=scale), held_out._replace(
        sample=sample._replace(y=sample.y - shift)
    )


def balanced(fitted: Fitted, rows: Rows, weight: Floats, mean: Floats) -> Fitted:
    """Under a log link, scale the predictions so that they have the target's `mean` on `rows`."""
    pieces, stage = chunks(len(rows), fitted.num_inputs), fitted.encoder.stage
    total = sum(weight[some] @ staged_answers(fitted, stage(take(rows, some))) for some in pieces)
    shift, scale, model = np.log(mean * weight.sum() / total), fitted.scale, fitted.model
    if isinstance(model, RuleSet):
        model = replace(model, intercepts=model.intercepts + shift / model.shares.sum())
    centre, low, high = (each + shift for each in (scale.centre, scale.low, scale.high))
    return replace(fitted, model=model, scale=replace(scale, centre=centre, low=low, high=high))


def typical_rows(weight: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Rows in a random order that are evenly spaced in the running sum of their weights."""
    order, count = rng.permutation(len(weight)), min(most, len(weight))
    marks = (np.arange(count) + 0.5) / count * weight.sum()
    return np.asarray(order[np.searchsorted(np.cumsum(weight[order]), marks)])


def usage_rows(x: Floats, weight: Floats, encoder: Encoder) -> Floats:
    """The rows for `Fitted.importances`. A wide table takes fewer for each column."""
    most = min(max(2**16 // len(encoder.schema.kinds), 16), 512)
    return x[typical_rows(weight, most, np.random.default_rng(0))]
