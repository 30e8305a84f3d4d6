"""Dates in local time, and where each falls in its day, week and year."""

import datetime
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jelm.tabular.cells import Floats

DAY = 86_400.0
PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
# For each cycle, the centre and the spread of `place_in`.
PLACES = {"day": (12.0, 7.0), "week": (3.0, 2.0), "year": (186.0, 107.0)}


@dataclass(frozen=True)
class Zone:
    """A time zone from 1900 to 2100, written out so that any machine or database reads it alike."""

    name: str
    changes: Floats  # of the clocks, in seconds since 1970 in UTC
    offsets: Floats  # from UTC: before the first change, and after each

    @classmethod
    def of(cls, zone: datetime.tzinfo) -> Self:
        def offsets(seconds: Floats) -> Floats:
            times = pd.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC").tz_convert(zone)
            return np.asarray(np.asarray(times.tz_localize(None), "M8[s]").astype(float) - seconds)

        days = np.arange("1900", "2101", dtype="M8[D]").astype(float) * DAY
        before = days[np.flatnonzero(np.diff(offsets(days)))]
        after, old = before + DAY, offsets(before)
        while np.any(after - before > 1):
            middle = (before + after) // 2
            before, after = np.where(offsets(middle) == old, [middle, after], [before, middle])
        return cls(str(zone), after, offsets(np.r_[days[0], after]))

    def local(self, seconds: Floats) -> Floats:
        return seconds + self.offsets[np.searchsorted(self.changes, seconds, "right")]


def place_in(cycle: str, seconds: Floats) -> Floats:
    """The hour of the day, the weekday from Monday as 0, or 31 · (month − 1) + day of the month."""
    if cycle != "year":
        return seconds % DAY / 3600 if cycle == "day" else (seconds // DAY + 3) % 7
    days = np.nan_to_num(seconds // DAY).astype("M8[D]")
    months = days.astype("M8[M]")
    place = 31 * (months.astype(int) % 12) + (days - months).astype(int) + 1
    return np.where(np.isnan(seconds), np.nan, place)


@dataclass(frozen=True)
class CycleEncoder:
    """Its outputs are a cosine for each cycle, then a sine. A missing date is zero in all.

    A threshold on a sine cannot be said in words. So `for_rules`, the outputs are each cycle's
    `place_in`, and then a flag for each weekday.
    """

    slot: int  # of the date among a table's numbers
    cycles: tuple[str, ...]
    for_rules: bool = False

    @classmethod
    def fit(cls, slot: int, seconds: Floats, target: Floats, share: Floats, rules: bool) -> Self:
        """Keep the cycles that the dates resolve and go around, and that the target follows.

        Rules choose their own inputs, and may need two cycles that say little apart, so get all.
        """
        moments = np.unique(seconds[~np.isnan(seconds)])
        if len(moments) < 2:
            return cls(slot, (), rules)
        span, step = moments[-1] - moments[0], np.diff(moments).min()
        turning = (name for name, turn in PERIODS.items() if 2 * step < turn < span / 1.5)
        waves = {name: cls(0, (name,)).encode(seconds[:, None]) for name in turning}
        kept = tuple(name for name in waves if rules or _follows(target, waves[name], share))
        return cls(slot, kept, rules)

    @property
    def width(self) -> int:
        count = len(self.cycles)
        return count + 7 * ("week" in self.cycles) if self.for_rules else 2 * count

    def encode(self, numbers: Floats) -> Floats:
        seconds = numbers[:, [self.slot]]
        if self.for_rules:
            parts = [(place_in(c, seconds) - PLACES[c][0]) / PLACES[c][1] for c in self.cycles]
            parts.append(1.0 * (place_in("week", seconds) == np.arange(self.width - len(parts))))
        else:
            angles = 2 * np.pi * (seconds / np.array([PERIODS[name] for name in self.cycles]) % 1)
            parts = [np.cos(angles), np.sin(angles)]
        return np.asarray(np.nan_to_num(np.hstack(parts)))

    def treatment(self) -> str:
        return f"; with its place in the {', '.join(self.cycles)}" if self.cycles else ""


def _follows(target: Floats, waves: Floats, share: Floats) -> bool:
    """Whether a standardised target correlates with the waves beyond chance, at the 1% level."""
    terms = share[:, None] * (waves - share @ waves)
    by_chance = np.sum(terms**2, axis=0) + 1e-30  # the variance of each covariance
    statistic = np.sum((target.T @ terms) ** 2 / by_chance)
    return bool(chdtrc(2 * target.shape[1], statistic) < 0.01)
