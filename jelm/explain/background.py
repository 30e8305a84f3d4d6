"""What explaining needs to know of the training rows. The rows themselves are not kept."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jelm.tabular.cells import Floats, Ints
from jelm.tabular.encoder import Staged
from jelm.tabular.fitted import Background, Fitted
from jelm.tabular.rule_set import RuleSet, Shape

_PERCENTILES = np.linspace(0, 1, 101)
_BLOCK_CELLS = 2**18
_LEAST_ROWS = 32


class Products:
    """Every product of some of a rule's conditions. Rules extend each other, so many are shared.

    `places[r, s]` numbers the product of those conditions of rule r whose bits are set in s.
    """

    def __init__(self, rules: RuleSet) -> None:
        self._conditions, self.count = rules.conditions, 1 + len(rules.conditions.a)
        self.places = np.zeros((len(rules.rules), 1), np.intp)  # product 0 is the empty one
        self._pairs: list[tuple[Ints, Ints]] = []
        for factor in 1 + rules.rules.T[:, :, None].astype(np.intp):
            longer, new = self.places + factor, (self.places > 0) & (factor > 0)
            pairs, numbers = np.unique(
                (self.places * self.count + factor)[new], return_inverse=True
            )
            longer[new] = self.count + numbers
            self._pairs.append(np.divmod(pairs, self.count))
            self.count, self.places = self.count + len(pairs), np.hstack([self.places, longer])

    def in_blocks(self, x: Floats) -> Iterator[tuple[slice, Floats]]:
        """The products, shaped (products, rows), for the readings of a few rows at a time."""
        step = max(_BLOCK_CELLS // self.count, _LEAST_ROWS)
        for start in range(0, len(x), step):
            some, end = x[start : start + step], 1 + len(self._conditions.a)
            values = np.empty((self.count, len(some)))
            values[0], values[1:end] = 1, self._conditions(some.T[self._conditions.reading])
            for shorter, factor in self._pairs:
                np.multiply(values[shorter], values[factor], out=values[end : end + len(factor)])
                end += len(factor)
            yield slice(start, start + step), values


def background_of(fitted: Fitted, staged: Staged, share: Floats) -> Background:
    """From the training rows, or some that stand for them, and each one's share."""
    rules = fitted.rules
    x, products, conditions = fitted.inputs(staged), Products(rules), rules.conditions
    means: Any = sum(np.einsum("pn,n->p", v, share[some]) for some, v in products.in_blocks(x))
    clearances = np.zeros(len(conditions.a) + 1)
    for reading, column in enumerate(x.T):
        values = np.r_[-np.inf, np.sort(column[~np.isnan(column)]), np.inf]
        thresholds = conditions.a[own := np.flatnonzero(conditions.reading == reading)]
        above = np.searchsorted(values, thresholds)
        clearances[own] = np.minimum(thresholds - values[above - 1], values[above] - thresholds)
    texts = zip(fitted.encoder.texts, staged.places, strict=True)
    supports = None
    if Shape.STRETCH in conditions.shape:
        each, mean = rules.values(x), means[products.places[:, -1:]]
        supports = np.array([(each != 0) @ share, np.sqrt((each - mean) ** 2 @ share)])
    return Background(
        means[products.places],
        clearances[rules.rules],
        np.array([_percentiles(column, share) for column in staged.numbers.T]),
        tuple(1.0 * np.bincount(at + 1, share, len(text.levels) + 1)[1:] for text, at in texts),
        np.array([share @ part.terms(staged.numbers) for part in fitted.linear]),
        supports,
    )


def _percentiles(values: Floats, share: Floats) -> Floats:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(_PERCENTILES), np.nan)
    below = np.cumsum(share[order])
    return np.asarray(values[order[np.searchsorted(below, _PERCENTILES * below[-1])]])
