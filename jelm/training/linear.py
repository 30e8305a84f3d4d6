"""Fit a table's linear part before the networks, which then learn what it leaves.

Of several series in one table, each gets its own level, trend, size of cycle and size of noise.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jelm.spelling import are_digit_dates, warn
from jelm.tabular.cells import Cells, Floats, Ints, Outcomes, Rng, Rows, Schema, read_numbers
from jelm.tabular.encoder import Encoder, Staged
from jelm.tabular.linear import Drift, LinearPart, Series, SeriesLine, cycle_of
from jelm.tabular.numbers import PERIODS, CycleEncoder, mean_and_spread
from jelm.tabular.targets import OutputScale
from jelm.training.periods import MONTH, Regression, Solution, calendar_periods, find_periods

_MOST_ROWS = 50_000
_MOST_CELLS = 2**23
_AT_THE_FLOOR = 0.1  # of the rows
_TRENDING = 0.5  # the correlation with time from which a column is expected to leave its range
_FREE = 1e-9  # the penalty on the intercept and the trend
_PENALTIES = 10.0 ** np.arange(-8, 3)  # on the other columns, for each row
_BESIDE_TIME = 1e-2  # the least of them where time could explain the same, so that time does
_MOST_OPTIMISM = 9.0  # at two parameters for every three rows
_LATEST = 0.2  # of the rows, which test the forecasts
_STRETCHES = 20
_REWEIGHTINGS = 3  # of least squares, under a log link
_WANDER_AHEAD = 4.0  # a random walk's variance about its trend is about this much larger ahead

_REPEATS = 1.5  # rows for each time, from which there are several series
_DISTINCT = 0.9  # of the rows must differ in their time or their labels
_FILLED = 0.2  # of all pairs of a time and a series must have a row, as sales by customer do not
_FEWEST_ROWS = 8  # in the average series
_PRIOR_ROWS = 3  # that the other series' variance is worth, beside a series' own


class Form(NamedTuple):
    time: int | None  # that column's place among the numbers
    direct_links: bool
    power: float | None  # of a Tweedie loss: the part is then of the logarithm of the mean


class PartFit(NamedTuple):
    part: LinearPart
    inflation: float  # errors on new rows are this many times those on training rows
    others: Floats  # what the columns that the networks will fit explain of each row


_FitOne: TypeAlias = Callable[[Floats], PartFit]  # from a target


class LinearFit(NamedTuple):
    parts: tuple[LinearPart, ...]  # one for each output, or none
    values: Floats  # what they add in each training row, shaped (rows, outputs)
    sizes: Floats  # the same for what the networks' outputs are multiplied by
    inflation: float = 1.0  # errors on new rows are this many times those on training rows

    def scale(self, outputs: Floats, weight: Floats, is_regression: bool) -> OutputScale:
        """The scale of what the networks are left to learn.

        A target that was never negative keeps its floor of 0 only if many rows are near enough for
        their noise to cross it. Otherwise a falling trend must be free to pass 0.
        """
        if not self.parts:
            return OutputScale.fit(outputs, weight)
        left = (outputs - self.values) / self.sizes
        near = np.mean(self.values + self.sizes * left.min(axis=0) < 0, axis=0) > _AT_THE_FLOOR
        floor = np.where(is_regression & near & (outputs.min(axis=0) >= 0), 0, -np.inf)
        return replace(OutputScale.fit(left, weight), floor=floor)

    def placed(self, cells: Cells, encoder: Encoder, staged: Staged) -> "LinearFit":
        """With each table of series in the order of the encoder's labels, and not of the codes."""

        def reordered(part: LinearPart) -> LinearPart:
            if (series := part.series) is None:
                return part
            table = np.tile(series.table[-1], (len(encoder.texts[series.slot].levels) + 1, 1))
            known = (places := staged.places[series.slot]) >= 0
            table[places[known]] = series.table[cells.texts[series.slot].codes[known] + 1]
            return replace(part, series=replace(series, table=table))

        return self._replace(parts=tuple(map(reordered, self.parts)))

    def with_cycles(self, encoder: Encoder) -> Encoder:
        """Give the networks the time's place in each cycle, since other inputs may change it."""

        def extended(date: CycleEncoder) -> CycleEncoder:
            timed = [part for part in self.parts if part.drift and part.slots[0] == date.slot]
            found = {cycle_of(period) for part in timed for period in part.periods} | {*date.cycles}
            return replace(date, cycles=tuple(name for name in PERIODS if name in found))

        return replace(encoder, cycles=tuple(map(extended, encoder.cycles)))


