"""Numbers on their way to a network: filled, clipped, compressed if skewed, and standardised.

A date is such a number, and also gives its place in the day, the week and the year.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import chdtrc

from jelm.tabular.cells import DAY, Floats, Ints, Values

_WILD_GAP = 3.0
_WILD_SHARE = 0.02  # more values than this are a part of the distribution
_LARGE_TARGET = 4.0  # standard deviations
_MARGIN = 0.1  # of the training range: how far past it a value still moves the prediction
_FAR = 3.0  # times the farthest training value's distance from the median, if the tails are short
_LONG_TAIL = 2.0  # root-mean-square over typical distance: 1.5 if normal, 2.2 if exponential
_KNEE = 2.0  # in typical distances
_LARGEST = 1e300  # beyond it, the distance between two numbers could overflow
_FLAG = 2.0  # the step of a 0/1 input, at which an even split has variance 1

PERIODS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
# For each cycle, the centre and the spread of `place_in`.
PLACES = {"day": (12.0, 7.0), "week": (3.0, 2.0), "year": (186.0, 107.0)}


@dataclass(frozen=True)
class NumberEncoder:
    """Each array has an entry for each column. It outputs the columns, then the gaps' flags."""

    median: Floats  # fills the gaps
    low: Floats
    high: Floats
    knee: Floats  # if positive, distances from the median grow as a logarithm beyond it
    centre: Floats
    spread: Floats  # 0 for a constant column, which becomes zero
    missing_share: Floats
    num_missing: Floats
    num_wild: Floats
    outside_share: Floats | float = 0.0  # of new rows, that chance puts outside the training range
    far: Floats | float = np.inf  # the distance from the median that chance does not explain

    @classmethod
    def fit(cls, numbers: Floats, target: Floats, share: Floats, compress: bool) -> Self:
        columns = [_fit_column(column, target, share, compress) for column in numbers.T]
        return cls(*np.array(columns, np.float64).reshape(-1, len(fields(cls))).T.copy())

    @cached_property
    def flagged(self) -> Ints:
        """The columns that have gaps in some training rows."""
        return np.flatnonzero(self.missing_share)

    @cached_property
    def unused(self) -> frozenset[int]:
        """The columns that were constant or empty."""
        return frozenset(np.flatnonzero((self.spread == 0) & (self.missing_share == 0)).tolist())

    @cached_property
    def divisor(self) -> Floats:
        return np.where(self.spread > 0, self.spread, np.inf)

    def encode(self, numbers: Floats) -> Floats:
        missing, bent, flagged = np.isnan(numbers), np.flatnonzero(self.knee), self.flagged
        values = np.where(missing, self.median, numbers).clip(self.low, self.high)
        values[:, bent] = _bend(values[:, bent], self.median[bent], self.knee[bent])
        values -= self.centre
        values /= self.divisor
        if len(flagged):
            return np.hstack([values, as_flags(missing[:, flagged], self.missing_share[flagged])])
        return values

    def excess(self, numbers: Floats) -> Floats:
        """How much `encode` clips from each row at worst, as a share of that column's range."""
        numbers = numbers.clip(-_LARGEST, _LARGEST)
        beyond = np.fmax(np.fmax(self.low - numbers, numbers - self.high), 0)
        reach = np.where(self.spread > 0, self.high - self.low, np.inf)
        return np.asarray(np.max(np.minimum(beyond, reach) / reach, axis=1, initial=0))

    def count_outside(self, numbers: Floats) -> Ints:
        """For each column in use, the values outside its training range, then those far outside."""
        numbers = numbers.clip(-_LARGEST, _LARGEST)
        inset = 0.9 * _MARGIN * (self.high - self.low) / (1 + 2 * _MARGIN)
        outside = (numbers < self.low + inset) | (numbers > self.high - inset)
        far = np.abs(numbers - self.median) > self.far
        return np.where(self.spread > 0, [outside.sum(axis=0), far.sum(axis=0)], 0)

    def treatment(self, slot: int) -> str:
        """What is done with a column, in words."""
        missing, wild = int(self.num_missing[slot]), int(self.num_wild[slot])
        if self.spread[slot] == 0:
            flagged = self.missing_share[slot] > 0
            return "used only for whether it is missing" if flagged else "unused: constant or empty"
        steps = ["long tail compressed, then standardised" if self.knee[slot] else "standardised"]
        if wild:
            steps.append(f"{wild:,} wild value{'s' * (wild > 1)} clipped")
        if missing:
            steps.append(f"{missing:,} missing, filled with the median and flagged")
        return "; ".join(steps)


