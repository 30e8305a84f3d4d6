"""A column of text, reduced to its distinct values so that each is understood only once."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from jelm.tables.dates import Date, from_iso, parse_date
from jelm.tables.names import tidy
from jelm.tables.numbers import MISSING_NUMBER, Number, parse_number, spell
from jelm.tables.types import TableError, quoted

Mask = NDArray[np.bool_]

_ISO_DATES = re.compile(
    r"(?:\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?\n)++", re.ASCII
)


class TextColumn:
    """`values` are the distinct texts in order of appearance; every mask here is over them."""

    def __init__(self, cells: pd.Series, missing: Collection[str]) -> None:
        self.name = str(cells.name)
        self.rows = cells.index
        codes, distinct = _factorize(cells)
        self.codes, self.values = _as_texts(codes, distinct, missing)
        # A sheet's true number 1.234 has one reading, whatever is typed beside it.
        self._typed = {spell(v): v for v in distinct if type(v) is float}
        self.counts = np.bincount(self.codes, minlength=len(self.values))
        self.present = self.other_than(MISSING_NUMBER)

    @cached_property
    def numbers(self) -> list[Number | None]:
        typed = {text: Number(value, value) for text, value in self._typed.items()}
        return [typed.get(value) or parse_number(value) for value in self.values]

    @cached_property
    def dates(self) -> list[Date | None]:
        return [parse_date(value) for value in self.values]

    def iso_times(self) -> pd.DatetimeIndex | None:
        """The values as times if all are valid ISO 8601: a quick way past a million stamps."""
        if not _ISO_DATES.fullmatch("\n".join(compress(self.values, self.present)) + "\n"):
            return None
        times = from_iso(np.where(self.present, np.array(self.values, object), "").tolist())
        return None if (times.isna() & self.present).any() else times

    def other_than(self, words: frozenset[str]) -> Mask:
        return ~np.fromiter(map(words.__contains__, self.values), bool, len(self.values))

    def share(self, chosen: Mask) -> float:
        """The share of the cells with a value that hold one of the `chosen`."""
        return float(self.counts[chosen].sum() / max(self.counts[self.present].sum(), 1))

    def first(self, chosen: Mask) -> tuple[int, str]:
        """The row and the text of the first cell that holds one of the `chosen`."""
        position = int(np.argmax(chosen[self.codes]))
        return int(self.rows[position]), self.values[self.codes[position]]

    def cite(self, chosen: Mask) -> str:
        row, value = self.first(chosen)
        return f"row {row} of column {quoted(self.name)} has {quoted(value)}"

    def spread(self, converted: ExtensionArray | NDArray[np.float64]) -> pd.Series:
        """The whole column, from what each distinct value converts to."""
        return pd.Series(converted.take(self.codes), index=self.rows, name=self.name)


def _factorize(cells: pd.Series) -> tuple[NDArray[np.intp], list[Any]]:
    try:
        codes, distinct = pd.factorize(cells.to_numpy() if cells.dtype == object else cells)
    except TypeError:
        name = quoted(cells.name)
        raise TableError(f"column {name} holds lists or records: pass --drop {name}") from None
    return codes, distinct.tolist()


def _as_texts(
    codes: NDArray[np.intp], raw: list[Any], missing: Collection[str]
) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's position among the distinct tidy texts, of which one is always empty."""
    texts = raw if set(map(type, raw)) == {str} else [spell(value) for value in raw]
    texts = list(map(str.strip if "".join(texts).isascii() else tidy, texts))
    if missing:
        texts = ["" if text in missing else text for text in texts]
    if texts == raw and "" not in texts:
        return np.where(codes < 0, len(texts), codes), [*texts, ""]
    # Tidying has made values equal. The text appended is the one that code -1 picks.
    merged, values = pd.factorize(np.array([*texts, ""], object))
    return merged[codes], values.tolist()


def mask(truths: Iterable[object]) -> Mask:
    return np.fromiter(map(bool, truths), bool)
