"""A whole table on its way to a network, in float64, with the values that training never had.

A gap or a new level is encoded as the column's middle, which can be far from the average row. So
such a row is predicted with several training values in its place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from jelm.spelling import counted, warn
from jelm.tabular.cells import Cells, Floats, Ints, Kind, Outcomes, Rng, Rows, Schema, Values
from jelm.tabular.numbers import CycleEncoder, NumberEncoder
from jelm.tabular.text import TextEncoder, is_learnt

_CHUNK_CELLS = 2**19

_STAND_INS = 32
_MOST_ROWS = 2**16  # that they are the quantiles of
_MANY_UNKNOWN = 10  # rows, of a kind that training had too
_MANY_OUTSIDE = 0.2  # of the rows to predict, and at least
_FEWEST_OUTSIDE = 5
_COLUMNS_NAMED = 5


class Column(NamedTuple):
    """What an estimator made of one column of X."""

    name: str
    kind: Kind
    treatment: str


class Staged(NamedTuple):
    """A table with its text looked up, ready to be encoded a few rows at a time."""

    numbers: Floats
    places: list[Ints]
    crossed: Sequence[Floats] | None = None  # stands in for the target means in training

    def take(self, rows: Ints) -> "Staged":
        crossed = self.crossed and [means[rows] for means in self.crossed]
        return Staged(self.numbers[rows], [places[rows] for places in self.places], crossed)


@dataclass(frozen=True)
class Encoder:
    """A network's inputs are the numbers' outputs, then the dates' cycles, then the texts'."""

    schema: Schema
    numbers: NumberEncoder
    cycles: tuple[CycleEncoder, ...]
    texts: tuple[TextEncoder, ...]

    @classmethod
    def fit(
        cls, schema: Schema, table: Cells, y: Outcomes, rng: Rng, compress: bool, rules: bool
    ) -> tuple[Self, Staged]:
        """Learn from the training rows. For `rules`, dates and labels get more inputs."""
        target, share = y.target, y.weight / y.weight.sum()
        cycles = tuple(
            CycleEncoder.fit(slot, table.numbers[:, slot], target, share, rules)
            for slot, place in enumerate(schema.numeric)
            if schema.kinds[place] == "date"
        )
        fits = [TextEncoder.fit(text, y, rng, always_means=rules) for text in table.texts]
        texts, places, means = zip(*fits, strict=True) if fits else ((), (), ())
        numbers = NumberEncoder.fit(table.numbers, target, share, compress)
        return cls(schema, numbers, cycles, texts), Staged(table.numbers, list(places), means)

    @property
    def sources(self) -> Ints:
        """For each of a network's inputs, the column of X that it comes from."""
        numeric = np.array(self.schema.numeric, int)
        dates = [numeric[cycle.slot] for cycle in self.cycles]
        widths = [cycle.width for cycle in self.cycles] + [text.width for text in self.texts]
        others = np.repeat(np.array(dates + self.schema.textual, np.intp), widths)
        return np.concatenate([numeric, numeric[self.numbers.flagged], others])

    def stage(self, rows: Rows) -> Staged:
        numbers, texts = self.schema.read(rows, self.numbers.unused)
        return Staged(numbers, list(map(TextEncoder.look_up, self.texts, texts)))

    def column(self, staged: Staged, column: int) -> Values:
        """One column of X: its numbers, or its labels' places."""
        slot = self.schema.slot(column)
        is_text = self.schema.kinds[column] == "text"
        return staged.places[slot] if is_text else staged.numbers[:, slot]

    def blank(self, rows: int) -> Staged:
        """Rows in which every value is unknown."""
        numbers = np.full((rows, len(self.schema.numeric)), np.nan)
        return Staged(numbers, [np.full(rows, -1)] * len(self.texts))

    def unknown(self, staged: Staged) -> Values:
        """The gaps among the numbers, then the new levels, in the columns that the model uses."""
        gaps = np.isnan(staged.numbers) & (self.numbers.spread > 0)
        texts = zip(self.texts, staged.places, strict=True)
        return np.column_stack([gaps, *((at < 0) & (len(text.levels) > 1) for text, at in texts)])

    def encode(self, staged: Staged, rows: slice = slice(None)) -> Floats:
        numbers = staged.numbers[rows]
        parts = [self.numbers.encode(numbers)]
        parts += [cycle.encode(numbers) for cycle in self.cycles]
        for i, text in enumerate(self.texts):
            means = None if staged.crossed is None else staged.crossed[i][rows]
            parts.append(text.encode(staged.places[i][rows], means))
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def describe(self) -> tuple[Column, ...]:
        schema = self.schema
        words = {place: self.numbers.treatment(slot) for slot, place in enumerate(schema.numeric)}
        for cycle in self.cycles:
            words[schema.numeric[cycle.slot]] += cycle.treatment()
        for place, zone in schema.zones:
            words[place] += f"; in the local time of {zone.name}"
        words |= {p: text.treatment() for p, text in zip(schema.textual, self.texts, strict=True)}
        return tuple(map(Column, schema.names, schema.kinds, (words[p] for p in sorted(words))))


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that take a few megabytes in float64."""
    step = 2 ** min(max((_CHUNK_CELLS // width).bit_length() - 1, 8), 14)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


@dataclass(frozen=True)
class StandIns:
    """Training values of each column, each column's in an order of its own."""

    values: Floats  # (stand-ins, columns): of the numeric columns, then the texts' places
    shares: Floats  # (stand-ins, columns): of the training rows, for which each value stands
    columns: Values  # whether a column's unknown values get them: not if the model learnt its gaps
    averaged: bool  # the answer is their mean. Otherwise they only widen an interval.

    @classmethod
    def of(cls, encoder: Encoder, staged: Staged, outcomes: Outcomes, rng: Rng) -> Self:
        y, weight, _ = outcomes
        rows = rng.choice(len(y), min(len(y), _MOST_ROWS), replace=False)
        pairs = [_quantiles(column[rows], weight[rows]) for column in staged.numbers.T]
        for text, places in zip(encoder.texts, staged.places, strict=True):
            order = np.argsort(text.means[:, :1].sum(axis=1))  # so that they span the effects
            known = np.where(places[rows] < 0, np.nan, np.argsort(order)[places[rows]])
            ranks, shares = _quantiles(known, weight[rows])
            pairs.append((1.0 * order[ranks.astype(int)], shares))
        values, shares = np.stack([np.array(p)[:, rng.permutation(_STAND_INS)] for p in pairs], -1)
        learnt = [is_learnt(np.isnan(column), y) for column in staged.numbers.T]
        in_use = encoder.unknown(encoder.blank(1))[0]
        return cls(values, shares, in_use & ~np.array(learnt + [False] * len(encoder.texts)), True)

    def tried(self, staged: Staged) -> tuple[Ints, Iterator[Staged], Floats]:
        """The rows that hold unknown values; those rows with each set of stand-ins; its weights."""
        masks = [np.isnan(staged.numbers), *(places < 0 for places in staged.places)]
        rows = np.flatnonzero((unknown := np.column_stack(masks) & self.columns).any(axis=1))
        given, count = staged.take(rows), staged.numbers.shape[1]

        def replaced(values: Floats) -> Staged:
            table = np.where(unknown[rows], values, np.column_stack([given.numbers, *given.places]))
            return Staged(table[:, :count], list(table[:, count:].T.astype(int)))

        weights = softmax(np.log(self.shares) @ unknown[rows].T, axis=0)
        return rows, map(replaced, self.values if len(rows) else ()), weights


