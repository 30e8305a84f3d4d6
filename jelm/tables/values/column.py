"""A column of text, reduced to its distinct values so that each is understood only once."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from jelm.tables.layout.names import tidy
from jelm.tables.types import TableError, quoted
from jelm.tables.values.dates import Date, from_iso, parse_date
from jelm.tables.values.gaps import MISSING_NUMBER
from jelm.tables.values.numbers import Number, parse_number, spell
from jelm.tables.values.periods import parse_period

Mask = NDArray[np.bool_]

_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?(?:Z|[-+][0-9]{2}:[0-9]{2})?"
_ALREADY_TIDY = r"[!-~](?:[ -~]*[!-~])?"


class TextColumn:
    """`texts` are the distinct texts in order of appearance; every mask here is over them."""

    def __init__(self, cells: pd.Series, missing: Collection[str]) -> None:
        self.name = str(cells.name)
        self.rows = cells.index
        codes, self._distinct = _factorize(cells)
        self.codes, self.texts = _as_texts(codes, self._distinct, missing)
        self.present = self.other_than(MISSING_NUMBER)

    @cached_property
    def values(self) -> list[str]:
        """The texts as Python strings: a slow list that long columns can often skip."""
        return self.texts.tolist()

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.texts))

    def first_present(self, count: int) -> list[str]:
        return self.texts[np.flatnonzero(self.present)[:count]].tolist()

    @cached_property
    def numbers(self) -> list[Number | None]:
        # A sheet's number cell 1.234 has one reading, whatever is typed beside it.
        typed = {spell(v): Number(v, v) for v in self._distinct.tolist() if type(v) is float}
        return [typed.get(value) or parse_number(value) for value in self.values]

    @cached_property
    def dates(self) -> list[Date | None]:
        return [None if v.isdecimal() else parse_date(v) or parse_period(v) for v in self.values]

    def iso_times(self) -> pd.DatetimeIndex | None:
        """The values as times if all are valid ISO 8601, which pandas converts quickly."""
        pattern = f"{_ISO_DATE}(?:{_ISO_TIME})?"
        if not any(map(parse_date, self.first_present(1))):
            return None
        if (self.present & ~self.texts.str.fullmatch(pattern)).any():
            return None
        times = from_iso(self.texts.where(self.present, ""))
        return None if (times.isna() & self.present).any() else times

    def other_than(self, words: frozenset[str]) -> Mask:
        return ~self.texts.isin(words)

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

    def expand(self, converted: ExtensionArray | NDArray[np.float64]) -> pd.Series:
        """The whole column, from what each distinct value converts to."""
        return pd.Series(converted.take(self.codes), index=self.rows, name=self.name)


def _factorize(cells: pd.Series) -> tuple[NDArray[np.intp], pd.Index]:
    try:
        codes, distinct = pd.factorize(cells.to_numpy() if cells.dtype == object else cells)
    except TypeError:
        name = quoted(cells.name)
        raise TableError(f"column {name} holds lists or records: pass --drop {name}") from None
    return codes, pd.Index(distinct, dtype=distinct.dtype, tupleize_cols=False)


def _as_texts(
    codes: NDArray[np.intp], distinct: pd.Index, missing: Collection[str]
) -> tuple[NDArray[np.intp], pd.Index]:
    """Each cell's position among the distinct tidy texts, of which one is always empty."""
    if (
        distinct.dtype == "str"
        and distinct.str.fullmatch(_ALREADY_TIDY).all()
        and not distinct.isin(missing).any()
    ):
        return np.where(codes < 0, len(distinct), codes), distinct.insert(len(distinct), "")
    texts = ["" if (text := tidy(spell(v))) in missing else text for v in distinct.tolist()]
    # Tidying may have made values equal. The text appended is the one that code -1 picks.
    merged, values = pd.factorize(np.array([*texts, ""], object))
    return merged[codes], pd.Index(values, dtype=str)


def mask(truths: Iterable[object]) -> Mask:
    return np.fromiter(map(bool, truths), bool)
