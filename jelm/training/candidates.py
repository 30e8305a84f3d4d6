"""The sharp conditions that a scorecard chooses among: round thresholds, and sets of labels.

A column's rows fall into a few bins, and on each bin a condition is α + β · x. So sums over the
bins score all of a column's conditions at once.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from jelm.tabular.cells import DAY, Floats, Ints, Values
from jelm.tabular.encoder import Staged
from jelm.tabular.fitted import Fitted
from jelm.tabular.numbers import mean_and_spread, place_in
from jelm.tabular.rule_set import Conditions, Reading, Shape
from jelm.tabular.text import TextEncoder

_MOST_COLUMNS = 40  # that the full model leans on most
_QUANTILES = np.r_[0.002, 0.007, 0.02, np.linspace(0.05, 0.95, 19), 0.98, 0.993, 0.998]
_FROM_RULES = 12  # of the full model's own thresholds on a column
_ALL_SETS = 8  # labels, up to which every set of them is tried
_MOST_SETS = 32  # of each kind, beyond that
_TIME = [1, 1 / 24, 1 / 96, 1 / 1440, 1 / DAY, 1e-3 / DAY]  # in days
_STEPS = {"day": [24 * step for step in _TIME[1:]], "year": [1.0]}


@dataclass(frozen=True)
class Axis:
    """The candidates on one reading. The last bin holds the rows whose value is unknown."""

    reading: Reading
    bins: Ints  # (rows,)
    x: Floats  # (rows,): the reading, less its mean, over `unit`
    unit: float
    table: Floats  # (candidates, 4): the shape, a, b and if_missing
    lines: Floats  # (candidates, 2 · bins): α, then β
    signs: Floats  # that a rule's effect must have with this condition, for it to stay monotonic
    simple: Ints  # the candidates with one threshold, which show where to look closer

    @cached_property
    def powers(self) -> sparse.csr_array:
        """(3 · bins, rows): sums 1, x and x² over each bin."""
        bins, x, count = self.bins, self.x, self.lines.shape[1] // 2
        places = np.r_[bins, bins + count, bins + 2 * count], np.tile(np.arange(len(bins)), 3)
        powers = sparse.csr_array((np.r_[x**0, x, x**2], places), (3 * count, len(bins)))
        powers.eliminate_zeros()
        return powers

    @cached_property
    def squares(self) -> Floats:
        """(candidates, 3 · bins): α², 2αβ and β²."""
        alpha, beta = np.hsplit(self.lines, 2)
        return np.hstack([alpha**2, 2 * alpha * beta, beta**2])

    def values(self, candidate: int) -> Floats:
        alpha, beta = self.lines[candidate].reshape(2, -1)
        return alpha[self.bins] + beta[self.bins] * self.x  # type: ignore[no-any-return]


def axes_of(fitted: Fitted, staged: Staged) -> Iterator[Axis]:
    """For the columns that a full model uses, at the rows of `staged`."""
    (rules, background), encoder = fitted.explained, fitted.encoder
    cover = background.means[:, -1].clip(0, 1)
    effects = np.abs(rules.weights / fitted.scale.spread).sum(axis=1)
    strength = effects * np.sqrt(cover * (1 - cover))
    used, table = rules.columns >= 0, rules.table
    totals = np.bincount(rules.columns[used], (strength[:, None] * used)[used])
    for column in np.argsort(-totals)[: min(np.count_nonzero(totals), _MOST_COLUMNS)].tolist():
        cells, slot = encoder.column(staged, column), encoder.schema.slot(column)
        kind, gaps = encoder.schema.kinds[column], column not in fitted.unlearnt_columns
        own = np.flatnonzero(rules.sources == column)
        text = encoder.texts[slot] if kind == "text" else None
        if text is not None and not text.is_ranked:
            yield _label_axis(column, cells, text, None)
            continue
        # If every rule moves the outputs one way with a column, the scorecard does too. That keeps
        # any monotonic constraint.
        ordered = [r for r in own if _keeps_order(rules.readings[r], text)]
        on_it = np.isin(table[:, :, 0], ordered) & (table[:, :, 1] != Shape.CONSTANT)
        shapes, a, b = table[on_it][:, 1:4].T
        ways = np.select([shapes == Shape.SIGMOID, shapes == Shape.BELOW], [np.sign(b), -1], 1)
        ways = ways[:, None] * rules.weights[on_it.nonzero()[0]]
        sign = int((ways > 0).any()) - int((ways < 0).any()) if Shape.BETWEEN not in shapes else 0
        if text is not None:
            yield _label_axis(column, cells, text, sign if len(a) else 0)
            continue
        reading = Reading(column, unit=DAY if kind == "date" else 1.0)
        order = np.argsort(-strength[on_it.nonzero()[0]] * np.abs(b))
        order = order[shapes[order] == Shape.SIGMOID]
        hints = np.array([a[order], 0.5 / np.abs(b[order])]) / reading.unit
        yield _number_axis(reading, kind, cells, gaps, sign, hints if len(a) else None)
        for cycle in (c for each in encoder.cycles if each.slot == slot for c in each.cycles):
            reading = Reading(column, cast(Any, cycle))
            if cycle == "week":
                sets = np.pad(_all_sets(7), [(0, 0), (0, 1)])
                yield _set_axis(reading, place_in(cycle, cells), sets, 0)
            else:
                yield _number_axis(reading, kind, cells, gaps, 0, hints[:, :0])


def _keeps_order(reading: Reading, text: TextEncoder | None) -> bool:
    if text is not None:
        return np.array_equal(np.asarray(reading.scores), text.means[:, 0])
    return reading.part == "value" and reading.transform in ("", "asinh")


def _number_axis(
    reading: Reading, kind: str, cells: Floats, gaps: bool, sign: int, hints: Floats | None
) -> Axis:
    """`hints` are the full model's thresholds and their tolerances. With None, it has none."""
    x = reading(cells)
    known = np.sort(x[~np.isnan(x)])
    steps = _STEPS.get(reading.part, _TIME if kind == "date" else [])
    cuts = np.zeros((0, 2)) if hints is None or not len(known) else _cuts(known, hints, steps)
    over, under = cuts.T
    bins = np.where(np.isnan(x), len(over) + 1, np.searchsorted(over, x))
    rows: list[tuple[float, ...]] = [(Shape.ABOVE, t, 0) for t in over]
    rows += [(Shape.BELOW, t, 0) for t in under]
    if not sign:
        rows += [(Shape.BETWEEN, under[i], over[j]) for j in range(len(over)) for i in range(j)]
    rows = [(*row, blank) for row in rows for blank in range(1 + gaps)]
    rows += [(Shape.CONSTANT, 0, 0, 1), (Shape.CONSTANT, 1, 0, 0)] * gaps
    centre, unit, ends = 0.0, 1.0, []
    if reading.part == "value" and len(over) > 1:
        centre, unit = mean_and_spread(known, np.full(len(known), 1 / len(known)))
        first, last, slack = known[0], known[-1], unit / 10
        ends = [_round(first - slack, first, steps), _round(last, last + slack, steps)]
        knots = np.unique(np.r_[ends, over])
        rows += [(Shape.STRETCH, *pair, 0) for pair in itertools.combinations(knots, 2)]
    table = np.reshape(rows, (-1, 4)).astype(float)
    # A candidate's line on a bin is that through its values at two points of the bin.
    tops = known[np.searchsorted(known, over, "right") - 1]
    tops = np.r_[tops, known[-1:].max(initial=-1e300), np.nan]
    at_top = Conditions.of(np.pad(table, [(0, 0), (1, 0)]))(np.tile(tops, (len(table), 1)))
    shape, a, b = table.T[:3, :, None]
    stretch = shape == Shape.STRETCH
    beta = 1.0 * (stretch & (a < tops) & (tops <= b))
    alpha = at_top / np.where(stretch, unit, 1) - beta * np.nan_to_num(tops - centre) / unit
    signs = sign * np.select([shape == Shape.BELOW, shape == Shape.CONSTANT], [-1, 0], 1)[:, 0]
    simple = (shape < Shape.BETWEEN) | stretch & (np.isin(a, ends) | np.isin(b, ends))
    x, lines = np.nan_to_num((x - centre) / unit) * bool(ends), np.hstack([alpha, beta])
    return Axis(reading, bins, x, unit, table, lines, signs, np.flatnonzero(simple))


