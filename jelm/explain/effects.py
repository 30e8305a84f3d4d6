"""How the predictions move with one column, or with two: partial dependence, in closed form."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from jelm.explain.contributions import base_values
from jelm.explain.listing import exactly, moment
from jelm.tabular.cells import DAY, Floats, Ints, Kind
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import SeriesLine
from jelm.tabular.targets import by_target
from jelm.tabular.text import OTHER

_POINTS = 250  # at most
_POINTS_IN_TIME = 4000  # enough to show the weeks of ten years
_TIME_STEPS = 1e-3, 1, 60, 900, 3600, 3 * 3600
_FEW_VALUES = 12
_MOST_LABELS = 15  # in a pair
_DEVIATIONS = 1.645  # on each side of a 90% band
_OF_MEMBERS = 0.6  # of their variance: averaging removes the rest
_UNADMITTED = 3.0  # times σ² / N: effects too weak for the BIC, on which all members agree


class Sweep(NamedTuple):
    """Values of one column to try, and the share of the training rows near each."""

    column: int
    kind: Kind
    values: Floats  # raw numbers, or places among a text's levels; NaN for a gap
    shares: Floats
    labels: list[str] | None = None  # unless the values are points on an axis

    def take(self, which: Any) -> "Sweep":
        labels = self.labels and np.array(self.labels, object)[which].tolist()
        return self._replace(values=self.values[which], shares=self.shares[which], labels=labels)

    def spelled(self, place: int) -> str:
        if self.labels is not None:
            return self.labels[place]
        if np.isnan(value := self.values[place]):
            return "missing"
        if self.kind == "date":
            return moment(value, 0.5 if value % 60 else 30, None if value % DAY else round)
        return exactly(value)

    def commonest(self, count: int = _MOST_LABELS) -> "Sweep":
        """Without a gap among numbers, or with only so many labels."""
        if self.labels is None:
            return self.take(~np.isnan(self.values))
        return self.take(np.sort(np.argsort(-self.shares, kind="stable")[:count]))


class Pair(NamedTuple):
    strength: float  # the standard deviation of what the two columns' own effects leave out
    first: Sweep
    second: Sweep


def _round_grid(percentiles: Floats, are_dates: bool) -> Floats:
    """Even steps over all but the outer 1% of rows: whole ones, if the values are whole."""
    low, high, unit = percentiles[1], percentiles[-2], DAY if are_dates else 1.0
    least = (high - low) / (_POINTS_IN_TIME if are_dates else _POINTS)
    least = max(least, unit * (not np.any(percentiles % unit)))
    steps = _TIME_STEPS if are_dates else np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    step = next((each for each in steps if each >= least), DAY * np.ceil(least / DAY))
    grid = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return np.array([float(f"{value:.15g}") for value in grid])


class Effects:
    """For one output, the change in its mean over the training rows when columns are set."""

    def __init__(self, fitted: Fitted, output: Floats) -> None:
        self._fitted, (self._rules, self._background) = fitted, fitted.explained
        self._matrix, self._output, self._base = fitted.calibration[0], output, base_values(fitted)
        self._weights = self._rules.weights @ self._matrix
        places: Any = np.arange(len(output))
        targets: Any = by_target(places, fitted.labels) if fitted.labels else []
        self._rivals = [k for own in targets if output[own].any() for k in own if not output[k]]

    def sweep(self, column: int) -> Sweep:
        """Every label, a few numbers, or the range of all but the outer 1% of rows."""
        encoder = self._fitted.encoder
        kind, slot = encoder.schema.kinds[column], encoder.schema.slot(column)
        if kind == "text":
            text, names = encoder.texts[slot], {None: "missing", OTHER: "other"}
            places = np.flatnonzero(text.learnt) if text.learnt.any() else np.arange(1)
            labels = [names.get(text.levels[p], str(text.levels[p])) for p in places]
            shares = self._background.level_shares[slot][places]
            return Sweep(column, kind, 1.0 * places, shares, labels)
        percentiles: Any = np.nan_to_num(self._background.percentiles[slot])
        values, counts = np.unique(percentiles, return_counts=True)
        shares = counts / counts.sum()
        if len(values) > _FEW_VALUES:
            values = _round_grid(percentiles, kind == "date")
            below = np.interp((values[1:] + values[:-1]) / 2, percentiles, np.linspace(0, 1, 101))
            shares = np.diff(below, prepend=0, append=1)
        if gaps := encoder.numbers.missing_share[slot]:
            values, shares = np.append(values, np.nan), np.append(shares * (1 - gaps), gaps)
        truths = [{0: "false", 1: "true"}.get(value, "missing") for value in values]
        return Sweep(column, kind, values, shares, truths if kind == "boolean" else None)

    def curve(self, column: int) -> pd.DataFrame:
        """As an estimator's `curve`."""
        sweep = self.sweep(column)
        rules, products, others = self._fixed(sweep)
        means = self._background.means[rules]
        rest, own = (means[np.arange(len(rules)), bits] for bits in (others, -1 - others))
        changes, linear = (products - own) * rest, self._linear(sweep)
        usual = self._base + (own * rest - means[:, -1]) @ self._weights[rules]

        def effect_of(weights: Floats) -> Floats:
            answers = self._answers(usual + changes @ weights + linear)
            mean = sweep.shares @ answers / sweep.shares.sum()  # a softmax has no closed form
            return np.asarray(answers - (mean if self._rivals else usual @ self._output))

        effect = effect_of(self._weights[rules])
        reach: Any = np.nan
        if self._background.doubt is not None:
            members, effects = self._rules.members[rules], self._rules.effects[rules] @ self._matrix
            count = len(self._rules.shares)
            each = [effect_of(effects * np.isin(members, (m, -1))[:, None]) for m in range(count)]
            doubt = self._background.doubt @ (self._matrix @ self._output) ** 2
            spread = _OF_MEMBERS * np.var(each, axis=0, ddof=1)
            reach = _DEVIATIONS * np.sqrt(spread + doubt * self._unadmitted(sweep))
        table = {"effect": effect, "lower": effect - reach, "upper": effect + reach}
        return pd.DataFrame({"value": self._as_given(sweep), **table, "share": sweep.shares})

    def of_pair(self, first: Sweep, second: Sweep) -> Floats:
        """Shaped (first's values, second's values), and with a mean of 0."""
        joint: Floats = self._alone(first)[:, None] + self._alone(second) + self._base
        joint = self._answers(joint + self._interaction(first, second, self._weights))
        return np.asarray(joint - np.average(joint, weights=np.outer(first.shares, second.shares)))

    def strongest_pairs(self, columns: list[int]) -> list[Pair]:
        pairs, weights = [], self._weights @ self._output[:, None]
        for first, second in combinations([self.sweep(c).commonest() for c in columns], 2):
            joint = self._interaction(first, second, weights)[:, :, 0]
            a, b = (sweep.shares / sweep.shares.sum() for sweep in (first, second))
            joint = joint - a @ joint - (joint @ b)[:, None] + a @ joint @ b
            pairs.append(Pair(float(np.sqrt(a @ joint**2 @ b)), first, second))
        return sorted(pairs, key=lambda pair: -pair.strength)

    def _answers(self, scores: Floats) -> Floats:
        """Of more than two classes, the log-odds of one against the rest."""
        rest = logsumexp(scores[..., self._rivals], axis=-1) if self._rivals else 0
        return np.asarray(scores @ self._output - rest)

    def _unadmitted(self, sweep: Sweep) -> Any:
        """The variance that the members' spread does not show, as a multiple of σ² / N."""
        if sweep.kind in ("text", "boolean"):
            return np.maximum(_UNADMITTED, (1 - sweep.shares) / np.maximum(sweep.shares, 2e-4))
        slot = self._fitted.encoder.schema.slot(sweep.column)
        for part in self._fitted.linear[:1]:
            if slot in part.slots:  # all members share its slope and its cycles
                far = np.nan_to_num(sweep.values - np.nansum(sweep.shares * sweep.values)) ** 2
                return _UNADMITTED + far / (sweep.shares @ far + 1e-300) + 2 * len(part.periods)
        return _UNADMITTED

    def _as_given(self, sweep: Sweep) -> Any:
        """Labels as text, dates in local time, and a gap as pandas' own."""
        if sweep.kind == "date":
            return pd.to_datetime(np.rint(1000 * sweep.values), unit="ms")
        if sweep.kind == "boolean":
            return pd.Series(sweep.values).astype("boolean")
        if sweep.labels is None:
            return sweep.values
        encoder = self._fitted.encoder
        levels = np.array(encoder.texts[encoder.schema.slot(sweep.column)].levels, object)
        return np.where(levels == OTHER, "other", levels)[sweep.values.astype(int)]

    def _alone(self, sweep: Sweep) -> Floats:
        rules, products, others = self._fixed(sweep)
        means = self._background.means
        changes = products * means[rules, others] - means[rules, -1]
        return np.asarray(changes @ self._weights[rules] + self._linear(sweep))

    def _interaction(self, first: Sweep, second: Sweep, weights: Floats) -> Floats:
        """What setting both columns does beyond setting each alone, for each column of weights."""
        both = (self._rules.columns == first.column).any(axis=1)
        both &= (self._rules.columns == second.column).any(axis=1)
        (rules, a, not_a), (_, b, not_b) = self._fixed(first, both), self._fixed(second, both)

        def given(factors: Ints | int) -> Floats:
            return weights[rules] * self._background.means[rules, factors][:, None]  # type: ignore[no-any-return]

        alone = (a @ given(not_a))[:, None] + b @ given(not_b) - given(-1).sum(axis=0)
        return np.stack([a * each @ b.T for each in given(not_a & not_b).T], axis=-1) - alone  # type: ignore[no-any-return]

    def _fixed(self, sweep: Sweep, among: Any = True) -> tuple[Ints, Floats, Ints]:
        """The rules on a column, their conditions' product at each value, and their other ones."""
        on_it = self._rules.columns == sweep.column
        rules = np.flatnonzero(on_it.any(axis=1) & among)
        places = np.where(on_it, self._rules.rules, -1)[rules]
        others = ~on_it[rules] @ 2 ** np.arange(on_it.shape[1])
        return rules, self._rules.on_column(places, sweep.values).T, others

    def _linear(self, sweep: Sweep) -> Floats:
        """What the linear part adds to each output. Of several series, it is the average one's."""
        schema = self._fitted.encoder.schema
        total = np.zeros((len(sweep.values), len(self._output)))
        is_swept = np.array(schema.numeric) == sweep.column
        numbers, means = np.where(is_swept, sweep.values[:, None], 0), self._background.linear_means
        for k, part in enumerate(self._fitted.linear):
            total[:, k] = (part.terms(numbers) - means[k]) @ is_swept[part.slots]
            if part.series and schema.textual[part.series.slot] == sweep.column:
                levels = SeriesLine(*part.series.table.T).level
                total[:, k] = levels[sweep.values.astype(int)] - levels[-1]
        return np.asarray(total @ self._matrix)
