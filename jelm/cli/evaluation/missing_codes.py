"""Warn of numbers such as 8888 or -999 that stand for "not measured"."""

import re
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.cli.output.messages import log
from jelm.tables import counted, quoted, spell

_GAP = 3  # times the range of the other values
_MOST_FAR = 3  # different values at each end
_MOST_WARNINGS = 5
_USUAL_CODE = re.compile(r"-?(?:9+[6-8]?|88+|77+)(?:\.9+)?")
# Any other value is suspect only if it is this common, beside this many different values.
_LEAST_SHARE, _LEAST_ROWS, _LEAST_OTHERS = 0.01, 5, 10


def warn_of_missing_codes(table: pd.DataFrame) -> None:
    findings = []
    for name, column in table.select_dtypes(np.float64).items():
        values, counts = np.unique(column.dropna(), return_counts=True)
        others = np.delete(values, codes := _codes(values, counts))
        findings += [
            f"column {quoted(name)} has {spell(values[code])} in {counted(counts[code], 'row')}, "
            f"far from its other values ({others[0]:g} to {others[-1]:g}). If it means no value, "
            f"pass --missing {spell(values[code])}"
            for code in codes
        ]
    for finding in findings[:_MOST_WARNINGS]:
        log.warning(finding)
    if len(findings) > _MOST_WARNINGS:
        log.warning(f"{len(findings) - _MOST_WARNINGS:,} more such values are not listed")


def _codes(values: NDArray[np.float64], counts: NDArray[np.intp]) -> list[int]:
    """The places of the suspect ones among sorted, distinct `values`. 0 is never one."""
    found = set()
    for low, high in product(range(_MOST_FAR + 1), repeat=2):
        others = values[low : max(len(values) - high, 0)]
        if len(others) < 2:
            continue
        first, last = float(others[0]), float(others[-1])
        reach = _GAP * (last - first)
        ends = {i: float(values[i]) for i in (*range(low), *range(low + len(others), len(values)))}
        if any(first - reach <= value <= last + reach for value in ends.values()):
            continue
        for place, value in ends.items():
            alone = sum(abs(value - other) <= reach for other in ends.values()) == 1
            common = counts[place] >= max(_LEAST_ROWS, _LEAST_SHARE * counts.sum())
            usual = counts[place] > 1 and _USUAL_CODE.fullmatch(spell(value))
            if usual or (value and alone and common and len(others) >= _LEAST_OTHERS):
                found.add(place)
    # Beside incomes, -999 is not far, but nothing else is negative.
    only_negative = len(values) > _LEAST_OTHERS and values[0] <= -99 and values[1] >= 0
    if only_negative and counts[0] > 1 and _USUAL_CODE.fullmatch(spell(values[0])):
        found.add(0)
    return sorted(found)
