"""A rule's factors on one column, as a condition in that column's own terms.

The factors are multiplied and their product is described, so two thresholds become a range and
several codes of a category become a set of labels.
"""

import calendar
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoding.cycles import CycleEncoder
from jelm.estimators.encoding.encoder import Encoder, Staged
from jelm.explain.wording import DAY, MOST_LABELS, about, either, label, moment, roundest, span

_AROUND = np.linspace(-9, 9, 73)  # a factor's argument, at the points where products are measured
_LEVELS = 0.1, 0.5, 0.9  # where a gradual threshold starts, lies and ends
_IN_PART = 0.25, 0.75  # between these, a label is said to count in part
_FEW_LABELS = 6
_MONDAY = 4 * DAY


class Factors(NamedTuple):
    inputs: Ints
    thresholds: Floats
    slopes: Floats
    clearances: Floats

    def on(self, wanted: Ints | list[int]) -> "Factors":
        kept = (self.inputs[:, None] == wanted).any(axis=1)
        return Factors(*(part[kept] for part in self))

    def product(self, x: Floats, first: int = 0) -> Floats:
        """For rows that hold the inputs from `first` on."""
        return expit(self.slopes * (x[:, self.inputs - first] - self.thresholds)).prod(axis=1)  # type: ignore[no-any-return]


class Condition(NamedTuple):
    text: str  # empty if it always holds
    peak: float = 1.0  # the product of the factors where the condition holds in full
    labels: bytes = b""  # tells apart two sets of labels that are too long to print


class Reader:
    """Describes factors on the inputs of `encoder`."""

    def __init__(self, encoder: Encoder, percentiles: Floats) -> None:
        self._encoder, self._sources = encoder, encoder.sources
        self._is_daily = (percentiles % DAY == 0).all(axis=-1)
        self._levels = cache(self._encoded_levels)
        texts = [np.zeros(2, int)] * len(encoder.texts)
        median = encoder.numbers.median
        self._known, self._missing = encoder.encode(Staged(np.outer([1, np.nan], median), texts))

    def __call__(self, column: int, factors: Factors) -> Condition:
        schema = self._encoder.schema
        name, inputs = schema.names[column], np.flatnonzero(self._sources == column)
        if schema.kinds[column] == "text":
            labels, codes = self._levels(schema.textual.index(column))
            return _among(name, labels, factors.product(codes, inputs[0]))
        slot = int(inputs[0])
        has_gaps = bool(self._encoder.numbers.missing_share[slot])
        if_missing = float(factors.product(self._missing[None])[0])
        if schema.kinds[column] == "boolean":
            rows, numbers = np.tile(self._known, (2, 1)), self._encoder.numbers
            rows[:, slot] = numbers.encode(np.outer([0, 1], np.ones_like(numbers.median)))[:, slot]
            held = np.append(factors.product(rows), [if_missing] * has_gaps)
            return _among(name, ["false", "true", "missing"][: len(held)], held)
        if factors.on(inputs[1 : 1 + has_gaps]).product(self._known[None])[0] < 0.5:
            return Condition(f"{name} is missing", if_missing)

        parts = [self._between(name, slot, factors.on([slot]))]
        for each in self._encoder.cycles:
            for place, cycle in enumerate(each.cycles if each.slot == slot else ()):
                pair = inputs[1 + has_gaps + place :: len(each.cycles)]
                parts.append(_in_cycle(name, cycle, factors, pair, self._is_daily[slot]))
        text = " and ".join(part.text for part in parts if part.text)
        peak = math.prod(part.peak for part in parts)
        if has_gaps and if_missing >= peak / 2:
            text = text and (f"{text[:-1]}, " if text[-1] == ")" else f"{text} (") + "or missing)"
        elif has_gaps:
            text = text or f"{name} is not missing"
        return Condition(text, peak)

    def _encoded_levels(self, slot: int) -> tuple[list[str], Floats]:
        text = self._encoder.texts[slot]
        levels, order = text.levels, list(range(len(text.levels)))
        is_ranked = text.means.size and len(text.flag_shares) <= 1
        if not is_ranked and len(levels) <= MOST_LABELS:  # of more, the commonest come first
            order.sort(key=lambda place: (levels[place] is None, levels[place]))
        return [label(levels[place]) for place in order], text.encode(np.array(order))

    def _between(self, name: str, slot: int, factors: Factors) -> Condition:
        """A product of sigmoids has one peak, so it has at most one edge on each side."""
        if not len(factors.inputs):
            return Condition("")
        grid = np.sort(factors.thresholds + _AROUND[:, None] / factors.slopes, axis=None)
        held = factors.product(grid[:, None], slot)
        top, rises, falls = held.argmax(), factors.slopes.max() > 0, factors.slopes.min() < 0
        peak = float(held[top]) if rises and falls else 1.0

        def edge(side: slice, upward: bool) -> str:
            places = np.interp(np.multiply(_LEVELS, peak), held[side], grid[side])
            clearance = np.max(factors.clearances - np.abs(factors.thresholds - places[1]))
            return self._threshold(slot, places, max(clearance, 0), upward)

        lower, upper = slice(top + 1), slice(None, top - 1 if top else None, -1)
        if rises and falls:
            return Condition(f"{name} from {edge(lower, True)} to {edge(upper, False)}", peak)
        is_date = self._encoder.schema.kinds[self._sources[slot]] == "date"
        if rises:
            return Condition(f"{name} {'after' if is_date else 'above'} {edge(lower, False)}")
        return Condition(f"{name} {'before' if is_date else 'below'} {edge(upper, True)}")

    def _threshold(self, slot: int, places: Floats, clearance: float, upward: bool) -> str:
        """Rounded by a tenth of its width, or by half the way to the nearest training value."""
        numbers = self._encoder.numbers
        raw = np.append(places, places[1] + clearance) * numbers.spread[slot] + numbers.centre[slot]
        if numbers.knee[slot]:
            raw = np.sinh(raw) * numbers.knee[slot] + numbers.median[slot]
        start, middle, end, nearest = raw.tolist()
        width, clear = abs(end - start) / 2, nearest - middle
        tolerance = max(width / 10, clear / 2)
        if self._encoder.schema.kinds[self._sources[slot]] == "date":
            in_days = self._is_daily[slot] or tolerance >= DAY
            to_day = (math.ceil if upward else math.floor) if in_days else None
            text, margin = moment(middle, tolerance, to_day), span(width)
        else:
            text, margin = roundest(middle, tolerance), about(width)
        return text if width <= clear else f"{text} (± {margin})"


