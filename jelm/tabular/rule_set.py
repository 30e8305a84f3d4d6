"""A Rule ELM in the user's units, labels and local time.

    output = intercept + Σ effect × the product of a rule's conditions

Predicting evaluates that, the listing prints it, and the exports translate it. The fields here are
part of the model file's format.
"""

import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
from scipy.special import expit

from jelm.core.model import Model, Network
from jelm.core.rules import rule
from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.numbers import PERIODS, PLACES, place_in
from jelm.tabular.targets import OutputScale

_BLOCK_CELLS = 2**17
_TRANSFORMS: dict[str, Any] = {"": np.asarray, "asinh": np.arcsinh, "cos": np.cos, "sin": np.sin}


class Reading(NamedTuple):
    """A number that is read from one column of X. It is NaN where the value is unknown."""

    column: int
    part: Literal["value", "label", "day", "week", "year"] = "value"  # or a date's `place_in`
    scores: Floats | None = None  # the number for each label, or for each weekday
    low: float = -np.inf  # a value is held within these
    high: float = np.inf
    transform: str = ""  # of (value − origin) / unit. A growing Rule ELM takes none.
    origin: float = 0.0
    unit: float = 1.0

    def __call__(self, cells: Values) -> Floats:
        """From a column's numbers, or its labels' places."""
        if self.part == "value":
            scaled = (cells.clip(self.low, self.high) - self.origin) / self.unit
            return np.asarray(_TRANSFORMS[self.transform](scaled))
        places = cells if self.part == "label" else place_in(self.part, cells)
        if self.scores is None:
            return places
        return np.asarray(np.append(self.scores, np.nan)[np.nan_to_num(places, nan=-1).astype(int)])


class Shape(enum.IntEnum):
    """A condition's value for the reading x, and its two numbers a and b."""

    SIGMOID = 0  # σ(b · (x − a))
    CONSTANT = 1  # a
    ABOVE = 2  # x > a
    BELOW = 3  # x < a
    BETWEEN = 4  # a ≤ x ≤ b
    STRETCH = 5  # x, held within a and b, less a


_SHARP: dict[int, Callable[[Floats, Floats, Floats], Values]] = {
    Shape.CONSTANT: lambda x, a, b: a,
    Shape.ABOVE: lambda x, a, b: x > a,
    Shape.BELOW: lambda x, a, b: x < a,
    Shape.BETWEEN: lambda x, a, b: (a <= x) & (x <= b),
    Shape.STRETCH: lambda x, a, b: x.clip(a, b) - a,
}


class Conditions(NamedTuple):
    """Each array has an entry for each condition."""

    reading: Ints
    shape: Ints
    a: Floats
    b: Floats
    if_missing: Floats  # its value for a blank, and for a label that the model does not know

    @classmethod
    def of(cls, table: Floats) -> Self:
        """From a matrix with a row for each."""
        return cls(*table.T[:2].astype(np.int32), *table.T[2:].copy())

    @property
    def are_sharp(self) -> bool:
        """Whether each either holds or does not, but for a straight stretch."""
        constants = np.r_[self.a[self.shape == Shape.CONSTANT], self.if_missing]
        return Shape.SIGMOID not in self.shape and bool(np.isin(constants, (0, 1)).all())

    def take(self, which: Values) -> "Conditions":
        return Conditions._make(part[which] for part in self)

    def __call__(self, x: Floats, dtype: Any = float) -> Floats:
        """From each one's reading, shaped (conditions, rows), to its value."""
        a, b, soft = self.a[:, None], self.b[:, None], self.shape == Shape.SIGMOID
        values = x - a
        values *= -b * soft[:, None]
        with np.errstate(over="ignore"):  # this is much faster than SciPy's expit
            values = values.astype(dtype, copy=False)
            np.exp(values, out=values)
        values += 1
        np.reciprocal(values, out=values)
        for shape in set(self.shape[~soft].tolist()):
            which = self.shape == shape
            values[which] = _SHARP[shape](x[which], a[which], b[which])
        np.copyto(values, self.if_missing[:, None], where=np.isnan(x))
        return values


