"""The names and kinds of the training columns, and reading any table as those."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jelm.tabular.cells import (
    Floats,
    Ints,
    Kind,
    Rows,
    Text,
    column_labels,
    kind_of,
    read_numbers,
    read_text,
)
from jelm.tabular.dates import Zone

# pandas swaps the warning filters while it converts dates. Two threads that did so at once would
# leave them changed.
_converting = threading.Lock()


class Cells(NamedTuple):
    """Rows split by kind. Booleans and dates are among the numbers, and gaps there are NaN."""

    numbers: Floats
    texts: list[Text]

    def take(self, rows: Ints) -> "Cells":
        return Cells(self.numbers[rows], [t._replace(codes=t.codes[rows]) for t in self.texts])


@dataclass(frozen=True)
class Schema:
    kinds: tuple[Kind, ...]
    labels: tuple[str, ...] | None  # of a DataFrame's columns
    named: bool  # the labels were all text, which scikit-learn calls feature names
    zones: tuple[tuple[int, Zone], ...] = ()  # by place in X: such dates are read in local time
    gaps: tuple[str, ...] = ()  # if it was fitted on a file: the texts that stand for no value
    codes: tuple[float, ...] = ()  # and the numbers that do
    exposure: str | None = None  # and the column that the commands and the exports multiply by

    @classmethod
    def infer(cls, rows: Rows) -> Self:
        labels = column_labels(rows)
        named = isinstance(rows, pd.DataFrame) and all(isinstance(c, str) for c in rows.columns)
        if _all_of(rows, "iuf"):
            return cls(("number",) * rows.shape[1], labels, named)
        names, columns = _names(labels, rows.shape[1]), _columns(rows)
        with _converting:
            kinds = tuple(map(kind_of, columns, names))
            dated = {p: columns[p].dropna().iloc[:1] for p, k in enumerate(kinds) if k == "date"}
            zones = [(p, getattr(t, "tzinfo", None)) for p, first in dated.items() for t in first]
            return cls(kinds, labels, named, tuple((p, Zone.of(z)) for p, z in zones if z))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return _names(self.labels, len(self.kinds))

    @cached_property
    def numeric(self) -> list[int]:
        """The place in X of each column of the numbers in `Cells`."""
        return [place for place, kind in enumerate(self.kinds) if kind != "text"]

    @cached_property
    def textual(self) -> list[int]:
        return [place for place, kind in enumerate(self.kinds) if kind == "text"]

    def place_of(self, column: str | int, argument: str) -> int:
        """The place in X of a column that an `argument` gives by its name or its position."""
        if isinstance(column, str) and column in self.names:
            return self.names.index(column)
        if isinstance(column, Integral) and column is not True and 0 <= column < len(self.names):
            return int(column)
        raise ValueError(
            f"{argument} must be the name or the position of a column of X, not {column!r}"
        )

    def slot(self, column: int) -> int:
        """A column's place among the numbers, or among the texts."""
        return (self.textual if self.kinds[column] == "text" else self.numeric).index(column)

    @cached_property
    def _plain(self) -> bool:
        return set(self.kinds) <= {"number", "boolean"}

    def read(self, rows: Rows, unused: Collection[int] = ()) -> Cells:
        """Convert rows that have these columns. The `unused` numbers may hold anything."""
        if self._plain and _all_of(rows, "biuf"):
            cells = Cells(np.asarray(rows, np.float64), [])
        else:
            columns = _columns(rows)
            numbers = np.empty((len(rows), len(self.numeric)), order="F")
            with _converting:
                for slot, place in enumerate(self.numeric):
                    numbers[:, slot] = read_numbers(
                        columns[place], self.names[place], self.kinds[place], slot not in unused
                    )
            for place, zone in self.zones:
                numbers[:, self.slot(place)] = zone.local(numbers[:, self.slot(place)])
            cells = Cells(numbers, [read_text(columns[place], self.gaps) for place in self.textual])
        if self.codes:
            coded = np.isin(cells.numbers, self.codes)
            coded &= np.array(self.kinds)[self.numeric] == "number"
            cells = cells._replace(numbers=np.where(coded, np.nan, cells.numbers))
        if (infinite := np.isinf(cells.numbers)).any():
            name = self.names[self.numeric[infinite.any(axis=0).argmax()]]
            raise ValueError(f"X contains infinity in column {name!r}; a missing value is NaN")
        return cells


def _names(labels: tuple[str, ...] | None, count: int) -> tuple[str, ...]:
    return labels or tuple(f"x{place}" for place in range(count))


def _all_of(rows: Rows, dtype_kinds: str) -> bool:
    if not isinstance(rows, pd.DataFrame):
        return rows.dtype.kind in dtype_kinds
    return all(isinstance(dtype, np.dtype) and dtype.kind in dtype_kinds for dtype in rows.dtypes)


def _columns(rows: Rows) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(rows, copy=False).items()]
