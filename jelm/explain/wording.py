"""Numbers, times and labels as a rule prints them."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from jelm.tabular.dates import DAY
from jelm.tabular.text import OTHER

_SPANS = {"year": 365.2425 * DAY, "day": DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
MOST_LABELS = 20
_NEEDS_QUOTES = re.compile(r",|\(|^\"|\b(and|or|not|missing|other)\b|^\s|\s$|^$")


def roundest(value: float, tolerance: float) -> str:
    """The number of the fewest digits within `tolerance` of `value`."""
    if abs(value) <= tolerance:
        return "0"
    for digits in range(16):
        if abs((rounded := float(f"{value:.{digits}e}")) - value) <= tolerance:
            break
    if not 1e-6 <= abs(rounded) < 1e15:
        return repr(rounded)
    # Below 10,000 there is no comma, since the number may be a year.
    return f"{rounded:{',' * (abs(rounded) >= 1e4)}.15g}"


def exactly(value: float) -> str:
    text = roundest(value, 0)
    return text if float(text.replace(",", "")) == value else repr(float(value))


def about(value: float) -> str:
    return roundest(value, 0.15 * abs(value))


def span(seconds: float) -> str:
    unit = next((name for name, size in _SPANS.items() if seconds >= 1.5 * size), "second")
    return f"{about(seconds / _SPANS[unit])} {unit}s"


def moment(seconds: float, tolerance: float, to_day: Callable[[float], int] | None) -> str:
    """A date, by rounding days with `to_day`, or else a time that is as fine as it must be."""
    if to_day is not None:
        return str(np.datetime64(to_day(seconds / DAY), "D"))
    step = next((size for size in (3600, 60, 1) if size <= 2 * tolerance), 0.001)
    time = np.datetime64(round(math.floor(seconds / step + 0.5) * step * 1000), "ms")
    return str(time.astype(f"M8[{'m' if step >= 60 else 's' if step == 1 else 'ms'}]")).replace(
        "T", " "
    )


def label(text: str | None) -> str:
    """In quotes if it could be taken for a part of the rule."""
    if text is None or text == OTHER:
        return "missing" if text is None else "other"
    return f'"{text.replace(chr(34), chr(34) * 2)}"' if _NEEDS_QUOTES.search(text) else text


def either(labels: Sequence[str], last: str = " or ", whole: bool = False) -> str:
    if len(labels) > MOST_LABELS + 1 and not whole:
        labels = [*labels[:MOST_LABELS], f"{len(labels) - MOST_LABELS:,} others"]
    return last.join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