def _cuts(known: Floats, hints: Floats, steps: Sequence[float]) -> Floats:
    """For each cut among sorted values: the threshold to print after "above", and after "below"."""
    values = np.unique(known)
    near = values[:-1]
    if len(values) > len(_QUANTILES) + _FROM_RULES:
        reach = np.gradient(_QUANTILES) / 3
        windows = np.quantile(known, np.clip([_QUANTILES - reach, _QUANTILES + reach], 0, 1)).T
        near = np.array([_round(low, high, steps) for low, high in windows])
        own = dict.fromkeys(_round(a - give, a + give, steps) for a, give in hints.T[:100])
        near = np.r_[near, list(own)[:_FROM_RULES]]
    above = np.setdiff1d(np.searchsorted(values, near, "right"), [0, len(values)])
    low, high = values[above - 1], values[above]
    gaps = np.c_[low, np.nextafter(high, low), np.nextafter(low, high), high].reshape(-1, 2)
    return np.reshape([_round(start, end, steps) for start, end in gaps], (-1, 2))


def _round(low: float, high: float, steps: Sequence[float]) -> float:
    """Of the multiples of the coarsest step that has some from `low` to `high`, the middle one.

    With no `steps`, they are the powers of 10 and their halves.
    """
    top = 1 + math.floor(math.log10(max(abs(low), abs(high), 1e-280)))
    decimals = (each * 10.0**power for power in range(top, top - 16, -1) for each in (1, 0.5))
    for step in steps or decimals:
        middle = round((low / 2 + high / 2) / step)
        for count in (middle, middle + 1, middle - 1):
            tidy = float(f"{count * step:.15g}") if not steps else count / round(1 / step)
            if low <= tidy <= high:
                return tidy
    return float(low)


