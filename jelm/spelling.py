"""Labels and dates as text, alike in files, in DataFrames, in exports and in messages."""

import contextlib
import datetime
import inspect
import re
import traceback
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))

LONG = 2**53  # from here on, float64 loses the last digits of a whole number
INVISIBLE = "\u200b\ufeff"
_SEASON = re.compile(r"((?:1[89]|20)\d\d)[-/–](\d\d|\d{4})")


def tidy(text: str) -> str:
    """`text` without stray spaces, and with each accent in its one standard form."""
    if text.isascii():
        return text.strip()
    visible = re.sub(f"[{INVISIBLE}]", "", text)
    return unicodedata.normalize("NFC", visible).replace("\xa0", " ").strip()


def spell(value: object) -> str:
    """A typed cell as a text file would have it: 7, not 7.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value)


def folded(name: str) -> str:
    """What is left of a name when letter case, spacing and underscores do not count."""
    return " ".join(tidy(name).casefold().replace("_", " ").split())


def quoted(text: object, width: int = 60) -> str:
    """`text` in quotes for a message: short, and with its control characters spelled out."""
    whole = str(text)
    return repr(whole if len(whole) <= width else whole[: width - 1] + "…")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(quoted(name) for name in names[:most])
    hidden = len(names) - most
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's own line, however deep in jelm the cause was found."""
    frames = enumerate(traceback.walk_stack(inspect.currentframe()), 1)
    outside = (n for n, (f, _) in frames if not f.f_globals.get("__name__", "").startswith("jelm."))
    warnings.warn(message, category, next(outside, 1))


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


def from_digits(values: NDArray[Any]) -> NDArray[np.datetime64]:
    """Numbers such as 202201, 20220131 and 20220131093000 as times, in the years 1900 to 2199.

    The digits may end after the month, day, hour, minute or second. Anything else gives NaT.
    """
    # Fill each number up to 14 digits, which a float64 holds exactly. A month begins on day 1.
    full = np.zeros(np.shape(values), np.int64)
    for digits in range(6, 15, 2):
        fits = (values >= 1900 * 10.0 ** (digits - 4)) & (values < 2200 * 10.0 ** (digits - 4))
        fits &= values == np.floor(values)
        full[fits] = values[fits] * 10.0 ** (14 - digits) + (10**6 if digits == 6 else 0)
    month, day, hour, minute, second = (full // 10**place % 100 for place in (8, 6, 4, 2, 0))
    months = ((full // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    seconds = (((day - 1) * 24 + hour) * 60 + minute) * 60 + second
    times = months.astype("datetime64[us]") + seconds.astype("timedelta64[s]")
    exists = (month >= 1) & (month <= 12) & (hour < 24) & (minute < 60) & (second < 60)
    exists &= times.astype("datetime64[M]") == months  # 30 February would run into March
    return np.where(exists, times, np.datetime64("NaT", "us"))


def season_start(text: str) -> int | None:
    """The first year of a season such as 2005-06 or 2005/2006, or None."""
    written = _SEASON.fullmatch(text)
    follows = written and str(int(written[1]) + 1).endswith(written[2])
    return int(text[:4]) if follows else None


def are_seasons(texts: Collection[str]) -> bool:
    """Whether distinct `texts` are seasons. 2005-06 alone is more likely to be a month."""
    return len(texts) > 1 and all(map(season_start, texts))


def are_digit_dates(times: NDArray[Any], name: str) -> bool:
    """Whether the distinct numbers of a time column are dates such as 20220131.

    Raises:
        ValueError: if they are like dates in another form, in which time would jump or run back.
    """
    unread = np.isnat(from_digits(times))
    if not unread.any():
        return True
    years, weeks = np.divmod(np.round(times * (100 if times.max() < 2200 else 1), 6), 100)
    starts, ends = np.divmod(times, 10_000)
    forms = [
        unread.mean() < 0.1,  # with a date that does not exist
        _are_years(years) and np.ptp(years) and np.isin(weeks, range(1, 54)).all(),  # or 2022.01
        _are_years(ends) and np.ptp(starts) and starts.min() >= 1 and starts.max() <= 3112,
        len(times) > 31 and not np.isnat(from_digits(times + 2e7)).any(),  # 220131
    ]
    if any(forms):
        raise ValueError(
            f"the time column {name!r} has {times[unread][0]:.15g}, which is like a date or a "
            "period, but cannot be read as one: write them as 2024-01-31 or 2024-01"
        )
    return False


def _are_years(values: NDArray[Any]) -> bool:
    return bool(np.isin(values, range(1900, 2200)).all())