def fit_linear(schema: Schema, cells: Cells, given: Outcomes, form: Form, rng: Rng) -> LinearFit:
    """The targets are `given` in their own units."""
    (outputs, weight, _), (slot, direct_links, power) = given, form
    none = LinearFit((), np.broadcast_to(0.0, outputs.shape), np.broadcast_to(1.0, outputs.shape))
    if slot is None and not direct_links:
        return none
    rows = np.flatnonzero(weight if slot is None else ~np.isnan(cells.numbers[:, slot]))
    most = min(_MOST_ROWS, max(_MOST_CELLS // len(schema.kinds), 2048))
    rows = rng.choice(rows, most, replace=False) if len(rows) > most else rows
    some, y, weight = cells.take(rows), outputs[rows], weight[rows] / weight[rows].max()
    if not len(slots := linked_slots(some.numbers, slot, direct_links)):
        return none

    standard = OutputScale.fit(y, weight).standardise(y)
    encoder, staged = Encoder.fit(schema, some, Outcomes(standard, weight), rng, True, rules=False)
    is_other = np.ones(len(encoder.sources), bool)
    is_other[slots] = False
    kind = None
    if slot is not None:
        is_other &= encoder.sources != schema.numeric[slot]
        kind = schema.kinds[schema.numeric[slot]]
    others = encoder.encode(staged)[:, is_other]
    codes = [text.codes + 1 for text in some.texts]
    found = None if slot is None else find_series(some.numbers[:, slot], codes, standard[:, 0])
    sample = Staged(some.numbers, codes)

    def by_least_squares(y: Floats, weight: Floats) -> PartFit:
        shared = functools.partial(fit_part, some.numbers, slots, others, kind, weight)
        if found is None:
            return shared(y)
        series = Series(found, np.zeros((len(cells.texts[found].levels) + 2, 5)))
        return fit_series(shared, series, sample, y, weight, power is None)

    def fit(y: Floats) -> PartFit:
        if power is None:
            return by_least_squares(y, weight)
        own = 0 * rows if found is None else codes[found]
        usual = np.bincount(own, weight * y)[own] / np.bincount(own, weight)[own]
        mean = (y + usual) / 2 + 1e-3 * (usual[usual > 0].min() if usual.any() else 1)
        for _ in range(_REWEIGHTINGS):
            solved = by_least_squares(np.log(mean) + y / mean - 1, weight * mean ** (2 - power))
            mean = np.exp(solved.part(sample))
            mean *= weight @ y / (weight @ mean) or 1
        return solved

    parts, inflations, _ = zip(*map(fit, y.T), strict=True)
    every = Staged(cells.numbers, [text.codes + 1 for text in cells.texts])
    values = np.column_stack([part(every) for part in parts])
    sizes = np.column_stack([part.of_series(every).size for part in parts])
    return LinearFit(parts, values, np.broadcast_to(sizes, values.shape), max(inflations))


def find_time(schema: Schema, rows: Rows, time: str | int | None) -> tuple[Schema, int | None]:
    """The time column's place among the numbers, and a schema that reads 20220131 as a date."""
    if time is None:
        return schema, None
    place = schema.place_of(time, "time")
    name, kinds = schema.names[place], list(schema.kinds)
    if kinds[place] not in ("date", "number"):
        raise ValueError(f"the time column {name!r} must hold dates or numbers")
    column = read_numbers(pd.DataFrame(rows, copy=False).iloc[:, place], name, kinds[place], True)
    if len(times := np.unique(column[~np.isnan(column)])) < 2:
        warn(f"the time column {name!r} does not vary, so it has no trend")
        return schema, None
    if kinds[place] == "number" and are_digit_dates(times, name):
        kinds[place] = "date"
    return replace(schema, kinds=tuple(kinds)), schema.slot(place)


def linked_slots(numbers: Floats, time: int | None, direct_links: bool) -> Ints:
    """The time column, then the columns that vary or, without `direct_links`, rise with time."""
    scaled = standardised(numbers, np.ones(len(numbers)))[0]
    chosen = scaled.any(axis=0)
    if time is None:
        return np.flatnonzero(chosen)
    chosen &= direct_links | (np.abs(scaled[:, time] @ scaled) > _TRENDING * len(scaled))
    chosen[time] = False
    return np.array([time, *np.flatnonzero(chosen)], np.intp)


def fit_part(
    numbers: Floats, slots: Ints, others: Floats, time_kind: str | None, weight: Floats, y: Floats
) -> PartFit:
    """The part for one output.

    The encoded `others` take part in the regression, so that their effect is not put down to the
    linked columns. Their slopes are then dropped, since the networks fit them better.
    """
    weight, timed = weight / weight.mean(), time_kind is not None
    scaled, origins, spreads = standardised(numbers[:, slots], weight)
    time: Floats = np.zeros(len(y))
    step = 0.0
    if timed:
        origins[0], step, time = _time_axis(numbers[:, slots[0]], time_kind == "date")
        scaled[:, 0] = time / spreads[0]
    centre, unit = mean_and_spread(y, weight / len(y))
    y, trend = (y - centre) / (unit or 1), 0.0
    if timed:  # a huge trend must not make the cycles look like rounding errors
        centred = scaled[:, 0] - np.average(scaled[:, 0], weights=weight)
        trend = (weight * centred) @ y / ((weight * centred) @ centred)
        left = max(np.std(y - trend * centred), 1e-6)
        y, trend, unit = (y - trend * centred) / left, trend / left, unit * left
    free, shrunk = np.hsplit(np.c_[np.ones(len(y)), scaled, others], [1 + timed])
    periods = np.concatenate([[], *(calendar_periods(time) if time_kind == "date" else [])])

    start = Regression(free, np.full(1 + timed, _FREE), time, y, weight)
    penalties = len(y) * _PENALTIES[_BESIDE_TIME * timed <= _PENALTIES]
    penalty = min(penalties, key=lambda each: _new_error(start.beside(shrunk, each).solve(periods)))
    regression = start.beside(shrunk, penalty)
    if timed:
        periods = find_periods(regression, time_kind == "date")
    solution = regression.solve(periods)

    slopes = unit * solution.coefficients[1 : 1 + len(slots)] / spreads
    slopes[0] += unit * trend / spreads[0]
    cosines, sines = unit * solution.amplitudes
    drift = _drift(regression, periods, unit, numbers[:, slots[0]].max()) if timed else None
    part = LinearPart(slots, origins, slopes, periods, cosines, sines, 0 * slopes, step, drift)
    sizes = np.array([mean_and_spread(term, weight / len(y))[1] for term in part.terms(numbers).T])
    # The slopes that are dropped do not lower the training errors.
    kept = start.beside(scaled[:, timed:], penalty).solve(periods)
    explained = unit * others @ solution.coefficients[1 + len(slots) :]
    return PartFit(replace(part, spreads=sizes), kept.optimism**0.5, explained)


def standardised(numbers: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns with 0 for a gap, their means and their standard deviations."""
    origins, spreads = np.zeros((2, numbers.shape[1]))
    for slot, column in enumerate(numbers.T):
        if (known := ~np.isnan(column)).any():
            share = weight[known] / weight[known].sum()
            origins[slot], spreads[slot] = mean_and_spread(column[known], share)
    spreads[spreads == 0] = np.inf
    return np.nan_to_num((numbers - origins) / spreads), origins, spreads


def _time_axis(time: Floats, are_dates: bool) -> tuple[float, float, Floats]:
    """The origin, the step and each row's distance. Dates whole months apart count in months."""
    origin = float(np.quantile(time, 0.5, method="lower"))
    months = np.rint((time - origin) / MONTH)
    if are_dates and months.any() and np.abs((time - origin) / MONTH - months).max() < 0.12:
        return origin, MONTH, MONTH * months
    return origin, 0.0, time - origin


def _new_error(solution: Solution) -> tuple[bool, float]:
    """The estimate means little once a fit nearly passes through every row, so those come last."""
    return solution.optimism > _MOST_OPTIMISM, solution.error * solution.optimism


def _drift(regression: Regression, periods: Floats, unit: float, end: float) -> Drift:
    """The larger of two estimates, since one test on the latest rows may be lucky.

    The other is the wander: how far the residual's means over short stretches lie from the trend.
    """
    time, weight, whole = regression.time, regression.weight, regression.solve(periods)
    cuts = np.quantile(time, np.linspace(0, 1, min(len(time) // 8, _STRETCHES) + 1)[1:-1])
    stretch = np.unique_inverse(np.searchsorted(cuts, time)).inverse_indices
    means = np.bincount(stretch, weight * whole.residual) / np.bincount(stretch, weight)
    noise = (whole.residual - means[stretch]) ** 2 * len(time) / (len(time) - len(means))
    wander = whole.error - np.average(noise, weights=weight)

    late = time >= np.quantile(time[time > time.min()], 1 - _LATEST)
    early = regression._replace(weight=weight * ~late).solve(periods)
    squares = early.residual**2 - whole.optimism * noise
    variance = max(np.average(squares[late], weights=weight[late]), _WANDER_AHEAD * wander, 0)
    horizon = float(time[late].mean() - time[~late].max())
    return Drift(float(end), horizon, float(unit * variance**0.5))


def find_series(time: Floats, labels: Sequence[Ints], y: Floats) -> int | None:
    """If times repeat and labels tell the rows apart: the column of them that says most of `y`."""
    table, values = pd.DataFrame(dict(enumerate(labels))), pd.Series(y)
    usable = [p for p in range(len(labels)) if 1 < table[p].nunique() <= len(y) / _FEWEST_ROWS]
    if not usable or len(y) < _REPEATS * len(np.unique(time)):
        return None
    alone = [p for p in usable if _tell_apart(table[[p]], time)]
    if not alone and not _tell_apart(table[usable], time):
        return None
    return min(alone or usable, key=lambda p: values.groupby(labels[p]).transform("var").mean())


def _tell_apart(labels: pd.DataFrame, time: Floats) -> bool:
    filled = len(time) / len(np.unique(time)) / len(labels.drop_duplicates())
    return filled >= _FILLED and labels.assign(time=time).duplicated().mean() <= 1 - _DISTINCT


def fit_series(
    fit: _FitOne, series: Series, rows: Staged, y: Floats, weight: Floats, scaled: bool
) -> PartFit:
    """`fit` the part that all share, and fill in `series`.

    If `scaled`, each series is taken in units of its own variation, so the largest does not decide.
    """
    numbers, codes, count = rows.numbers, rows.places[series.slot], len(series.table)
    sizes = np.bincount(codes, minlength=count)
    weight = weight * (sizes / np.bincount(codes, weight, count).clip(1e-300))[codes]

    def sums(values: Floats) -> Floats:
        return np.asarray(np.bincount(codes, weight * values, count))

    def spreads(errors: Floats) -> Floats:
        variances = sums(errors**2) / np.maximum(sizes - 1, 1)
        logs = np.log(np.maximum(variances, 1e-16 * variances.max()) + 1e-100)
        usual, own = np.median(logs[sizes > 1]), np.maximum(sizes - 1, 0)
        return np.asarray(np.exp((own * logs + _PRIOR_ROWS * usual) / (own + _PRIOR_ROWS) / 2))

    level = sums(y) / np.maximum(sizes, 1)
    unit = spreads(y - level[codes]) if scaled else np.ones(count)
    standard, own = (y - level[codes]) / unit[codes], np.zeros(len(y))
    for _ in range(2):  # the second fit is free of the differences among the series
        part, inflation, others = fit(standard - own)
        shared, time = part.terms(numbers).sum(axis=1), part.distances(numbers)[:, 0]
        cycle, ahead = shared - part.slopes[0] * time, time / time.std()
        design = np.array([np.ones(len(y)), ahead, cycle, ahead * cycle])
        left = standard - shared - others + (sums(others) / np.maximum(sizes, 1))[codes]
        gram = np.array([[sums(a * b) for a in design] for b in design]).T
        moments = np.array([sums(a * left) for a in design]).T
        changes = _shrunk(gram, moments, spreads(left - own) ** 2)
        own = np.sum(design * changes[codes].T, axis=0)

    size = unit * spreads(standard - shared - own) ** scaled
    typical, (shift, slope, factor, growth) = unit[codes].mean(), unit * changes.T
    slope, part = slope / time.std() + unit * part.slopes[0], part.times(typical)
    part.slopes[0] = 0  # each series has the whole of its own
    factor, growth = (unit + factor) / typical, growth / typical / time.std()
    line = SeriesLine(level + shift, slope, factor, growth, size / size[codes].mean())
    table = np.column_stack(line)
    table[sizes == 0] = table[codes].mean(axis=0)
    inflation /= 1 - 2 * np.count_nonzero(sizes) / len(y)  # for each one's level and trend
    return PartFit(replace(part, series=replace(series, table=table)), inflation, others)


def _shrunk(gram: Floats, moments: Floats, noise: Floats) -> Floats:
    """Each series' ridge regression, under a prior as wide as the series are seen to differ."""
    diagonal = np.einsum("sii->si", gram)
    excess = moments**2 / diagonal.clip(1e-300) - noise[:, None] * (diagonal > 0)
    prior = np.maximum(excess.sum(axis=0) / diagonal.sum(axis=0).clip(1e-300), 1e-12)
    ridges = (noise[:, None] / prior + 1e-9 * diagonal)[:, :, None] * np.eye(len(prior))
    return np.asarray(np.linalg.solve(gram + ridges, moments[:, :, None])[:, :, 0])