def _label_axis(column: int, places: Values, text: TextEncoder, sign: int | None) -> Axis:
    """With a `sign`, the labels are ranked, and a set is those above or below a rank."""
    count, learnt = len(text.levels), np.flatnonzero(text.learnt)
    ranks = np.argsort(np.argsort(text.means[:, :4], axis=0), axis=0).T
    marks = np.unique(np.linspace(1, count - 1, _MOST_SETS).astype(int))
    sets = (ranks[:, None] >= marks[:, None]).reshape(-1, count)
    signs = np.zeros(0)
    if sign is not None:
        blank = np.array([[level is None for level in text.levels]])
        sets = sets[: len(sets) * abs(sign)]
        signs = np.r_[np.full(2 * len(sets), sign), 0]
        sets = np.vstack([sets | blank, sets & ~blank, blank])
    elif len(learnt) <= _ALL_SETS:
        sets = np.zeros((2 ** (len(learnt) - 1), count), bool)
        sets[1:, learnt] = _all_sets(len(learnt))[: len(sets) - 1]
    else:
        sets = np.vstack([sets, learnt[:_MOST_SETS, None] == np.arange(count)])
    sets, signs = np.vstack([sets, ~sets]), np.r_[signs, -signs]
    # A label that is not known goes with "other", or else with the larger side.
    other, _ = text.other_and_gap
    unknown = sets[:, other] if other >= 0 else 2 * sets[:, learnt].sum(axis=1) > len(learnt)
    known = np.where(places < 0, np.nan, places)
    sets = np.c_[sets, unknown]
    return _set_axis(Reading(column, "label"), known, sets, signs if len(signs) else 0)


def _all_sets(count: int) -> Values:
    return np.array(list(itertools.product([False, True], repeat=count)))[1:-1]


def _set_axis(reading: Reading, places: Floats, sets: Values, signs: Any) -> Axis:
    bins = np.nan_to_num(places, nan=sets.shape[1] - 1).astype(int)
    table = np.c_[np.tile([Shape.ABOVE, 0.5, 0], (len(sets), 1)), sets[:, -1]]
    lines, signs = np.hstack([sets, 0.0 * sets]), np.broadcast_to(signs, len(sets))
    return Axis(reading, bins, 0.0 * bins, 1.0, table, lines, signs, np.arange(len(sets)))
