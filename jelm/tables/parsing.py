"""One cell as people write it: a number such as 1.234,5 or 12 kg, a duration, a date, or a gap.

Dates and periods are rewritten as ISO 8601, for pandas to convert.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jelm.spelling import season_start, utc_times

# What a spreadsheet shows for a formula that failed.
ERRORS = {
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!"),  # German
    *("#VALEUR!", "#NOM?", "#NOMBRE!", "#NUL!"),  # French
    *("#N/D", "#¡DIV/0!", "#¡VALOR!", "#¡REF!", "#¿NOMBRE?", "#¡NUM!", "#¡NULO!"),  # Spanish
    *(f"Err:{code}" for code in range(501, 541)),  # LibreOffice
}
MISSING_TEXT = frozenset({"", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", *ERRORS})
# These are labels in a text column (North America, a minus grade), but never among numbers.
MISSING_NUMBER = MISSING_TEXT | {
    *("NA", "na", "Na", "N.A.", "n.a.", "N/a", "NAN", "NaT", "None", "none", "Null", "\\N"),
    *("-", "--", "–", "—", "−", "."),
}

CURRENCIES = "$€£¥₹₩₽"
PLAIN_UNITS = ("", "%", *CURRENCIES)  # with which a cell is surely a number

_LONGEST_NUMBER = 100  # characters; anything longer is prose
_DIGITS = r"(?:\d(?:[\d.,' ]*[\d.,])?|[.,]\d+)(?:[eE][-+]?\d+)?"
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<currency>[{CURRENCIES}]?) ?(?P<inner_sign>-?)(?P<digits>{_DIGITS})"
    rf"(?P<last_sign>-?) ?(?P<unit>[%{CURRENCIES}]|°?[^\W\d_]{{1,8}}[23]?(?:/[^\W\d_]{{1,4}})?|°|)"
)
_INFINITY = re.compile(r"[-+]?(?:inf|infinity|∞)", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"0\d+")
_LOOKALIKES = str.maketrans("−–’", "--'")

# The units of 1:02:03 and of 2005-06, which keep them apart from plain numbers.
DURATION, SEASON = "h:mm:ss", "yyyy-yy"

_SECONDS = r"(?P<seconds>\d{1,9}(?:[.,]\d{1,9})?)"
_CLOCK = re.compile(  # as Python and pandas write them, where the days carry their own sign
    r"(?:(?P<days>-?\d{1,9}) days?,? )?(?P<sign>[-+]?)"
    rf"(?P<hours>\d{{1,9}}):(?P<minutes>[0-5]\d):(?=[0-5]\d(?!\d)){_SECONDS}"
)
_ISO = re.compile(
    r"(?P<sign>-?)P(?=[\dT])(?:(?P<days>\d{1,9})D)?"
    rf"(?:T(?=\d)(?:(?P<hours>\d{{1,9}})H)?(?:(?P<minutes>\d{{1,9}})M)?(?:{_SECONDS}S)?)?"
)
SHORT_CLOCK = re.compile(r"-?\d+:[0-5]\d(?:[.,]\d+)?")
_PARTS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}

_MONTH_NAMES = pd.date_range("2001", periods=12, freq="MS").month_name().str.lower()  # in English
_MONTHS = {name[:cut]: i for i, name in enumerate(_MONTH_NAMES, 1) for cut in (3, 4, 9)}
_LAST_SHORT_YEAR = 68  # as in POSIX: 68 is 2068, and 69 is 1969
_LONGEST_DATE = 60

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
_BASIC = re.compile(  # ISO 8601 without its hyphens. Without a time too, it is a number.
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)[T ](?P<hour>\d\d):?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d(?:[.,]\d+)?))?Z?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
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


def _grammar(decimal: str, separator: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?P<gap>[{separator} '])\d{{3}}(?:(?P=gap)\d{{3}})*"
    lakhs = rf"[1-9]\d?(?:[{separator}]\d\d)+[{separator}]\d{{3}}"
    whole = rf"\d*|{thousands}|{lakhs}" if decimal == "." else rf"\d*|{thousands}"
    return re.compile(rf"(?:{whole})(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Number(NamedTuple):
    """A written number, read with each decimal mark. A reading that is impossible is NaN."""

    with_point: float
    with_comma: float
    unit: str = ""

    def value(self, decimal: str) -> float:
        return self.with_point if decimal == "." else self.with_comma

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark, if the other one is impossible."""
        if math.isnan(self.with_comma):
            return "."
        return "," if math.isnan(self.with_point) else None

    @property
    def is_ambiguous(self) -> bool:
        return self.proven_mark is None and self.with_point != self.with_comma


