"""Dates in ISO 8601, read alike in files and in DataFrames, and with any version of pandas."""

import contextlib
import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))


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
