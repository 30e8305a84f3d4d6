"""A column of text, reduced to its distinct values so that each is understood only once."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from jelm.tables.dates import Date, parse_date
from jelm.tables.names import tidy
from jelm.tables.numbers import MISSING_NUMBER, Number, parse_number, spell
from jelm.tables.types import quoted

Mask = NDArray[np.bool_]

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?Z?)?", re.ASCII)


class TextColumn:
    """`values` are the distinct texts in order of appearance; every mask here is over them."""

    def __init__(self, cells: pd.Series, missing: Collection[str]) -> None:
        codes, distinct = pd.factorize(cells)
        texts = [tidy(spell(value)) for value in distinct.tolist()]
        # Tidying can make values equal. The text appended is the one that code -1 picks.
        texts = ["" if text in missing else text for text in texts] + [""]
        merged, values = pd.factorize(np.array(texts, object))
        self.name = str(cells.name)
        self.rows = cells.index
        self.codes: NDArray[np.intp] = merged[codes]
        self.values: list[str] = values.tolist()
        self.counts = np.bincount(self.codes, minlength=len(self.values))
        self.present = mask(value not in MISSING_NUMBER for value in self.values)

    @cached_property
    def numbers(self) -> list[Number | None]:
        return [parse_number(value) for value in self.values]

    @cached_property
    def dates(self) -> list[Date | None]:
        return [
            Date(value, value) if _ISO_DATE.fullmatch(value) else parse_date(value)
            for value in self.values
        ]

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


def mask(truths: Iterable[object]) -> Mask:
    return np.fromiter(map(bool, truths), bool)