@dataclass(frozen=True)
class RuleSet:
    readings: tuple[Reading, ...]
    conditions: Conditions
    rules: Ints  # (rules, depth): each one's conditions, the oldest first, and then -1
    effects: Floats  # (rules, outputs): on its own network's output
    members: Ints  # (rules,): which network; -1 for a case that training never had, which all share
    intercepts: Floats  # (members, outputs)
    shares: Floats  # (members,): each network's weight in the ensemble

    @classmethod
    def of(cls, readings: Sequence[Reading], table: Floats, *rest: Any) -> Self:
        """From `table`, a row of `Conditions` for each place in each rule, or NaN if unused."""
        used, rules = ~np.isnan(table[:, :, 0]), np.full(table.shape[:2], -1, np.int32)
        distinct, places = np.unique(table[used], axis=0, return_inverse=True)
        read, distinct[:, 0] = np.unique(distinct[:, 0].astype(int), return_inverse=True)
        rules[used] = places.ravel()
        return cls(tuple(readings[each] for each in read), Conditions.of(distinct), rules, *rest)

    @cached_property
    def table(self) -> Floats:
        """The table that `of` takes."""
        return np.vstack([np.column_stack(self.conditions), np.full(5, np.nan)])[self.rules]

    @cached_property
    def weights(self) -> Floats:
        """Each rule's effect on the whole ensemble, shaped (rules, outputs)."""
        return np.asarray(np.append(self.shares, 1)[self.members, None] * self.effects)

    @cached_property
    def intercept(self) -> Floats:
        return self.shares @ self.intercepts

    @cached_property
    def sources(self) -> Ints:
        """The column of X behind each reading."""
        return np.array([reading.column for reading in self.readings], int)

    @cached_property
    def columns(self) -> Ints:
        """The column of X behind each place in `rules`, or -1."""
        return np.append(self.sources[self.conditions.reading], -1)[self.rules]

    def read(self, encoder: Encoder, staged: Staged) -> Floats:
        """The readings of some rows, shaped (rows, readings)."""
        each = [reading(encoder.column(staged, reading.column)) for reading in self.readings]
        return np.reshape(each, (len(each), len(staged.numbers))).T

    def condition_values(self, x: Floats, dtype: Any = float) -> Floats:
        """Each condition's value, shaped (conditions, rows), and a last row of ones."""
        each = self.conditions(x.T[self.conditions.reading], dtype)
        return np.vstack([each, np.ones(len(x), dtype)])

    def values(self, x: Floats) -> Floats:
        """Each rule's value, shaped (rules, rows), for the readings `x`."""
        return products(self.condition_values(x), self.rules)

    def on_column(self, places: Ints, cells: Any) -> Floats:
        """`products` of conditions that are all on one column, at its numbers or labels' places."""
        own = self.conditions.take(kept := np.unique(places[places >= 0]))
        read = {each: self.readings[each](np.asarray(cells, float)) for each in set(own.reading)}
        x = np.reshape([read[each] for each in own.reading], (len(kept), len(cells)))
        places = np.where(places < 0, -1, np.searchsorted(kept, places))
        return products(np.vstack([own(x), np.ones(len(cells))]), places)

    def __call__(self, x: Floats) -> Floats:
        """The ensemble's outputs, shaped (rows, outputs)."""
        values = (self.values(x[some]) for some in blocks(len(x), len(self.rules)))
        return self.intercept + np.vstack([each.T @ self.weights for each in values])

    def by_member(self, x: Floats) -> Floats:
        """Each network's outputs, shaped (members, rows, outputs)."""
        own = [np.isin(self.members, (member, -1)) for member in range(len(self.shares))]
        values = (self.values(x[some]) for some in blocks(len(x), len(self.rules)))
        sums = [[each[o].T @ self.effects[o] for o in own] for each in values]
        return self.intercepts[:, None] + np.concatenate(sums, axis=1)