def as_flags(raised: Values, share: Floats) -> Floats:
    """Centre 0/1 inputs. Standardised, a rare one would drown every other input in its rows."""
    return _FLAG * (raised - share)


def measure_tails(values: Floats, gap: float, least: int = 2) -> tuple[float, float, Floats]:
    """The median, the median distance from it, and the values that are not wild, in order.

    Wild values are the few that lie over `gap` times as far from the median as all the rest.
    Only values that differ from the median count, and there must be `least` of them. So a sparse
    column keeps its few entries, and a long tail without a gap is left whole.
    """
    ordered = np.sort(values)
    median = ordered[(len(ordered) - 1) // 2]
    halves = np.abs(ordered / 2 - median / 2)  # a whole distance could overflow
    distances = np.sort(halves[halves > 0])
    if len(distances) < least:
        return median, 0.0, ordered
    top = distances[-1 - max(1, int(_WILD_SHARE * len(distances))) :]
    jumps = top[1:] / gap > top[:-1]
    tame = ordered[halves <= top[jumps.argmax()]] if jumps.any() else ordered
    return median, 2 * float(distances[(len(distances) - 1) // 2]), tame


def mean_and_spread(values: Floats, share: Floats) -> tuple[float, float]:
    """The weighted mean and standard deviation, exact for a constant and safe from overflow."""
    offsets = values - values[0]
    reach = np.abs(offsets).max()
    if reach == 0:
        return float(values[0]), 0.0
    offsets /= reach
    mean = np.sum(share * offsets)
    variance = np.sum(share * (offsets - mean) ** 2)
    return float(values[0] + reach * mean), float(reach * np.sqrt(variance))


def _fit_column(values: Floats, target: Floats, share: Floats, compress: bool) -> tuple[float, ...]:
    """One column's entry in each field of a `NumberEncoder`."""
    values, missing = values.clip(-_LARGEST, _LARGEST), np.isnan(values)
    if missing.all():
        return *np.zeros(10), np.inf  # no distance is `far`
    known = values[~missing]
    median, typical, tame = measure_tails(known, _WILD_GAP)
    wild = np.abs(target[(values < tame[0]) | (values > tame[-1])]).max(axis=1)
    if np.count_nonzero(wild > _LARGE_TARGET) > max(len(wild) / 2, 1):  # they explain those targets
        tame = np.sort(known)
    margin = _MARGIN * (tame[-1] - tame[0])
    low, high = tame[0] - margin, tame[-1] + margin
    values = np.where(missing, median, values).clip(low, high)
    knee = _knee(values, median, typical, target, share) if compress else 0.0
    centre, spread = mean_and_spread(_bend(values, median, knee) if knee else values, share)
    gaps, num_wild = (share[missing].sum(), missing.sum()), len(known) - len(tame)
    chance = (num_wild + 2) / (len(known) + 1), _far(known, median)
    return median, low, high, knee, centre, spread, *gaps, num_wild, *chance


def _far(values: Floats, median: float) -> float:
    """A long tail sets new records by far, so the limit grows with the record in deviations."""
    distances = np.abs(values - median)
    if not (farthest := float(distances.max())):
        return np.inf
    return farthest * max(_FAR, 1 / float(np.mean((distances / farthest) ** 2)) / 8)


def _knee(values: Floats, median: float, typical: float, target: Floats, share: Floats) -> float:
    """Compress a long tail, unless the target follows the raw values more closely."""
    if typical == 0:
        return 0.0
    typical = max(typical, 1e-12 * float(np.ptp(values)))
    raw = (values - median) / typical
    if np.sum(raw**2) < _LONG_TAIL**2 * np.count_nonzero(raw):
        return 0.0
    bent = _bend(values, median, _KNEE * typical)
    closer = _explained(bent, target, share) > _explained(raw, target, share)
    return _KNEE * typical if closer else 0.0


def _bend(values: Floats, median: Floats | float, knee: Floats | float) -> Floats:
    return np.arcsinh((values - median) / knee)


def _explained(values: Floats, target: Floats, share: Floats) -> float:
    centre, spread = mean_and_spread(values, share)
    return float(np.sum(np.einsum("n,nk->k", share * (values - centre) / spread, target) ** 2))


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
