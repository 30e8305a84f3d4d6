"""The usual spellings of dates and periods, rewritten as ISO 8601 for pandas to convert."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jelm.spelling import utc_times
from jelm.tables.numbers import MISSING_NUMBER

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:cut]: i for i, name in enumerate(_MONTH_NAMES, 1) for cut in (3, 4, 9)}
_LAST_SHORT_YEAR = 68  # as in POSIX: 68 is 2068, and 69 is 1969
_LONGEST = 60

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:T|,? | at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)?)?"
)
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<gap>[-/])(?P<next>\d\d?)(?P=gap)" + _YEAR,
        # Nobody puts the month first between dots. 1.2.10 is a version, not a date.
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        rf"{_NAME}[-/ ](?P<year>\d{{4}})",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>0[1-9]|1[0-2])",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
    )
]
_SPELLINGS.append(  # ISO 8601 without its hyphens. Without a time too, it is a number.
    re.compile(
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)[T ](?P<hour>\d\d):?(?P<minute>\d\d)"
        r"(?::?(?P<second>\d\d(?:[.,]\d+)?))?Z?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
    )
)
_SHORT_YEAR_FIRST = re.compile(  # 23/1/5 is a date, but 10-5-1 is as likely a score
    _WEEKDAY
    + r"(?P<year>\d\d)(?=/|-\w+-\d\d|\.\d\d\.\d\d)(?P<gap>[-/.])(?P<month>\d\d?|[a-z]{3,9})"
    + r"(?P=gap)(?P<day>\d\d?)"
    + _TIME,
    re.IGNORECASE,
)

# Months, quarters and weeks, each read as its first day.
_FULL_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = r"'?(?P<year>(?:19|20)?\d\d)"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_GAP = r"[-/. ]?"
# A sheet stores 01.2020 as the number 1.202.
_DECIMAL = re.compile(rf"{_MONTH}\.(?P<year>(?:19|20)\d\d|19[1-9]|20[1-9])")
_NAME_AND_NUMBER = re.compile(rf"{_MONTH_NAME}[-/ ]?'?(?P<year>\d\d)", re.IGNORECASE)
_PERIODS = [
    re.compile(spelling, re.IGNORECASE)
    for spelling in (
        _DECIMAL.pattern,
        _NAME_AND_NUMBER.pattern,
        rf"{_MONTH}[-/]{_FULL_YEAR}",
        rf"{_FULL_YEAR}(?:[-/年]|{_GAP}M){_MONTH}月?",
        rf"{_FULL_YEAR}{_GAP}{_MONTH_NAME}",
        rf"{_MONTH_NAME},? ?{_FULL_YEAR}",
        rf"{_FULL_YEAR}{_GAP}Q(?P<quarter>[1-4])",
        rf"Q(?P<quarter>[1-4])[-/. ]{_ANY_YEAR}",
        rf"(?P<quarter>[1-4])Q{_GAP}{_ANY_YEAR}",
        rf"{_FULL_YEAR}{_GAP}W(?P<week>\d\d?)(?:-(?P<weekday>[1-7]))?",
        rf"W(?P<week>\d\d?)[-/. ]{_FULL_YEAR}",
    )
]


class Date(NamedTuple):
    """A written date in ISO 8601, read in each order. A reading that is impossible is None."""

    day_first: str | None
    month_first: str | None
    year_first: str | None = None
    ends: tuple[int, int] | None = None  # 23 and 5 in 23-01-05, where either may be the year

    def value(self, day_first: bool) -> str | None:
        return self.day_first if day_first else self.month_first

    @property
    def proves_day_first(self) -> bool | None:
        """Whether the day comes first, if the other order is impossible."""
        if bool(self.day_first) == bool(self.month_first):
            return None
        return self.month_first is None

    @property
    def is_ambiguous(self) -> bool:
        return self.proves_day_first is None and self.day_first != self.month_first


def parse_date(text: str) -> Date | None:
    """The readings of `text`, or None if it is not shaped like a date."""
    if len(text) > _LONGEST:
        return None
    text = " ".join(text.split())
    date = Date(None, None)
    for spelling in _SPELLINGS:
        if written := spelling.fullmatch(text):
            date = _readings(written.groupdict(default=""))
            break
    if written := _SHORT_YEAR_FIRST.fullmatch(text):
        parts = written.groupdict(default="")
        ends = int(parts["year"]), int(parts["day"])
        date = date._replace(year_first=_readings(parts).day_first, ends=ends)
    return date if date.day_first or date.month_first or date.year_first else None


def _readings(parts: dict[str, str]) -> Date:
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        return Date(_iso(parts, month=second, day=first), _iso(parts, month=first, day=second))
    name = parts["month"].lower()
    month = int(name) if name.isdecimal() else _MONTHS.get(name, 0)
    iso = _iso(parts, month=month, day=int(parts.get("day", 1)))
    return Date(iso, iso)


def _iso(parts: dict[str, str], month: int, day: int) -> str | None:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    year, hour = _full_year(parts["year"]), int(parts["hour"] or 0)
    if parts.get("half"):
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    second = parts["second"].replace(",", ".")[:9] or "00"
    time = f"{hour:02}:{parts['minute'] or '00'}:{second}{parts['offset']}"
    return f"{year:04}-{month:02}-{day:02}T{time}"


def _full_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) > 2 else year + (2000 if year <= _LAST_SHORT_YEAR else 1900)


def from_iso(texts: Sequence[str | None] | pd.Index) -> pd.DatetimeIndex:
    """ISO 8601 texts as times in UTC, with NaT for one that does not exist."""
    return pd.DatetimeIndex(utc_times(np.array(texts, object)))


def parse_period(text: str) -> Date | None:
    """The first day of the period in `text`, or None."""
    written = next(filter(None, (spelling.fullmatch(text) for spelling in _PERIODS)), None)
    if written is None:
        return None
    parts = written.groupdict()
    year = _full_year(parts["year"].ljust(4, "0") if len(parts["year"]) == 3 else parts["year"])
    if "quarter" in parts:
        start = pd.Period(f"{year}Q{parts['quarter']}").start_time
    elif "week" in parts:
        try:
            week, weekday = int(parts["week"]), int(parts.get("weekday") or 1)
            start = pd.Timestamp.fromisocalendar(year, week, weekday)
        except ValueError:  # most years have no week 53
            return None
    else:
        start = pd.Timestamp(year, _MONTHS.get(parts["month"].lower()) or int(parts["month"]), 1)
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
    months = [_MONTHS.get(written["month"].lower(), 0) for written in found]
    if not found or min(numbers) < 1 or max(numbers) > 31:
        return False
    return (max(numbers) - min(numbers)) / 27 >= (max(months) - min(months)) / 11
