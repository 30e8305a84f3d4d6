"""Durations and times of day as seconds: 1:02:03, 2 days 01:02:03 and PT1H2M3S."""

import re

from jelm.tables.values.numbers import Number

DURATION = "h:mm:ss"  # their unit, which keeps them apart from plain numbers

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


def parse_duration(text: str) -> Number | None:
    """The seconds in `text`, or None. 1:30 is None, because it may be hours or minutes."""
    written = _CLOCK.fullmatch(text) or _ISO.fullmatch(text)
    if written is None:
        return None
    seconds = sum(float((written[p] or "0").replace(",", ".")) * n for p, n in _PARTS.items())
    seconds = -seconds if written["sign"] == "-" else seconds
    return Number(seconds, seconds, DURATION)


def looks_like_duration(text: str) -> bool:
    return bool(parse_duration(text) or _SHORT_CLOCK.fullmatch(text))