def _quantiles(column: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Evenly spaced quantiles and their shares. Of a few values, even the rarest gets a place."""
    known = ~np.isnan(column)
    values, codes = np.unique(column[known] if known.any() else [0.0], return_inverse=True)
    shares = np.bincount(codes, weight[known] if known.any() else None)
    shares, each = shares / shares.sum(), np.arange(len(values) * (len(values) <= _STAND_INS))
    marks = np.linspace(0, 1, 2 * (_STAND_INS - len(each)) + 1)[1::2]
    chosen = np.r_[each, np.searchsorted(np.cumsum(shares), marks)]
    if not len(each):
        return values[chosen], np.full(_STAND_INS, 1 / _STAND_INS)
    return values[chosen], (shares / np.bincount(chosen))[chosen]


def warn_of_unknown(encoder: Encoder, counts: Ints, rows: int) -> None:
    """Name the columns with far more unknown values than training had, the worst first."""
    if not counts.any():
        return
    schema = encoder.schema
    usual = np.r_[encoder.numbers.missing_share, [text.new_share for text in encoder.texts]]
    unusual = (counts > 3 * usual * rows) & ((usual == 0) | (counts >= _MANY_UNKNOWN))
    slots = [slot for slot in np.argsort(-counts, kind="stable") if unusual[slot]]
    if not slots:
        return
    first, *others = (repr(schema.names[(schema.numeric + schema.textual)[s]]) for s in slots)
    fault = "is blank" if slots[0] < len(schema.numeric) else "has a level never seen, or a gap,"
    also = f" There are new gaps or levels in {', '.join(others)} too." if others else ""
    warn(
        f"column {first} {fault} in {counts[slots[0]]:,} of {rows:,} rows, against "
        f"{usual[slots[0]]:.0%} in training.{also} Predictions for those rows are less sure."
    )


def warn_of_outside(
    encoder: Encoder, counts: Ints, rows: int, linked: list[int], is_regression: bool
) -> None:
    """Name the columns in which many values are outside the training range, or any is far outside.

    `counts` come from `count_outside`. The `linked` columns have slopes, so only far values matter.
    """
    (outside, far), schema = counts, encoder.schema
    by_chance = rows * np.maximum(_MANY_OUTSIDE, 4 * encoder.numbers.outside_share)
    many = (outside > by_chance) & (outside >= _FEWEST_OUTSIDE)
    many[linked] = False
    slots = [slot for slot in np.argsort(-outside, kind="stable") if many[slot] or far[slot]]
    if not slots:
        return
    found = [
        f"{schema.names[schema.numeric[slot]]!r} "
        + (f"in {outside[slot]:,}" if many[slot] else f"far outside in {far[slot]:,}")
        for slot in slots[:_COLUMNS_NAMED]
    ]
    found += [f"and {len(slots) - len(found):,} more columns"] * (len(slots) > len(found))
    where, advice = ", ".join(found), "No training row supports the predictions there."
    if is_regression and not np.isin(slots, linked).all():
        advice = (
            "Predictions level off there. To continue a trend, name the time column when fitting "
            "(time= or --time). In Python, direct_links=True continues any number."
        )
    warn(f"of {counted(rows, 'row')}, some lie outside the training range: {where}. {advice}")
