"""Fit a table's linear part before the networks, which then learn what it leaves."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jelm.estimators.arrays import Floats
from jelm.estimators.encoding.cycles import PERIODS
from jelm.estimators.encoding.encoder import Encoder
from jelm.estimators.encoding.schema import Cells, Schema
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.linear.part import LinearPart, cycle_of
from jelm.estimators.linear.slopes import fit_part, linked_slots

_MOST_ROWS = 50_000
_MOST_CELLS = 2**23
_AT_THE_FLOOR = 0.1  # of the rows


class LinearFit(NamedTuple):
    parts: tuple[LinearPart, ...]  # one for each output, or none
    values: Floats  # what they add in each training row, shaped (rows, outputs)
    inflation: float = 1.0  # errors on new rows are this many times those on training rows

    def scale(self, outputs: Floats, weight: Floats, is_regression: bool) -> OutputScale:
        """The scale of what the networks are left to learn.

        A target that was never negative keeps its floor of 0 only if many rows are near enough for
        their noise to cross it. Otherwise a falling trend must be free to pass 0.
        """
        if not self.parts:
            return OutputScale.fit(outputs, weight)
        left = outputs - self.values
        near = np.mean(self.values + left.min(axis=0) < 0, axis=0) > _AT_THE_FLOOR
        floor = np.where(is_regression & near & (outputs.min(axis=0) >= 0), 0, -np.inf)
        return replace(OutputScale.fit(left, weight), floor=floor)

    def with_cycles(self, encoder: Encoder) -> Encoder:
        """Give the networks the time's place in each cycle, since other inputs may change it."""
        timed = [part for part in self.parts if part.drift is not None]
        found = {cycle_of(period) for part in timed for period in part.periods}
        cycles = (
            replace(each, cycles=tuple(name for name in PERIODS if name in {*found, *each.cycles}))
            if timed and each.slot == timed[0].slots[0]
            else each
            for each in encoder.cycles
        )
        return replace(encoder, cycles=tuple(cycles))


def fit_linear(
    schema: Schema,
    cells: Cells,
    outputs: Floats,
    weight: Floats,
    time: str | int | None,
    direct_links: bool,
    rng: np.random.Generator,
) -> LinearFit:
    slot, none = _time_slot(schema, cells, time), LinearFit((), np.broadcast_to(0.0, outputs.shape))
    if slot is None and not direct_links:
        return none
    rows = np.flatnonzero(weight if slot is None else ~np.isnan(cells.numbers[:, slot]))
    most = min(_MOST_ROWS, max(_MOST_CELLS // len(schema.kinds), 2048))
    rows = rng.choice(rows, most, replace=False) if len(rows) > most else rows
    some, y, weight = cells.take(rows), outputs[rows], weight[rows] / weight[rows].max()
    if not len(slots := linked_slots(some.numbers, slot, direct_links)):
        return none

    standard = OutputScale.fit(y, weight).standardise(y)
    encoder, staged = Encoder.fit(schema, some, standard, weight, None, rng, compress=True)
    is_other = np.ones(len(encoder.sources), bool)
    is_other[slots] = False
    kind = None
    if slot is not None:
        is_other &= encoder.sources != schema.numeric[slot]
        kind = schema.kinds[schema.numeric[slot]]
    others = encoder.encode(staged)[:, is_other]
    parts, inflations = zip(
        *(fit_part(some.numbers, slots, others, column, weight, kind) for column in y.T),
        strict=True,
    )
    values = np.column_stack([part(cells.numbers) for part in parts])
    return LinearFit(parts, values, max(inflations))


def _time_slot(schema: Schema, cells: Cells, time: str | int | None) -> int | None:
    """The time column's place among the table's numbers."""
    if time is None:
        return None
    if isinstance(time, str) and time in schema.names:
        place = schema.names.index(time)
    elif isinstance(time, Integral) and time is not True and 0 <= time < len(schema.names):
        place = int(time)
    else:
        raise ValueError(f"time must be the name or the position of a column of X, not {time!r}")
    name = schema.names[place]
    if schema.kinds[place] not in ("date", "number"):
        raise ValueError(f"the time column {name!r} must hold dates or numbers")
    column = cells.numbers[:, schema.numeric.index(place)]
    if len(np.unique(column[~np.isnan(column)])) < 2:
        warnings.warn(f"the time column {name!r} does not vary, so it has no trend", stacklevel=2)
        return None
    return schema.numeric.index(place)
