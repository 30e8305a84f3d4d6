"""What explaining needs to know of the training rows. The rows themselves are not kept."""

from dataclasses import replace

import numpy as np

from jelm.estimators.arrays import Floats
from jelm.estimators.encoding.rows import Rows, take
from jelm.estimators.fitted import Background, Fitted
from jelm.explain.products import Products
from jelm.explain.rule_sum import RuleSum, has_rules

_MOST_ROWS = 4096
_PERCENTILES = np.linspace(0, 1, 101)


def with_background(fitted: Fitted, rows: Rows, weight: Floats, seed: int) -> Fitted:
    """A model of any other kind of neuron is returned as it is."""
    if not has_rules(fitted):
        return fitted
    if len(weight) > _MOST_ROWS:  # evenly spaced in the weights' running sum, in a random order
        order = np.random.default_rng([seed, 2]).permutation(len(weight))
        marks = (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS * weight.sum()
        chosen = order[np.searchsorted(np.cumsum(weight[order]), marks)]
        rows, weight = take(rows, chosen), np.ones(_MOST_ROWS)
    encoder, total, share = fitted.encoder, RuleSum.of(fitted), weight / weight.sum()
    staged = encoder.stage(rows)
    x, products = encoder.encode(staged), Products(total.rules)
    means = np.zeros(products.count)
    for some, values in products.in_blocks(x):
        means += np.einsum("pn,n->p", values, share[some].astype(values.dtype))
    means[0] = 1
    texts = zip(encoder.texts, staged.places, strict=True)
    background = Background(
        means[products.places].astype(total.slopes.dtype),
        _clearances(total, x),
        np.array([_percentiles(column, share) for column in staged.numbers.T]),
        tuple(
            np.bincount(at + 1, share, len(text.levels) + 1)[1:].astype(float) for text, at in texts
        ),
        np.array([share @ part.terms(staged.numbers) for part in fitted.linear]),
    )
    return replace(fitted, background=background)


def background_of(fitted: Fitted) -> Background:
    if fitted.background is None:
        raise ValueError("this model holds no summary of its training rows: fit it again")
    return fitted.background


def check_background(fitted: Fitted) -> None:
    """Raises if a background from a file is not that of its model."""
    background, encoder = background_of(fitted), fitted.encoder
    count, depth = RuleSum.of(fitted).inputs.shape
    found = background.means.shape, background.clearances.shape, len(background.percentiles)
    levels = [len(text.levels) for text in encoder.texts]
    if (
        found != ((count, 2**depth), (count, depth), len(encoder.schema.numeric))
        or list(map(len, background.level_shares)) != levels
        or list(map(len, background.linear_means)) != [len(part.slots) for part in fitted.linear]
    ):
        raise ValueError("the summary of the training rows is not of these rules")


def _clearances(total: RuleSum, x: Floats) -> Floats:
    clearances = np.zeros_like(total.thresholds)
    for each in np.unique(total.inputs):
        values, on_it = np.r_[-np.inf, np.sort(x[:, each]), np.inf], total.inputs == each
        thresholds = np.nan_to_num(total.thresholds[on_it])
        above = np.searchsorted(values, thresholds)
        clearances[on_it] = np.minimum(thresholds - values[above - 1], values[above] - thresholds)
    return clearances


def _percentiles(values: Floats, share: Floats) -> Floats:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(_PERCENTILES), np.nan)
    below = np.cumsum(share[order])
    return np.asarray(values[order[np.searchsorted(below, _PERCENTILES * below[-1])]])
