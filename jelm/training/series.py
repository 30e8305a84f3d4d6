"""Several series in one table: each one's level, trend, size of cycle and size of noise."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jelm.tabular.cells import Floats, Ints
from jelm.tabular.linear import LinearPart, Series

_REPEATS = 1.5  # rows for each time, from which there are several series
_DISTINCT = 0.9  # of the rows must differ in their time or their labels
_FILLED = 0.2  # of all pairs of a time and a series must have a row, as sales by customer do not
_FEWEST_ROWS = 8  # in the average series
_PRIOR_ROWS = 3  # that the other series' variance is worth, beside a series' own


class PartFit(NamedTuple):
    part: LinearPart
    inflation: float  # errors on new rows are this many times those on training rows
    others: Floats  # what the columns that the networks will fit explain of each row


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
    fit: Callable[[Floats], PartFit],
    series: Series,
    codes: Ints,
    rows: tuple[Floats, Floats, Floats],
    scaled: bool,
) -> PartFit:
    """`fit` the part that all share, and fill in `series`. `rows` are the numbers, y and weights.

    If `scaled`, each series is taken in units of its own variation, so the largest does not decide.
    """
    (numbers, y, weight), count = rows, len(series.table)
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
    table = np.c_[
        level + shift, slope, (unit + factor) / typical, growth / typical / time.std(), size
    ]
    table[:, -1] /= size[codes].mean()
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
