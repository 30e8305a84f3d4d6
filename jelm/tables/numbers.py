"""Numbers as people write them: 1,234.5 and 1.234,5, −3 and (3), 12 kg, 1:02:03, and gaps."""

import math
import re
import unicodedata
from typing import NamedTuple

from jelm.spelling import season_start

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
LONG = 2**53  # from here on, float64 loses the last digits of a whole number

_LONGEST = 100  # characters; anything longer is prose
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
_SHORT_CLOCK = re.compile(r"-?\d+:[0-5]\d(?:[.,]\d+)?")
_PARTS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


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

    def is_thousands(self, decimal: str) -> bool:
        """Whether there are two readings, and `decimal` gives the larger."""
        return abs(self.value(decimal)) > min(abs(self.with_point), abs(self.with_comma))


def parse_number(text: str) -> Number | None:
    """The readings of `text`, or None if it is not a number."""
    if len(text) > _LONGEST:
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
    if not _GRAMMARS[decimal].fullmatch(digits):
        return math.nan
    return float(digits.translate(_TO_PYTHON[decimal]))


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


def looks_like_duration(text: str) -> bool:
    return bool(parse_duration(text) or _SHORT_CLOCK.fullmatch(text))
