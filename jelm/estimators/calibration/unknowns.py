"""Values that training did not prepare a model for: gaps, new levels and numbers out of range.

A gap or a new level is encoded as the column's middle, which hides how much the column mattered.
Trying several training values in its place shows how much the prediction depends on it.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from jelm.estimators.arrays import Floats, Ints, Values
from jelm.estimators.encoding.encoder import Encoder, Staged

_STAND_INS = 16
_MOST_ROWS = 4096  # that they are the quantiles of
_FAMILIAR = 10  # training rows with a gap or a new level, from which the model has learnt the case
_MANY_OUTSIDE = 0.2  # of the rows to predict, and at least
_FEWEST_OUTSIDE = 5
_COLUMNS_NAMED = 5


@dataclass(frozen=True)
class StandIns:
    """Evenly spaced quantiles of each column, each in an order of its own."""

    numbers: Floats  # (stand-ins, numeric columns)
    places: Ints  # (stand-ins, text columns)

    @classmethod
    def of(cls, staged: Staged, rng: np.random.Generator) -> Self:
        count = len(staged.numbers)
        rows = rng.choice(count, min(count, _MOST_ROWS), replace=False)
        table = np.column_stack([staged.numbers[rows], *(each[rows] for each in staged.places)])
        ranks = (np.arange(_STAND_INS)[:, None] + 0.5) / _STAND_INS * np.isfinite(table).sum(axis=0)
        quantiles = np.take_along_axis(np.sort(table, axis=0), ranks.astype(int), axis=0)
        numbers, places = np.hsplit(rng.permuted(quantiles, axis=0), [staged.numbers.shape[1]])
        return cls(numbers.copy(), places.astype(np.int32))

    def tried(self, encoder: Encoder, staged: Staged) -> tuple[Ints, Iterator[Staged]]:
        """The rows that hold unknown values, and those rows with each set of stand-ins."""
        met = np.r_[encoder.numbers.num_missing, [text.num_new for text in encoder.texts]]
        unknown = find_unknown(encoder, staged) & (met < _FAMILIAR)
        rows = np.flatnonzero(unknown.any(axis=1))
        gaps, new = np.hsplit(unknown[rows], [staged.numbers.shape[1]])

        def replaced(numbers: Floats, places: Ints) -> Staged:
            texts = zip(new.T, places, staged.places, strict=True)
            filled = [np.where(mask, place, given[rows]) for mask, place, given in texts]
            return Staged(np.where(gaps, numbers, staged.numbers[rows]), filled)

        return rows, map(replaced, self.numbers, self.places)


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
    unusual = (counts > 3 * usual * rows) & ((usual == 0) | (counts >= _FAMILIAR))
    slots = [slot for slot in np.argsort(-counts, kind="stable") if unusual[slot]]
    if not slots:
        return
    first, *others = (repr(schema.names[(schema.numeric + schema.textual)[s]]) for s in slots)
    fault = "is blank" if slots[0] < len(schema.numeric) else "has a level never seen, or a gap,"
    also = f" There are new gaps or levels in {', '.join(others)} too." if others else ""
    warnings.warn(
        f"column {first} {fault} in {counts[slots[0]]:,} of {rows:,} rows, against "
        f"{usual[slots[0]]:.0%} in training.{also} Predictions for those rows are less sure.",
        stacklevel=4,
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
            "(time= or --time), or fit with direct_links=True."
        )
    warnings.warn(
        f"of {rows:,} row{'s' * (rows > 1)}, some lie outside the training range: "
        f"{', '.join(found)}. {advice}",
        stacklevel=4,
    )
