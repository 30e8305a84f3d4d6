"""Months, quarters and weeks, each read as its first day."""

import re
from collections.abc import Sequence

import pandas as pd

from jelm.tables.values.dates import MONTHS, Date, full_year
from jelm.tables.values.gaps import MISSING_NUMBER

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = r"'?(?P<year>(?:19|20)?\d\d)"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_NAME = rf"(?P<month>{'|'.join(MONTHS)})\.?"
_GAP = r"[-/. ]?"
# A sheet stores 01.2020 as the number 1.202.
_DECIMAL = re.compile(rf"{_MONTH}\.(?P<year>(?:19|20)\d\d|19[1-9]|20[1-9])")
_NAME_AND_NUMBER = re.compile(rf"{_NAME}[-/ ]?'?(?P<year>\d\d)", re.IGNORECASE)
_SPELLINGS = [
    re.compile(spelling, re.IGNORECASE)
    for spelling in (
        _DECIMAL.pattern,
        _NAME_AND_NUMBER.pattern,
        rf"{_MONTH}[-/]{_YEAR}",
        rf"{_YEAR}(?:[-/年]|{_GAP}M){_MONTH}月?",
        rf"{_YEAR}{_GAP}{_NAME}",
        rf"{_NAME},? ?{_YEAR}",
        rf"{_YEAR}{_GAP}Q(?P<quarter>[1-4])",
        rf"Q(?P<quarter>[1-4])[-/. ]{_ANY_YEAR}",
        rf"(?P<quarter>[1-4])Q{_GAP}{_ANY_YEAR}",
        rf"{_YEAR}{_GAP}W(?P<week>\d\d?)(?:-(?P<weekday>[1-7]))?",
        rf"W(?P<week>\d\d?)[-/. ]{_YEAR}",
    )
]


def parse_period(text: str) -> Date | None:
    """The first day of the period in `text`, or None."""
    written = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if written is None:
        return None
    parts = written.groupdict()
    year = full_year(parts["year"].ljust(4, "0") if len(parts["year"]) == 3 else parts["year"])
    if "quarter" in parts:
        start = pd.Period(f"{year}Q{parts['quarter']}").start_time
    elif "week" in parts:
        try:
            week, weekday = int(parts["week"]), int(parts.get("weekday") or 1)
            start = pd.Timestamp.fromisocalendar(year, week, weekday)
        except ValueError:  # most years have no week 53
            return None
    else:
        start = pd.Timestamp(year, MONTHS.get(parts["month"].lower()) or int(parts["month"]), 1)
    return Date(start.isoformat(), start.isoformat())


def are_decimal_months(texts: Sequence[str]) -> bool:
    """Whether `texts` are like 01.2020. Rates from 1.1950 to 1.2050 are not."""
    found = [written for text in texts if (written := _DECIMAL.fullmatch(text))]
    months = {written["month"] for written in found}
    return (
        len(found) >= 0.9 * sum(text not in MISSING_NUMBER for text in texts)
        and any(len(written["year"]) == 4 for written in found)
        and (len(months) > 1 or any(month.startswith("0") for month in months))
    )


def may_be_days(texts: Sequence[str]) -> bool:
    """Whether the numbers in Jan-21 and the like vary as days do, more than the months do."""
    found = [written for text in texts if (written := _NAME_AND_NUMBER.fullmatch(text))]
    numbers = [int(written["year"]) for written in found]
    months = [MONTHS.get(written["month"].lower(), 0) for written in found]
    if not found or min(numbers) < 1 or max(numbers) > 31:
        return False
    return (max(numbers) - min(numbers)) / 27 >= (max(months) - min(months)) / 11
