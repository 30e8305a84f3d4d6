"""Numbers, tables and pages."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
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


def averages(ratios: Iterable[float], form: Callable[[float], str] = ratio) -> str:
    """The geometric mean, with the median beside it."""
    values = list(ratios)
    return f"{form(geometric_mean(values))} (median {form(float(np.median(values)))})"


def spread(ratios: pd.Series, form: Callable[[float], str] = ratio, gap: str = ", ") -> str:
    """The geometric mean, the median and the highest. A summary never averages over gaps."""
    if ratios.empty or ratios.isna().any():
        return ABSENT
    return gap.join(map(form, (geometric_mean(ratios), ratios.median(), ratios.max())))


def rough(value: float) -> str:
    """Two significant digits, which is all that a time is good for."""
    return number(value, 2)


def listing(items: Iterable[str]) -> str:
    *most, last = list(items) or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """A table padded to read well as plain text. Columns after `text_columns` align right."""
    align = ["left" if i < text_columns else "right" for i in range(len(header))]
    if not (body := list(rows)):
        return "None."
    return tabulate(body, header, "pipe", colalign=align, disable_numparse=True)


def document(title: str, *parts: str) -> str:
    """A study's own report. It has every figure, and leaves the explanations to the docs."""
    note = "docs/results.md says what each figure means."
    return "\n\n".join([f"# {title}", note, *filter(None, parts)]) + "\n"
