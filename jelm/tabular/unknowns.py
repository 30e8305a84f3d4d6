"""Values that training did not prepare a model for: gaps, new levels and numbers out of range.

A gap or a new level is encoded as the column's middle, which can be far from the average row. So
such a row is predicted with several training values in its place.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.text import is_learnt

_STAND_INS = 32
_MOST_ROWS = 2**16  # that they are the quantiles of
_MANY_UNKNOWN = 10  # rows, of a kind that training had too
_MANY_OUTSIDE = 0.2  # of the rows to predict, and at least
_FEWEST_OUTSIDE = 5
_COLUMNS_NAMED = 5


@dataclass(frozen=True)
class StandIns:
    """Training values of each column, each column's in an order of its own."""

    values: Floats  # (stand-ins, columns): of the numeric columns, then the texts' places
    shares: Floats  # (stand-ins, columns): of the training rows, for which each value stands
    columns: Values  # whether a column's unknown values get them: not if the model learnt its gaps
    averaged: bool  # the answer is their mean. Otherwise they only widen an interval.

    @classmethod
    def of(
        cls, encoder: Encoder, staged: Staged, y: Floats, weight: Floats, rng: np.random.Generator
    ) -> Self:
        rows = rng.choice(len(y), min(len(y), _MOST_ROWS), replace=False)
        pairs = [_quantiles(column[rows], weight[rows]) for column in staged.numbers.T]
        for text, places in zip(encoder.texts, staged.places, strict=True):
            order = np.argsort(text.means[:, :1].sum(axis=1))  # so that they span the effects
            known = np.where(places[rows] < 0, np.nan, np.argsort(order)[places[rows]])
            ranks, shares = _quantiles(known, weight[rows])
            pairs.append((1.0 * order[ranks.astype(int)], shares))
        values, shares = np.stack([np.array(p)[:, rng.permutation(_STAND_INS)] for p in pairs], -1)
        learnt = [is_learnt(np.isnan(column), y) for column in staged.numbers.T]
        in_use = find_unknown(encoder, encoder.blank(1))[0]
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


def find_unknown(encoder: Encoder, staged: Staged) -> Values:
    """The gaps among the numbers, then the new levels, in the columns that the model uses."""
    gaps = np.isnan(staged.numbers) & (encoder.numbers.spread > 0)
    texts = zip(encoder.texts, staged.places, strict=True)
    return np.column_stack([gaps, *((each < 0) & (len(text.levels) > 1) for text, each in texts)])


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
    warnings.warn(
        f"column {first} {fault} in {counts[slots[0]]:,} of {rows:,} rows, against "
        f"{usual[slots[0]]:.0%} in training.{also} Predictions for those rows are less sure.",
        stacklevel=5,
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
    advice = "No training row supports the predictions there."
    if is_regression and not np.isin(slots, linked).all():
        advice = (
            "Predictions level off there. To continue a trend, name the time column when fitting "
            "(time= or --time). In Python, direct_links=True continues any number."
        )
    warnings.warn(
        f"of {rows:,} row{'s' * (rows > 1)}, some lie outside the training range: "
        f"{', '.join(found)}. {advice}",
        stacklevel=5,
    )