def blocks(rows: int, width: int) -> Iterator[slice]:
    """So few rows at a time that `width` values for each stay in the CPU's cache."""
    step = max(_BLOCK_CELLS // max(width, 1), 32)
    return (slice(start, start + step) for start in range(0, rows, step))


def products(conditions: Floats, rules: Ints) -> Floats:
    """From `condition_values`, and each rule's places among them, to the rules' values."""
    values: Floats = conditions[rules[:, 0]]
    for places in rules.T[1:]:
        values *= conditions[places]
    return values


def has_rules(model: Model) -> bool:
    return isinstance(model.network, Network) and model.network.activate is rule


def rules_in_raw_units(model: Model, encoder: Encoder, scale: OutputScale) -> RuleSet:
    """Undo the encoding, once, for networks whose neurons are rules."""
    network: Any = model.network
    members, slots = np.nonzero(np.asarray(network.readout).any(axis=2))
    parts = [np.asarray(part, float)[members, slots, ::-1] for part in network.neurons]
    order = np.argsort(parts[-1] == 0, axis=1, kind="stable")
    inputs, thresholds, slopes = (np.take_along_axis(part, order, axis=1) for part in parts)
    readings, centres, spreads = zip(*_encoded_inputs(encoder), strict=True)
    padding, inputs = inputs >= len(readings), np.minimum(inputs, len(readings) - 1).astype(int)

    def value_at(row: Staged) -> Floats:
        return expit(slopes * (np.where(padding, 0, encoder.encode(row)[0, inputs]) - thresholds))  # type: ignore[no-any-return]

    known = Staged(encoder.numbers.median[None], [np.zeros(1, int)] * len(encoder.texts))
    varies = (np.array(spreads)[inputs] > 0) & ~padding
    centre, spread = np.array(centres)[inputs], np.where(varies, np.array(spreads)[inputs], 1)
    shape = np.where(varies, Shape.SIGMOID, Shape.CONSTANT)
    a, b = np.where(varies, centre + thresholds * spread, value_at(known)), varies * slopes / spread
    table = np.stack([inputs, shape, a, b, value_at(encoder.blank(1))], axis=-1)
    table[slopes == 0] = np.nan
    effects = np.asarray(network.readout)[members, slots] * scale.spread
    shares = np.asarray(model.member_weights, float)
    intercepts = np.asarray(network.intercept) * scale.spread + scale.centre / shares.sum()
    return RuleSet.of(readings, table, effects, members, intercepts, shares)


def _encoded_inputs(encoder: Encoder) -> Iterator[tuple[Reading, float, float]]:
    """Each of a network's inputs as (reading − centre) / spread.

    With a spread of 0, it is the same for every value that is known, as the flag for a gap is.
    """
    numbers, numeric = encoder.numbers, encoder.schema.numeric
    for slot, column in enumerate(numeric):
        reading = Reading(column, low=numbers.low[slot], high=numbers.high[slot])
        if knee := numbers.knee[slot]:
            reading = reading._replace(transform="asinh", origin=numbers.median[slot], unit=knee)
        yield reading, numbers.centre[slot], numbers.spread[slot]
    yield from ((Reading(numeric[slot], low=0.0, high=0.0), 0, 0) for slot in numbers.flagged)
    for each in encoder.cycles:
        column, cycles = numeric[each.slot], cast(Any, each.cycles)
        if each.for_rules:
            yield from ((Reading(column, cycle), *PLACES[cycle]) for cycle in cycles)
            weekdays = np.eye(7 * ("week" in cycles))
            yield from ((Reading(column, "week", day), 0, 1) for day in weekdays)
            continue
        for wave, cycle in itertools.product(("cos", "sin"), cycles):
            yield Reading(column, transform=wave, unit=PERIODS[cycle] / (2 * np.pi)), 0, 1
    for column, text in zip(encoder.schema.textual, encoder.texts, strict=True):
        for scores in text.encode(np.arange(len(text.levels))).T:
            yield Reading(column, "label", scores.copy()), 0, 1
