"""Which cycles a target follows: those of the calendar, and any that its spectrum shows."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from jelm.core.equations import effective_rows
from jelm.tabular.cells import Floats
from jelm.tabular.numbers import PERIODS

WAVE_PENALTY = 1e-3  # only settles waves that the observed times cannot tell apart
MONTH = PERIODS["year"] / 12

# A wave of period P/k is the k-th harmonic of P. Together they make any shape, such as a weekend.
_MOST_HARMONICS = {"day": 24, "week": 84, "year": 12}
_USUAL_STEPS = PERIODS["day"] / 24, PERIODS["day"], MONTH, 3 * MONTH  # that numbers may count
_LEAST_TURNS = 1.5  # of a cycle, before its length or its exact shape can be told from a trend
_SLOW_TURNS, _SLOW_STEPS = 6, 13  # a wave is slow if it has fewer turns, each of more steps
_KEPT = 2.5  # a calendar wave's power over the noise's
_FOUND = 12.0  # the same for a wave that was searched for among all periods
_MOST_FOUND = 16
_MOST_REJECTED = 3
_FINE = 4  # frequencies tried for each that the span resolves
_EXACT = 1e-10  # a mean square error below this, for a target of variance 1, is no error
_MOST_STEPS = 2**16


class Solution(NamedTuple):
    coefficients: Floats  # of the fixed columns
    amplitudes: Floats  # (2, periods): of the cosines, then of the sines
    residual: Floats  # of every row, even one of weight 0
    error: float  # the weighted mean of its square
    optimism: float  # the mean square error on new rows is this many times `error`


class Regression(NamedTuple):
    """Ridge regression on fixed columns, and on a cosine and a sine for each of some periods."""

    columns: Floats
    penalties: Floats  # one for each column
    time: Floats
    y: Floats
    weight: Floats  # about 1 a row

    def solve(self, periods: Floats) -> Solution:
        design = np.hstack([self.columns, *waves(self.time, periods)])
        root = np.sqrt(self.weight)
        scaled, rows = root[:, None] * design, np.count_nonzero(root)
        gram = scaled.T @ scaled
        penalties = np.r_[self.penalties, np.full(2 * len(periods), WAVE_PENALTY)]
        solved = np.linalg.solve(gram + np.diag(penalties), np.c_[scaled.T @ (root * self.y), gram])
        residual, freedom = self.y - design @ solved[:, 0], np.trace(solved[:, 1:])
        coefficients, amplitudes = np.split(solved[:, 0], [len(self.penalties)])
        error = float(np.average(residual**2, weights=self.weight))
        # Generalised cross-validation's estimate of the leave-one-out error.
        optimism = float(rows / max(rows - freedom, 0.5)) ** 2
        return Solution(coefficients, amplitudes.reshape(2, -1), residual, error, optimism)

    def beside(self, columns: Floats, penalty: float) -> Self:
        """The same regression with more fixed columns."""
        penalties = np.r_[self.penalties, np.full(columns.shape[1], penalty)]
        return self._replace(columns=np.hstack([self.columns, columns]), penalties=penalties)


def waves(time: Floats, periods: Floats) -> tuple[Floats, Floats]:
    angles = 2 * np.pi * time[:, None] / periods
    return np.cos(angles), np.sin(angles)


class _Spectrum(NamedTuple):
    """The periodogram of a residual. The mean power of white noise is its variance."""

    frequencies: Floats
    power: Floats
    noise: Floats  # the usual power nearby, whatever peaks remain

    @classmethod
    def of(cls, regression: Regression, solution: Solution) -> Self:
        time, weight = regression.time - regression.time.min(), regression.weight
        step = max(_extent(time)[2], time.max() / _MOST_STEPS)
        series = np.bincount(np.rint(time / step).astype(int), weight * solution.residual)
        length = _FINE * len(series)
        power = np.abs(np.fft.rfft(series, length)) ** 2 / weight.sum() * solution.optimism**0.5
        median = np.maximum(median_filter(power, 20 * _FINE + 1, mode="mirror"), np.median(power))
        return cls(np.fft.rfftfreq(length, step), power, median / np.log(2) + len(time) * _EXACT)


def calendar_periods(time: Floats) -> list[Floats]:
    """The harmonics of the day, the week and the year that dates in seconds span and resolve."""
    count, span, step = _extent(time)
    found: list[Floats] = []
    room = max(count - 3, 0) * 2 // 5
    for name, period in PERIODS.items():
        turns = (span + step) / period
        most = _MOST_HARMONICS[name] if turns >= _LEAST_TURNS else 0
        if 0.95 < turns < _LEAST_TURNS and period > 11 * step:
            most = 2  # one turn shows a smooth shape, if it has enough steps
        harmonics = period / np.arange(1, min(most, int(period / step / 2 + 0.1)) + 1)
        found.append(harmonics[~np.isin(harmonics, np.concatenate([[], *found]))][:room])
        room -= len(found[-1])
    return found


def find_periods(regression: Regression, are_dates: bool) -> Floats:
    """The periods of the waves that stand out from the noise.

    Numbers may count hours, days, months, quarters or none of these, and slow waves may be only
    a level that wanders. The BIC decides among these readings.
    """
    time, (_, span, step) = regression.time, _extent(regression.time)
    scales = np.ones(1) if are_dates else np.array(_USUAL_STEPS) / step
    calendars = [[each / scale for each in calendar_periods(time * scale)] for scale in scales]
    usual = np.concatenate([each for calendar in calendars for each in calendar])
    choices = [_search(regression, calendar) for calendar in [*calendars, []]]
    choices += [p[(p * _SLOW_TURNS < span) | (p < _SLOW_STEPS * step)] for p in choices]
    order, weight = np.argsort(time, kind="stable"), regression.weight
    rows = effective_rows(weight) + 1

    def bic(periods: Floats) -> float:
        """Of the errors that the error before does not predict, so that wander costs little."""
        errors = (np.sqrt(weight) * regression.solve(periods).residual)[order]
        correlation = max(float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-100)), 0)
        variance = np.mean((errors[1:] - correlation * errors[:-1]) ** 2) + _EXACT
        searched = ~np.isin(periods, usual)  # a search counts as 3 more parameters
        parameters = 2 * len(periods) + 3 * searched.sum()
        return float(rows * np.log(variance) + parameters * np.log(rows))

    return min(choices, key=bic)


def _search(regression: Regression, cycles: list[Floats]) -> Floats:
    """Keep the harmonics of `cycles` that stand out, then add the peaks of what is left in turn."""
    count, span, _ = _extent(regression.time)
    calendar = np.concatenate([[], *cycles])
    clarity = _clarity(regression, calendar)
    for cycle in cycles:  # among many harmonics, chance lifts a few
        own = np.isin(calendar, cycle)
        clarity[own] *= np.sum(np.maximum(clarity[own] - _KEPT, 0)) > _KEPT
    calendar = calendar[clarity > _KEPT]
    known = regression.beside(np.hstack(waves(regression.time, calendar)), WAVE_PENALTY)
    found: Floats = np.zeros(0)
    rejected: list[float] = []
    room = min(_MOST_FOUND, (count - 3 * len(calendar)) // 10)
    while len(found) < room and len(rejected) < _MOST_REJECTED:
        peak = _highest_peak(_Spectrum.of(known, known.solve(found)), span, rejected)
        if peak is None:
            break
        tried = _refined(known, np.r_[found, 1 / peak], span)
        if tried.max() * _LEAST_TURNS <= span and _clarity(known, tried)[-1] > _FOUND:
            found = tried
        else:
            rejected.append(peak)
    periods: Floats = np.r_[calendar, found]
    return periods[_clarity(regression, periods) > _KEPT] if len(found) else periods


def _extent(time: Floats) -> tuple[int, float, float]:
    """The number of distinct times, their span and the usual step between them."""
    moments = np.unique(time)
    return len(moments), float(np.ptp(moments)), float(np.quantile(np.diff(moments), 0.25))


def _clarity(regression: Regression, periods: Floats) -> Floats:
    """Each wave's power over that of the noise at its frequency."""
    solution = regression.solve(periods)
    (a, b), (cosines, sines) = solution.amplitudes, waves(regression.time, periods)
    powers = regression.weight @ (a * cosines + b * sines) ** 2 / 2
    # A level that wanders, or a trend that bends, leaves much power next to a false wave. That
    # power is doubled, since fitting the wave has removed about half of it.
    frequencies, power, noise = _Spectrum.of(regression, solution)
    beside = 2 * uniform_filter1d(power, 3 * _FINE + 1, mode="mirror")
    return np.asarray(powers / np.interp(1 / periods, frequencies, np.maximum(noise, beside)))


def _highest_peak(spectrum: _Spectrum, span: float, rejected: list[float]) -> float | None:
    frequencies, power, noise = spectrum
    beside = np.pad(power, 1, mode="reflect")
    is_peak = (power >= np.maximum(beside[:-2], beside[2:])) & (power > 0.7 * _FOUND * noise)
    is_peak &= frequencies * span > _LEAST_TURNS - 2 / _FINE
    for frequency in rejected:
        is_peak &= np.abs(frequencies - frequency) * span > 1
    return float(frequencies[np.argmax(power * is_peak)]) if is_peak.any() else None


def _refined(regression: Regression, periods: Floats, span: float) -> Floats:
    """Gauss-Newton steps on the frequencies: a slight error in one grows with every turn."""
    time = regression.time
    for _ in range(4):
        (a, b), (cosines, sines) = regression.solve(periods).amplitudes, waves(time, periods)
        size = np.hypot(a, b) + 1e-100
        slopes = 2 * np.pi * time[:, None] / span * (b * cosines - a * sines) / size
        turns = regression.beside(slopes, WAVE_PENALTY).solve(periods).coefficients[-len(periods) :]
        periods = 1 / (1 / periods + np.clip(turns / size, -0.2, 0.2) / span)
    return periods