def parse_number(text: str) -> Number | None:
    """The readings of `text`, or None if it is not a number."""
    if len(text) > _LONGEST_NUMBER:
        return None
    if not text.isascii():
        text = _plain_characters(text)
    if _INFINITY.fullmatch(text):
        infinity = -math.inf if text.startswith("-") else math.inf
        return Number(infinity, infinity)
    bracketed = text.startswith("(") and text.endswith(")")
    written = _WRITTEN.fullmatch(text[1:-1] if bracketed else text)
    if written is None:
        return None
    signs = "-" * bracketed + written["sign"] + written["inner_sign"] + written["last_sign"]
    if len(signs) > 1:
        return None
    digits, unit = written["digits"], written["currency"] + written["unit"]
    divisor = (-1 if signs == "-" else 1) * (100 if unit == "%" else 1)
    point, comma = _reading(digits, ".") / divisor, _reading(digits, ",") / divisor
    return None if math.isnan(point) and math.isnan(comma) else Number(point, comma, unit)


def _plain_characters(text: str) -> str:
    """Full-width digits, typographic signs and no-break spaces as their ASCII selves."""
    head = text.rstrip("²³")
    if any(unicodedata.category(character) == "No" for character in head):
        return text  # normalising would turn 10⁵ into 105
    if head != text and not head[-1:].isalpha():
        return text
    return unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)


def _reading(digits: str, decimal: str) -> float:
    is_valid = _GRAMMARS[decimal].fullmatch(digits)
    return float(digits.translate(_TO_PYTHON[decimal])) if is_valid else math.nan


def is_code(text: str) -> bool:
    """Whether `text` is like 007, whose zeros would be lost in a number."""
    return _ZERO_PADDED.fullmatch(text) is not None


def parse_duration(text: str) -> Number | None:
    """The seconds in `text`, or None. 1:30 is None, because it may be hours or minutes."""
    written = _CLOCK.fullmatch(text) or _ISO.fullmatch(text)
    if written is None:
        return None
    seconds = sum(float((written[p] or "0").replace(",", ".")) * n for p, n in _PARTS.items())
    seconds = -seconds if written["sign"] == "-" else seconds
    return Number(seconds, seconds, DURATION)


def parse_time(text: str) -> Number | None:
    """A season's first year, or a duration's seconds."""
    return Number(year, year, SEASON) if (year := season_start(text)) else parse_duration(text)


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
    if len(text) > _LONGEST_DATE:
        return None
    text = " ".join(text.split())
    date = Date(None, None)
    for spelling in (*_SPELLINGS, _BASIC):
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
    nearly_all = len(found) >= 0.9 * sum(text not in MISSING_NUMBER for text in texts)
    vary = len(months) > 1 or any(month.startswith("0") for month in months)
    return nearly_all and vary and any(len(written["year"]) == 4 for written in found)


def may_be_days(texts: Sequence[str]) -> bool:
    """Whether the numbers in Jan-21 and the like vary as days do, more than the months do."""
    found = [written for text in texts if (written := _NAME_AND_NUMBER.fullmatch(text))]
    numbers = [int(written["year"]) for written in found]
    months = [_MONTHS.get(written["month"].lower(), 0) for written in found]
    if not found or min(numbers) < 1 or max(numbers) > 31:
        return False
    return (max(numbers) - min(numbers)) / 27 >= (max(months) - min(months)) / 11
