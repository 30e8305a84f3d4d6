"""How the predictions move with one column, or with two: partial dependence, in closed form."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from jelm.tabular.cells import Floats, Ints, Kind
from jelm.tabular.dates import DAY
from jelm.tabular.fitted import Fitted
from jelm.tabular.text import OTHER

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
        self._fitted, (self._total, self._background) = fitted, fitted.explained
        self._mix = fitted.calibration[0] @ output
        self._effects = self._total.weights @ self._mix

    def sweep(self, column: int) -> Sweep:
        """The commonest labels, a few numbers, or the range of all but the outer 1% of rows."""
        encoder, kind = self._fitted.encoder, self._fitted.encoder.schema.kinds[column]
        if kind == "text":
            slot = encoder.schema.textual.index(column)
            shares, levels = self._background.level_shares[slot], encoder.texts[slot].levels
            known = np.flatnonzero(encoder.texts[slot].learnt)
            places = np.sort(known[np.argsort(-shares[known], kind="stable")[:_MOST_LABELS]])
            labels = [
                {None: "missing", OTHER: "other"}.get(levels[p], str(levels[p])) for p in places
            ]
            return Sweep(
                column, kind, 1.0 * places, shares[places], labels, len(known) - len(places)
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
        """The rules on a column, their conditions' product at each value, and their other ones."""
        on_it = self._total.columns == sweep.column
        rules = np.flatnonzero(on_it.any(axis=1) & among)
        products = self._total.only(rules, on_it).on_column(sweep.column, sweep.values)
        return rules, products.T, ~on_it[rules] @ 2 ** np.arange(on_it.shape[1])

    def _linear(self, sweep: Sweep) -> Floats:
        fitted, total = self._fitted, np.zeros(len(sweep.values))
        is_swept = np.array(fitted.encoder.schema.numeric) == sweep.column
        numbers, means = np.where(is_swept, sweep.values[:, None], 0), self._background.linear_means
        for part, mean, share in zip(fitted.linear, means, self._mix, strict=False):
            total += share * (part.terms(numbers) - mean) @ is_swept[part.slots]
        return total
