"""The fitted linear part. The fields here are part of the model file's format."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jelm.tabular.cells import Floats, Ints, Schema
from jelm.tabular.encoder import Staged
from jelm.tabular.numbers import PERIODS

_IN_TARGET_UNITS = "slopes", "cosines", "sines", "spreads"


@dataclass(frozen=True)
class Drift:
    """How far forecasts strayed when the latest training rows were predicted from the others."""

    end: float  # the last time in training
    horizon: float  # the mean distance of those forecasts
    size: float  # the root mean square of their error beyond the noise, in the target's units

    def __call__(self, time: Floats) -> Floats:
        """The size at each time. Past the horizon it grows as a random walk does."""
        ahead = (time - self.end) / self.horizon
        return np.where(ahead > 0, self.size * np.sqrt(np.maximum(ahead, 1)), 0)


class SeriesLine(NamedTuple):
    """level + slope · d₀ + (factor + growth · d₀) · the shared part + size · the networks"""

    level: Floats
    slope: Floats
    factor: Floats
    growth: Floats
    size: Floats


@dataclass(frozen=True)
class Series:
    """Several series in one table, which a column of labels tells apart."""

    slot: int  # of the column, among a table's texts
    table: Floats  # a `SeriesLine` for each label, and last their mean, for an unknown one


@dataclass(frozen=True)
class LinearPart:
    """What is added to one output of the networks, in the target's units or their logarithms:

        Σⱼ slopesⱼ · dⱼ  +  Σₖ cosinesₖ · cos(2π d₀ / periodsₖ) + sinesₖ · sin(2π d₀ / periodsₖ)

    dⱼ is the raw value of column j less its origin; a date is in seconds since 1970. A column that
    is blank adds nothing. Only a time column has cycles, and it comes first.
    """

    slots: Ints  # of the columns, among a table's numbers
    origins: Floats
    slopes: Floats
    periods: Floats
    cosines: Floats
    sines: Floats
    spreads: Floats  # the standard deviation in training of each column's term
    step: float = 0.0  # if positive, d₀ is rounded to a multiple of it, so that months are equal
    drift: Drift | None = None  # only with a time column
    series: Series | None = None  # likewise

    def __call__(self, staged: Staged) -> Floats:
        own = self.of_series(staged)
        return np.asarray(own.level + self.terms(staged.numbers, own).sum(axis=1))

    def of_series(self, staged: Staged | None = None) -> SeriesLine:
        """Each row's line of `Series.table`, or without rows the mean one."""
        if self.series is None:
            return SeriesLine(*np.array([[0.0, 0, 1, 0, 1]]).T)
        places = [-1] if staged is None else staged.places[self.series.slot]
        return SeriesLine(*self.series.table[places].T)

    def columns(self, schema: Schema) -> list[int]:
        """The place in X of each of `slots`, and then that of the series' labels."""
        labels = [schema.textual[self.series.slot]] if self.series else []
        return [schema.numeric[slot] for slot in self.slots] + labels

    def times(self, factor: float) -> Self:
        parts = {name: factor * getattr(self, name) for name in _IN_TARGET_UNITS}
        drift = self.drift and replace(self.drift, size=factor * self.drift.size)
        return replace(self, drift=drift, **parts)

    def distances(self, numbers: Floats) -> Floats:
        distances: Floats = numbers[:, self.slots] - self.origins
        if self.step:
            distances[:, 0] = self.step * np.rint(distances[:, 0] / self.step)
        return distances

    def terms(self, numbers: Floats, series: SeriesLine | None = None) -> Floats:
        """What each column adds, shaped (rows, slots). The default is the mean series."""
        distances, own = self.distances(numbers), series or self.of_series()
        terms: Floats = distances * self.slopes
        for period, cosine, sine in zip(self.periods, self.cosines, self.sines, strict=True):
            angles = 2 * np.pi * distances[:, 0] / period
            terms[:, 0] += cosine * np.cos(angles) + sine * np.sin(angles)
        terms *= (own.factor + own.growth * np.nan_to_num(distances[:, 0]))[:, None]
        terms[:, 0] += own.slope * distances[:, 0]
        return np.nan_to_num(terms)

    def doubt(self, numbers: Floats) -> Floats:
        """The standard deviation that being a forecast adds to each row's error."""
        return self.drift(numbers[:, self.slots[0]]) if self.drift else np.zeros(len(numbers))

    def treatment(self, index: int, is_date: bool) -> str:
        """What is done with the column `slots[index]`, in words."""
        if index or self.drift is None:
            return "; with a slope that continues beyond its range"
        unit, name = (PERIODS["day"], "day") if is_date else (1, "unit")
        lengths: list[float] = []
        for period in sorted(self.periods, reverse=True):
            if not (is_date and cycle_of(period)) and not _divides(period, lengths):
                lengths.append(period)
        cycles = [cycle for cycle in PERIODS if is_date and cycle in map(cycle_of, self.periods)]
        cycles += [f"{length / unit:.4g} {name}s" for length in lengths]
        slope = self.of_series().slope[0] + self.slopes[0]
        trend = f"; with a trend of {slope * unit:+.3g} a {name}"
        trend += f" and cycles ({', '.join(cycles)})" if cycles else ""
        return trend + ", fitted to each series" * bool(self.series)


def cycle_of(period: float) -> str | None:
    """The shortest cycle of the calendar that is a whole number of such periods, in seconds."""
    return next((name for name, turn in PERIODS.items() if _divides(period, [turn])), None)


def _divides(period: float, lengths: list[float]) -> bool:
    turns = np.array(lengths) / period
    return bool(np.any((turns > 0.5) & (np.abs(turns - np.rint(turns)) < 1e-6)))
