"""Dates in ISO 8601, read alike in files and in DataFrames, and with any version of pandas."""

import contextlib
import datetime
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))

_SEASON = re.compile(r"((?:1[89]|20)\d\d)[-/–](\d\d|\d{4})")


def utc_times(values: Any) -> NDArray[np.datetime64]:
    """Texts or dates as times in UTC, with NaT for one that is missing or does not exist."""
    parsed = pd.DatetimeIndex(pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce"))
    times = parsed.tz_localize(None).to_numpy().astype("datetime64[us]")
    if PANDAS_VERSION < (3, 0) and values.dtype.kind != "M":
        # It knows only the years 1677 to 2262, and lends one text's offset to the next without one.
        for place, value in enumerate(values):
            with contextlib.suppress(ValueError, OverflowError):
                time = datetime.datetime.fromisoformat(str(value))
                offset = time.utcoffset() or datetime.timedelta()
                times[place] = time.replace(tzinfo=None) - offset
    return times


def season_start(text: str) -> int | None:
    """The first year of a season such as 2005-06 or 2005/2006, or None."""
    written = _SEASON.fullmatch(text)
    follows = written and str(int(written[1]) + 1).endswith(written[2])
    return int(text[:4]) if follows else None


def are_seasons(texts: Collection[str]) -> bool:
    """Whether distinct `texts` are seasons. 2005-06 alone is more likely to be a month."""
    return len(texts) > 1 and all(map(season_start, texts))
