"""Numbers, tables and page templates."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

import numpy as np
from tabulate import tabulate

ABSENT = "–"


def number(value: float, digits: int = 3) -> str:
    """Round to significant digits, with an exponent only where zeros would be hard to count."""
    if not math.isfinite(value):
        return ABSENT
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -2 <= int(exponent) < 5:
        return f"{float(f'{mantissa}e{exponent}'):.{max(0, digits - 1 - int(exponent))}f}"
    return f"{mantissa}e{int(exponent)}"


def as_printed(value: float) -> str:
    """A published figure, with no more digits than it was given."""
    if math.isnan(value):
        return ABSENT
    return number(value, 2) if value < 0.01 else f"{value:g}"


def ratio(value: float) -> str:
    return f"{value:.2f}" if 0.095 <= value < 1000 else number(value, 2)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def listing(items: Iterable[str]) -> str:
    *most, last = list(items) or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """A table padded to read well as plain text. Columns after `text_columns` align right."""
    align = ["left" if i < text_columns else "right" for i in range(len(header))]
    if not (body := list(rows)):
        return "None."
    return tabulate(body, header, "pipe", colalign=align, disable_numparse=True)


def fill(template: str, **values: object) -> str:
    """The text of `pages/<template>.md`, with each `$name` replaced."""
    path = Path(__file__).with_name("pages") / f"{template}.md"
    return Template(path.read_text(encoding="utf-8")).substitute(values).strip()
