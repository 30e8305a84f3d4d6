"""The linear part of one output, by least squares, and how far its forecasts stray."""

from dataclasses import replace

import numpy as np

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoding.numeric import mean_and_spread
from jelm.estimators.linear.part import Drift, LinearPart
from jelm.estimators.linear.periods import MONTH, calendar_periods, find_periods
from jelm.estimators.linear.regression import Regression, Solution

_TRENDING = 0.5  # the correlation with time from which a column is expected to leave its range
_FREE = 1e-9  # the penalty on the intercept and the trend
_PENALTIES = 10.0 ** np.arange(-8, 3)  # on the other columns, for each row
_BESIDE_TIME = 1e-2  # the least of them where time could explain the same, so that time does
_MOST_OPTIMISM = 9.0  # at two parameters for every three rows
_LATEST = 0.2  # of the rows, which test the forecasts
_STRETCHES = 20
_WANDER_AHEAD = 4.0  # a random walk's variance about its trend is about this much larger ahead


def linked_slots(numbers: Floats, time: int | None, direct_links: bool) -> Ints:
    """The time column, then the columns that vary or, without `direct_links`, rise with time."""
    scaled = _standardised(numbers, np.ones(len(numbers)))[0]
    chosen = scaled.any(axis=0)
    if time is None:
        return np.flatnonzero(chosen)
    chosen &= direct_links | (np.abs(scaled[:, time] @ scaled) > _TRENDING * len(scaled))
    chosen[time] = False
    return np.array([time, *np.flatnonzero(chosen)], np.intp)


def fit_part(
    numbers: Floats, slots: Ints, others: Floats, y: Floats, weight: Floats, time_kind: str | None
) -> tuple[LinearPart, float]:
    """The part for one output, and by what factor it makes the training errors too small.

    The encoded `others` take part in the regression, so that their effect is not put down to the
    linked columns. Their slopes are then dropped, since the networks fit them better.
    """
    weight, timed = weight / weight.mean(), time_kind is not None
    scaled, origins, spreads = _standardised(numbers[:, slots], weight)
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
    regression = min(
        (start.beside(shrunk, penalty) for penalty in penalties),
        key=lambda each: _new_error(each.solve(periods)),
    )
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
    kept = regression.without_last(others.shape[1]).solve(periods)
    return replace(part, spreads=sizes), kept.optimism**0.5


def _standardised(numbers: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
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
    squares = regression.only(~late).solve(periods).residual ** 2 - whole.optimism * noise
    variance = max(np.average(squares[late], weights=weight[late]), _WANDER_AHEAD * wander, 0)
    horizon = float(time[late].mean() - time[~late].max())
    return Drift(float(end), horizon, float(unit * variance**0.5))
