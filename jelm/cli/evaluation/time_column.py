"""Whether the column that `--time` names puts the rows in their true order."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.cli.output.messages import Refusal, log
from jelm.tables import counted, quoted, spell

_COUNT = re.compile(r"\d{1,5}$|\d+:\d\d:\d\d")  # 007 or h:mm:ss, but not the date 01022024


def check_time(time: pd.Series) -> None:
    name, blank = quoted(time.name), time.isna()
    if time.dtype.kind not in "fM" and not blank.all():
        raise Refusal(
            f"--time {name} must hold dates or numbers, but is read as labels, such as "
            f"{quoted(example := str(time.dropna().iloc[0]))}. Write them as 2024-01-31, 2024-01, "
            "2024-Q1 or 2024-W05"
            + (f", or pass --number {name} if they rise with time" if _COUNT.match(example) else "")
        )
    if time.nunique() < 2:
        raise Refusal(f"--time {name} has no two different values, so no row is later than another")
    if time.dtype == np.float64 and _may_be_dates(time.dropna().unique()):
        log.warning(
            f"--time {name} is sorted as numbers, such as {spell(time.max())}. If that is a "
            "month or a date, the order is wrong: write them as 2024-01 or 2024-01-31"
        )
    if blank.any():
        log.warning(
            f"--time {name} is blank in {counted(int(blank.sum()), 'row')}, the first being row "
            f"{blank.idxmax()}: they take no part in the scores, but a saved model learns from them"
        )


def _may_be_dates(times: NDArray[np.float64]) -> bool:
    """Whether distinct numbers are like dates that do not sort as numbers do."""
    fractions = np.unique(np.round(times % 1, 6))
    if not fractions.any():  # 122023 or 31122023, which end in their year
        starts, years = np.divmod(times, 10_000)
        return bool(np.ptp(starts) > 0 and 1900 <= years.min() < years.max() < 2100)
    if times.min() >= 1 and times.max() < 13:  # 01.20 to 12.23
        return bool(2 <= len(fractions) <= len(times) / 2 and np.ptp(fractions) < 0.4)
    # 2023.9 before 2023.11
    return {0.9, 0.11} <= set(fractions) <= {float(f"0.{month}") for month in range(1, 13)}
