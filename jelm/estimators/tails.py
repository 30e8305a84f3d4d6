"""The extremes of a column: which values are wild, and how long its honest tails are."""

from typing import NamedTuple

import numpy as np

from jelm.estimators.arrays import Floats

_WILD_SHARE = 0.02  # more values than this are a part of the distribution


class Tails(NamedTuple):
    median: float
    typical: float  # the median distance from the median, among the values that differ from it
    tame: Floats  # the values that are not wild, in order


def measure_tails(values: Floats, gap: float, least: int = 2) -> Tails:
    """Wild values are the few that lie over `gap` times as far from the median as all the rest.

    Only values that differ from the median count, and there must be `least` of them. So a sparse
    column keeps its few entries, and a long tail without a gap is left whole.
    """
    ordered = np.sort(values)
    median = ordered[(len(ordered) - 1) // 2]
    halves = np.abs(ordered / 2 - median / 2)  # a whole distance could overflow
    distances = np.sort(halves[halves > 0])
    if len(distances) < least:
        return Tails(median, 0.0, ordered)
    top = distances[-1 - max(1, int(_WILD_SHARE * len(distances))) :]
    jumps = top[1:] / gap > top[:-1]
    tame = ordered[halves <= top[jumps.argmax()]] if jumps.any() else ordered
    return Tails(median, 2 * float(distances[(len(distances) - 1) // 2]), tame)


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