def _among(name: str, labels: list[str], held: Floats) -> Condition:
    """The labels that it holds for, or those that it does not hold for if they are fewer."""
    peak = float(held.max())
    grades = np.searchsorted(np.multiply(_IN_PART, peak), held)
    never, partly, fully = ([labels[i] for i in np.flatnonzero(grades == g)] for g in range(3))
    if not never and not partly:
        return Condition("", peak)
    # An exception to an exception is hard to read, so it must save a long list.
    negated = 0 < len(never) < len(fully) - _FEW_LABELS * bool(partly)
    verb, named = ("is not", never) if negated else ("is", fully)
    in_part = f" (in part: {either(partly, ', ')})" if partly else ""
    return Condition(f"{name} {verb} {either(named)}{in_part}", peak, grades.tobytes())


def _in_cycle(name: str, cycle: str, factors: Factors, pair: Ints, is_daily: bool) -> Condition:
    """The stretches of the day, week or year in which it holds. `pair` is the cosine and sine."""
    factors = factors.on(pair)
    if not len(factors.inputs):
        return Condition("")
    seconds, names = _calendar(cycle)
    seconds = seconds + (DAY / 2 if cycle != "day" and not is_daily else 0)
    waves = CycleEncoder(0, (cycle,)).encode(seconds[:, None])
    held = factors._replace(inputs=np.searchsorted(pair, factors.inputs)).product(waves)
    if cycle == "week":
        return _among(f"the weekday of {name}", names, held)
    peak = float(held.max())
    inside = held >= peak / 2
    starts, ends = (np.flatnonzero(inside & ~np.roll(inside, shift)) for shift in (1, -1))
    if not len(starts):
        return Condition("", peak)
    ends = np.roll(ends, -1) if ends[0] < starts[0] else ends
    runs = " or ".join(f"from {names[a]} to {names[b]}" for a, b in zip(starts, ends, strict=True))
    gradual = np.count_nonzero((held > _LEVELS[0] * peak) & (held < _LEVELS[-1] * peak))
    steps = gradual / (4 * len(starts))  # each run has two edges, and each edge two halves
    margin = f" (± {span(steps * (seconds[1] - seconds[0]))})" if steps >= 1 else ""
    return Condition(f"{name} {runs} each {cycle}{margin}", peak)


@cache
def _calendar(cycle: str) -> tuple[Floats, list[str]]:
    """Moments through one turn of a cycle, in seconds since 1970, and their names."""
    if cycle == "week":
        return _MONDAY + DAY * np.arange(7), list(calendar.day_name)
    if cycle == "day":
        return 900.0 * np.arange(96), [f"{i // 4:02}:{i % 4 * 15:02}" for i in range(96)]
    days = np.arange("2022", "2023", dtype="M8[D]")
    return DAY * days.astype(float), [f"{day.day} {day:%B}" for day in days.tolist()]
