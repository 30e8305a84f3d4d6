"""How the predictions move with one column, or with two: partial dependence, in closed form."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoding.cells import Kind
from jelm.estimators.encoding.encoder import Staged
from jelm.estimators.fitted import Fitted
from jelm.explain.background import background_of
from jelm.explain.rule_sum import RuleSum, calibration
from jelm.explain.wording import DAY, label

_POINTS = 200
_POINTS_IN_TIME = 4000  # enough to show the weeks of ten years
_FEW_VALUES = 12
_MOST_LABELS = 15


class Sweep(NamedTuple):
    """Values of one column to try, and the share of the training rows near each."""

    column: int
    kind: Kind
    values: Floats  # raw numbers, or places among a text's levels
    shares: Floats
    labels: list[str] | None = None  # unless the values are points on an axis
    unshown: int = 0  # labels


class Effects:
    """For one output, the change in its mean over the training rows when columns are set."""

    def __init__(self, fitted: Fitted, output: Floats) -> None:
        self._fitted, self._total = fitted, RuleSum.of(fitted)
        self._background, self._mix = background_of(fitted), calibration(fitted)[0] @ output
        self._effects = self._total.weights @ self._mix

    def sweep(self, column: int) -> Sweep:
        """The commonest labels, a few numbers, or the range of all but the outer 1% of rows."""
        encoder, kind = self._fitted.encoder, self._fitted.encoder.schema.kinds[column]
        if kind == "text":
            slot = encoder.schema.textual.index(column)
            shares, levels = self._background.level_shares[slot], encoder.texts[slot].levels
            places = np.sort(np.argsort(-shares, kind="stable")[:_MOST_LABELS])
            labels = [label(None) if levels[p] is None else str(levels[p]) for p in places]
            return Sweep(
                column, kind, 1.0 * places, shares[places], labels, len(levels) - len(places)
            )
        slot = encoder.schema.numeric.index(column)
        percentiles = np.nan_to_num(self._background.percentiles[slot])
        values, counts = np.unique(percentiles, return_counts=True)
        if kind == "boolean":
            truths = ["true" if value else "false" for value in values]
            return Sweep(column, kind, values, counts / counts.sum(), truths)
        if len(values) <= _FEW_VALUES:
            return Sweep(column, kind, values, counts / counts.sum())
        values = np.linspace(
            percentiles[1], percentiles[-2], _POINTS_IN_TIME if kind == "date" else _POINTS
        )
        step = DAY if kind == "date" else 1
        if (percentiles % step == 0).all():
            values = np.unique(np.rint(values / step) * step)
        edges = np.r_[values[0], (values[1:] + values[:-1]) / 2, values[-1]]
        below = np.interp(edges, percentiles, np.linspace(0, 1, len(percentiles)))
        return Sweep(column, kind, values, np.diff(below))

    def if_missing(self, column: int) -> float | None:
        """The effect of a gap, in a column of numbers that had gaps in training."""
        encoder, numeric = self._fitted.encoder, self._fitted.encoder.schema.numeric
        if column not in numeric or not encoder.numbers.missing_share[numeric.index(column)]:
            return None
        return float(self.of(Sweep(column, "number", np.full(1, np.nan), np.ones(1)))[0])

    def of(self, sweep: Sweep) -> Floats:
        rules, products, others = self._fixed(sweep)
        means = self._background.means[rules]
        rest, weights = means[np.arange(len(rules)), others], self._effects[rules]
        return products @ (weights * rest) - weights @ means[:, -1] + self._linear(sweep)

    def of_pair(self, first: Sweep, second: Sweep) -> Floats:
        """Shaped (first's values, second's values)."""
        return self.of(first)[:, None] + self.of(second) + self._interaction(first, second)

    def strongest_pairs(self, sweeps: list[Sweep]) -> list[tuple[float, Sweep, Sweep]]:
        """Each pair, after the standard deviation of what its two effects leave unexplained."""
        pairs = []
        for first, second in combinations(sweeps, 2):
            joint = self._interaction(first, second)
            a, b = (sweep.shares / sweep.shares.sum() for sweep in (first, second))
            joint = joint - a @ joint - (joint @ b)[:, None] + a @ joint @ b
            pairs.append((float(np.sqrt(a @ joint**2 @ b)), first, second))
        return sorted(pairs, key=lambda pair: -pair[0])

    def _interaction(self, first: Sweep, second: Sweep) -> Floats:
        """What setting both columns does beyond setting each alone."""
        both = (self._total.columns == first.column).any(axis=1)
        both &= (self._total.columns == second.column).any(axis=1)
        (rules, a, not_a), (_, b, not_b) = self._fixed(first, both), self._fixed(second, both)

        def weights(factors: Ints | int) -> Floats:
            return self._effects[rules] * self._background.means[rules, factors]  # type: ignore[no-any-return]

        alone = (a @ weights(not_a))[:, None] + b @ weights(not_b) - weights(-1).sum()
        return a * weights(not_a & not_b) @ b.T - alone  # type: ignore[no-any-return]

    def _fixed(self, sweep: Sweep, among: Any = True) -> tuple[Ints, Floats, Ints]:
        """The rules on a column, their factors' product at each value, and their other factors."""
        total, x = self._total, self._fitted.encoder.encode(self._staged(sweep))
        rules = np.flatnonzero((total.columns == sweep.column).any(axis=1) & among)
        on_it, products = total.columns[rules] == sweep.column, np.ones((len(x), len(rules)))
        for depth, chosen in enumerate(on_it.T):
            inputs, thresholds, slopes = (part[rules[chosen], depth] for part in total[:3])
            products[:, chosen] *= expit(slopes * (x[:, inputs] - thresholds))
        return rules, products, ~on_it @ 2 ** np.arange(on_it.shape[1])

    def _linear(self, sweep: Sweep) -> Floats:
        numbers, total = self._staged(sweep).numbers, np.zeros(len(sweep.values))
        numeric, means = (
            np.array(self._fitted.encoder.schema.numeric),
            self._background.linear_means,
        )
        for part, mean, share in zip(self._fitted.linear, means, self._mix, strict=False):
            total += share * (part.terms(numbers) - mean) @ (numeric[part.slots] == sweep.column)
        return total

    def _staged(self, sweep: Sweep) -> Staged:
        """Rows with the sweep's values in its column. The other columns will not be read."""
        schema, count = self._fitted.encoder.schema, len(sweep.values)
        numbers = np.tile(self._fitted.encoder.numbers.median, (count, 1))
        places = [np.zeros(count, int)] * len(schema.textual)
        if sweep.kind == "text":
            places[schema.textual.index(sweep.column)] = sweep.values.astype(int)
        else:
            numbers[:, schema.numeric.index(sweep.column)] = sweep.values
        return Staged(numbers, places)
