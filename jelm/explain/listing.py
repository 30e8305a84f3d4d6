"""A model's rules as a table of text, effects and coverage, in each column's own terms.

A sharp condition is put into words exactly. Gradual ones are multiplied and their product is
described, so two thresholds become a range and several codes of a category become a set of labels.
"""

import calendar
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, cast

import jax
import numpy as np
import pandas as pd

from jelm.core.model import Model, checked_model
from jelm.core.scaling import checked_rows
from jelm.explain.contributions import background_of, output_names
from jelm.tabular.cells import DAY, Floats, Ints, Schema, column_labels
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.fitted import Fitted
from jelm.tabular.linear import cycle_of
from jelm.tabular.numbers import PERIODS, NumberEncoder
from jelm.tabular.rule_set import Conditions, Reading, Shape, has_rules, rules_in_raw_units
from jelm.tabular.targets import OutputScale
from jelm.tabular.text import OTHER

_AROUND = np.linspace(-9, 9, 73)  # a sigmoid's argument, at the points where products are measured
_LEVELS = 0.1, 0.5, 0.9  # where a gradual threshold starts, lies and ends
_IN_PART = 0.25, 0.75  # between these, a label is said to count in part
_FEW_LABELS = 6
_MONDAY = 4 * DAY
_OR_MISSING = " (or missing)"
_PART_OF = {"day": "the time of ", "year": "the day of the year of "}
_NUMBER_WORDS, _DATE_WORDS = ("above", "below", "unit"), ("after", "before", "day")
_SPANS = {"year": PERIODS["year"], "day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
MOST_LABELS = 20
_NEEDS_QUOTES = re.compile(r",|\(|^\"|\b(and|or|not|missing|other)\b|^\s|\s$|^$")


class Phrase(NamedTuple):
    text: str  # empty if it always holds
    peak: float = 1.0  # the product of the conditions where the phrase holds in full
    labels: bytes = b""  # tells apart two sets of labels that are too long to print


class Describer:
    """Puts conditions of a fitted model's rules into words."""

    def __init__(self, fitted: Fitted) -> None:
        (self._rules, background), self._encoder = fitted.explained, fitted.encoder
        self._schema, self._percentiles = fitted.encoder.schema, background.percentiles
        self._unlearnt = set(fitted.unlearnt_columns.tolist())

    def __call__(self, places: Ints, clearances: Floats) -> Phrase:
        """For the conditions at `places`, which are all on one column."""
        own = self._rules.conditions.take(places)
        column = int(self._rules.sources[own.reading[0]])
        name, kind = self._schema.names[column], self._schema.kinds[column]
        if own.are_sharp:
            return Phrase(" and ".join(map(self._sharp, *own)))
        if kind == "text":
            text = self._encoder.texts[self._schema.slot(column)]
            order = np.flatnonzero(text.learnt).tolist()
            if not text.is_ranked and len(order) <= MOST_LABELS:  # of more, the commonest lead
                order.sort(key=lambda p: (text.levels[p] in (None, OTHER), text.levels[p] or ""))
            (held,) = self._rules.on_column(places[None], order)
            return _among(name, [label(text.levels[p]) for p in order], held)
        slot, if_missing = self._schema.slot(column), float(own.if_missing.prod())
        has_gaps = bool(self._encoder.numbers.missing_share[slot]) and column not in self._unlearnt
        if kind == "boolean":
            (held,) = self._rules.on_column(places[None], [0, 1, np.nan][: 2 + has_gaps])
            return _among(name, ["false", "true", "missing"][: len(held)], held)
        if (present := float(own.a.prod(where=own.shape == Shape.CONSTANT))) < 0.5:
            return Phrase(f"{name} is missing", if_missing)
        parts, cycles = [], [_cycle_of(self._rules.readings[each]) for each in own.reading]
        for cycle in (None, *PERIODS):
            if (chosen := (np.array(cycles) == cycle) & (own.shape == Shape.SIGMOID)).any():
                if cycle:
                    parts.append(self._in_cycle(name, cycle, places[chosen], self._step(slot)))
                else:
                    parts.append(self._between(name, column, own.take(chosen), clearances[chosen]))
        words = " and ".join(part.text for part in parts if part.text)
        peak = present * math.prod(part.peak for part in parts)
        or_missing = if_missing >= peak / 2
        if has_gaps and words and or_missing:
            words = f"{words[:-1]}, or missing)" if words[-1] == ")" else words + _OR_MISSING
        elif has_gaps and not words and not or_missing:
            words = f"{name} is not missing"
        return Phrase(words, peak)

    def _sharp(self, place: int, shape: int, a: float, b: float, if_missing: float) -> str:
        reading = self._rules.readings[place]
        name, kind = self._schema.names[reading.column], self._schema.kinds[reading.column]
        if kind == "text":
            return self._listed(name, reading, shape, bool(if_missing))
        if shape == Shape.CONSTANT:
            return f"{name} is {'not ' * bool(a)}missing"
        if reading.scores is not None:
            days = [calendar.day_name[day] for day in np.flatnonzero(reading.scores).tolist()]
            return f"the weekday of {name} is {either(days)}{_OR_MISSING * bool(if_missing)}"
        low, high = (_value(each, reading, kind == "date") for each in (a, b))
        name = _PART_OF.get(reading.part, "") + name
        above, below, unit = _DATE_WORDS if kind == "date" else _NUMBER_WORDS
        words: dict[int, str] = {
            Shape.ABOVE: f"{name} is true" if kind == "boolean" else f"{name} {above} {low}",
            Shape.BELOW: f"{name} is false" if kind == "boolean" else f"{name} {below} {low}",
            Shape.BETWEEN: f"{name} from {low} to {high}",
            Shape.STRETCH: f"each {unit} of {name} from {low} to {high}",
        }
        return words[shape] + _OR_MISSING * bool(if_missing)

    def _listed(self, name: str, reading: Reading, shape: int, if_unknown: bool) -> str:
        """A set of labels in full. "is not" holds for every label that it does not list."""
        text = self._encoder.texts[self._schema.slot(reading.column)]
        held = np.append(np.asarray(reading.scores) * (shape != Shape.CONSTANT) > 0, if_unknown)
        other, blank = held[text.other_and_gap].tolist()
        stored = text.stored.items() if text.is_ranked else sorted(text.stored.items())
        inside = [label(each) for each, place in stored if held[place]]
        outside = [label(each) for each, place in stored if not held[place]]
        if other and inside and len(outside) <= max(len(inside), MOST_LABELS):
            parts = [f"{name} is not {either(outside, whole=True)}"] if outside else []
            if not blank:
                return " and ".join([*parts, f"{name} is not missing"])
            return "".join(parts) + _OR_MISSING * (None in text.levels)
        if not (listed := inside + ["other"] * other):
            return f"{name} is missing"
        return f"{name} is {either(listed, whole=True)}{_OR_MISSING * blank}"

    def _step(self, slot: int) -> float:
        """Whether a column's dates are whole days or hours, or else finer."""
        return next((s for s in (DAY, 3600.0) if not (self._percentiles[slot] % s).any()), 900.0)

    def _between(self, name: str, column: int, own: Conditions, clearances: Floats) -> Phrase:
        """A product of sigmoids has one peak, so it has at most one edge on each side."""
        grid = np.sort(own.a + _AROUND[:, None] / own.b, axis=None)
        held = own(np.tile(grid, (len(own.a), 1))).prod(axis=0)
        top, rises, falls = held.argmax(), own.b.max() > 0, own.b.min() < 0
        peak = float(held[top]) if rises and falls else 1.0
        reading = self._rules.readings[own.reading[0]]
        is_date = self._schema.kinds[column] == "date"

        def edge(side: slice, upward: bool) -> str:
            """Rounded by a tenth of its width, or by half the way to the nearest training value."""
            places = np.interp(np.multiply(_LEVELS, peak), held[side], grid[side])
            clearance = max(np.max(clearances - np.abs(own.a - places[1])), 0)
            raw = np.append(places, places[1] + clearance)
            if reading.transform:
                raw = np.sinh(raw) * reading.unit + reading.origin
            start, middle, end, nearest = raw.tolist()
            width, clear = abs(end - start) / 2, nearest - middle
            tolerance = max(width / 10, clear / 2)
            if is_date:
                in_days = self._step(self._schema.slot(column)) == DAY or tolerance >= DAY
                to_day = (math.ceil if upward else math.floor) if in_days else None
                text, margin = moment(middle, tolerance, to_day), span(width)
            else:
                text, margin = roundest(middle, tolerance), about(width)
            return text if width <= clear else f"{text} (± {margin})"

        lower, upper = slice(top + 1), slice(None, top - 1 if top else None, -1)
        if rises and falls:
            return Phrase(f"{name} from {edge(lower, True)} to {edge(upper, False)}", peak)
        if rises:
            return Phrase(f"{name} {'after' if is_date else 'above'} {edge(lower, False)}")
        return Phrase(f"{name} {'before' if is_date else 'below'} {edge(upper, True)}")

    def _in_cycle(self, name: str, cycle: str, places: Ints, step: float) -> Phrase:
        """The stretches of the day, week or year in which it holds."""
        seconds, names = _calendar(cycle, min(step, 3600))
        noon = DAY / 2 if cycle != "day" and step < DAY else 0
        (held,) = self._rules.on_column(places[None], seconds + noon)
        if cycle == "week":
            return _among(f"the weekday of {name}", names, held)
        peak = float(held.max())
        inside = held >= peak / 2
        starts, ends = (np.flatnonzero(inside & ~np.roll(inside, shift)) for shift in (1, -1))
        if not len(starts):
            return Phrase("", peak)
        ends = np.roll(ends, -1) if ends[0] < starts[0] else ends
        runs = [f"from {names[a]} to {names[b]}" for a, b in zip(starts, ends, strict=True)]
        gradual = np.count_nonzero((held > _LEVELS[0] * peak) & (held < _LEVELS[-1] * peak))
        steps = gradual / (4 * len(starts))  # each run has two edges, and each edge two halves
        margin = f" (± {span(steps * (seconds[1] - seconds[0]))})" if steps >= 1 else ""
        return Phrase(f"{name} {' or '.join(runs)} each {cycle}{margin}", peak)


def _cycle_of(reading: Reading) -> str | None:
    if reading.transform in ("cos", "sin"):
        return cycle_of(2 * np.pi * reading.unit)
    return reading.part if reading.part in PERIODS else None


def _value(number: float, reading: Reading, is_date: bool) -> str:
    """A sharp threshold, exactly."""
    if reading.part == "year":
        month, day = divmod(max(int(number) - 1, 0), 31)
        return f"{day + 1} {calendar.month_name[month + 1]}"
    if not is_date:
        return exactly(number)
    seconds = round(number * (3600 if reading.part == "day" else reading.unit), 3)
    text = moment(seconds, 0.001 if seconds % 1 else 0.5 if seconds % 60 else 30, None)
    return text[11:] if reading.part == "day" else text.removesuffix(" 00:00")


def _among(name: str, labels: list[str], held: Floats) -> Phrase:
    """The labels that it holds for, or those that it does not hold for if they are fewer."""
    peak = float(held.max())
    grades = np.searchsorted(np.multiply(_IN_PART, peak), held)
    never, partly, fully = ([labels[i] for i in np.flatnonzero(grades == g)] for g in range(3))
    if not never and not partly:
        return Phrase("", peak)
    # An exception to an exception is hard to read, so it must save a long list.
    negated = 0 < len(never) < len(fully) - _FEW_LABELS * bool(partly)
    verb, named = ("is not", never) if negated else ("is", fully)
    in_part = f" (in part: {either(partly, ', ')})" if partly else ""
    return Phrase(f"{name} {verb} {either(named)}{in_part}", peak, grades.tobytes())


@cache
def _calendar(cycle: str, step: float) -> tuple[Floats, list[str]]:
    """Moments through one turn of a cycle, in seconds since 1970, and their names."""
    if cycle == "week":
        return _MONDAY + DAY * np.arange(7), list(calendar.day_name)
    if cycle == "day":
        seconds = np.arange(0, DAY, step)
        return seconds, [moment(each, 30, None)[11:] for each in seconds]
    days = np.arange("2022", "2023", dtype="M8[D]")
    return DAY * days.astype(float), [f"{day.day} {day:%B}" for day in days.tolist()]


def roundest(value: float, tolerance: float) -> str:
    """The number of the fewest digits within `tolerance` of `value`."""
    if abs(value) <= tolerance:
        return "0"
    for digits in range(16):
        if abs((rounded := float(f"{value:.{digits}e}")) - value) <= tolerance:
            break
    if not 1e-6 <= abs(rounded) < 1e15:
        return repr(rounded)
    # Below 10,000 there is no comma, since the number may be a year.
    return f"{rounded:{',' * (abs(rounded) >= 1e4)}.15g}"


def exactly(value: float) -> str:
    text = roundest(value, 0)
    return text if float(text.replace(",", "")) == value else repr(float(value))


def about(value: float) -> str:
    return roundest(value, 0.15 * abs(value))


def span(seconds: float) -> str:
    unit = next((name for name, size in _SPANS.items() if seconds >= 1.5 * size), "second")
    return f"{about(seconds / _SPANS[unit])} {unit}s"


def moment(seconds: float, tolerance: float, to_day: Callable[[float], int] | None) -> str:
    """A date, by rounding days with `to_day`, or else a time that is as fine as it must be."""
    if to_day is not None:
        return str(np.datetime64(to_day(seconds / DAY), "D"))
    step = next((size for size in (3600, 60, 1) if size <= 2 * tolerance), 0.001)
    time = np.datetime64(round(math.floor(seconds / step + 0.5) * step * 1000), "ms")
    unit = "m" if step >= 60 else "s" if step == 1 else "ms"
    return str(time.astype(f"M8[{unit}]")).replace("T", " ")


def label(text: str | None) -> str:
    """In quotes if it could be taken for a part of the rule."""
    if text is None or text == OTHER:
        return "missing" if text is None else "other"
    return f'"{text.replace(chr(34), chr(34) * 2)}"' if _NEEDS_QUOTES.search(text) else text


def either(labels: Sequence[str], last: str = " or ", whole: bool = False) -> str:
    if len(labels) > MOST_LABELS + 1 and not whole:
        labels = [*labels[:MOST_LABELS], f"{len(labels) - MOST_LABELS:,} others"]
    return last.join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def rule_table(fitted: Fitted) -> pd.DataFrame:
    """Rules that read the same are merged. The strongest has the largest |effect| √(c (1 − c)).

    That is the standard deviation of what a sharp rule of coverage c adds to the predictions. The
    rules for cases that training never had come last.
    """
    rules, background = fitted.explained
    used = np.flatnonzero(rules.weights.any(axis=1))
    phrases = _phrases(fitted, used)
    peaks = np.array([math.prod(each.peak for each in rule) for rule in phrases])
    effects = peaks[:, None] * rules.weights[used] @ fitted.calibration[0]
    coverages = np.minimum(background.means[used, -1] / np.maximum(peaks, 1e-300), 1)

    keys = [frozenset((p.text, p.labels) for p in rule if p.text) for rule in phrases]
    groups = pd.factorize(pd.Series(keys, dtype=object))[0]
    first = np.unique(groups, return_index=True)[1]
    texts = [" and ".join(p.text for p in phrases[i] if p.text) or "always" for i in first]
    effects = np.column_stack([np.bincount(groups, each) for each in effects.T])
    coverage = np.bincount(groups, coverages) / np.bincount(groups)
    spread = np.sqrt(coverage * (1 - coverage))
    if background.supports is not None:
        coverage, spread = background.supports[:, used[first]]

    # Targets may be in different units, and a class that a rule favours says more than the others.
    sizes = np.abs(effects) / fitted.scale.spread
    chosen = (effects if effects.shape[1] > 1 and fitted.flat_target else sizes).argmax(axis=1)
    effect = effects[np.arange(len(texts)), chosen].astype(float)
    columns = {"rule": pd.Series(texts, dtype=str), "effect": effect, "coverage": coverage}
    if fitted.log_link:
        columns["factor"] = np.exp(columns["effect"])
    if len(names := output_names(fitted)) > 1:
        columns["output"] = pd.Series([names[each] for each in chosen])
        columns |= {f"effect_{name}": each for name, each in zip(names, effects.T, strict=True)}
    strength = np.where(rules.members[used[first]] < 0, -1, np.linalg.norm(sizes, axis=1) * spread)
    return pd.DataFrame(columns).iloc[np.argsort(-strength, kind="stable")].reset_index(drop=True)


def constant_values(fitted: Fitted) -> Floats:
    """Each output where no rule holds."""
    matrix, offset = fitted.calibration
    return fitted.rules.intercept @ matrix + offset


def list_rules(model: Model, x: Any) -> pd.DataFrame:
    """The rules of a model from `fit` or `fit_ensemble`, as an estimator's `rules_` gives them.

    Effects are in the target's units, or under a loss with a link in logarithms or log-odds.

    Args:
        model: its neurons must be rules, as those of `rule_elm()` are.
        x: the rows on which coverage is measured. A DataFrame's columns name the inputs.
    """
    values = np.atleast_2d(np.asarray(checked_rows(x, checked_model(model).units.inputs), float))
    if not has_rules(model):
        raise ValueError("only a model whose neurons are rules has rules: fit jelm.rule_elm()")
    model = jax.device_get(model)
    if model.member_weights is None:
        members = jax.tree.map(lambda leaf: leaf[None], model.network)
        model = Model(model.units, members, cast(Any, np.ones(1)))
    units = jax.tree.map(lambda a: a.astype(float), model.units)
    inputs, targets = units.inputs, units.targets
    none = np.zeros(len(inputs.centre))
    bounds = np.asarray(inputs.centre), none - np.inf, none + np.inf, none
    numbers = NumberEncoder(*bounds, inputs.centre, inputs.spread, none, none, none)
    encoder = Encoder(replace(Schema.infer(values), labels=column_labels(x)), numbers, (), ())
    scale = replace(OutputScale.identity(len(targets.centre)), **vars(targets))
    unused: Any = None
    fitted = Fitted(encoder, rules_in_raw_units(model, encoder, scale), unused, scale, False, ())
    fitted = replace(fitted, log_link=units.link == "log")
    share = np.full(len(values), 1 / len(values))
    return rule_table(replace(fitted, background=background_of(fitted, Staged(values, []), share)))


def _phrases(fitted: Fitted, used: Ints) -> list[list[Phrase]]:
    """For each rule, a phrase for each of its columns."""
    rules, background = fitted.explained
    describe, known = Describer(fitted), dict[bytes, Phrase]()

    def phrase(rule: int, column: int) -> Phrase:
        places = rules.rules[rule, own := rules.columns[rule] == column]
        if (key := places.tobytes()) not in known:
            known[key] = describe(places, background.clearances[rule, own])
        return known[key]

    return [[phrase(r, c) for c in pd.unique(rules.columns[r]) if c >= 0] for r in used]
