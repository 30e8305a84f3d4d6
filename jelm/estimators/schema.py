"""The names and kinds of the training columns, and reading any table as those."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jelm.estimators.arrays import Floats
from jelm.estimators.cells import Kind, Text, kind_of, read_numbers, read_text
from jelm.estimators.rows import Rows, column_labels


class Table(NamedTuple):
    """Rows split by kind. Booleans and dates are among the numbers, and gaps there are NaN."""

    numbers: Floats
    texts: list[Text]


@dataclass(frozen=True)
class Schema:
    kinds: tuple[Kind, ...]
    labels: tuple[str, ...] | None  # of a DataFrame's columns
    named: bool  # the labels were all text, which scikit-learn calls feature names

    @classmethod
    def infer(cls, rows: Rows) -> Self:
        labels = column_labels(rows)
        named = isinstance(rows, pd.DataFrame) and all(isinstance(c, str) for c in rows.columns)
        if _all_of(rows, "iuf"):
            return cls(("number",) * rows.shape[1], labels, named)
        names = _names(labels, rows.shape[1])
        return cls(tuple(map(kind_of, _columns(rows), names)), labels, named)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return _names(self.labels, len(self.kinds))

    @cached_property
    def numeric(self) -> list[int]:
        """The place in X of each column of a `Table`'s numbers."""
        return [place for place, kind in enumerate(self.kinds) if kind != "text"]

    @cached_property
    def textual(self) -> list[int]:
        return [place for place, kind in enumerate(self.kinds) if kind == "text"]

    @cached_property
    def _plain(self) -> bool:
        return set(self.kinds) <= {"number", "boolean"}

    def read(self, rows: Rows) -> Table:
        """Convert rows whose columns are these, in this order."""
        if self._plain and _all_of(rows, "biuf"):
            table = Table(np.asarray(rows, np.float64), [])
        else:
            columns = _columns(rows)
            numbers = np.empty((len(rows), len(self.numeric)), order="F")
            for slot, place in enumerate(self.numeric):
                numbers[:, slot] = read_numbers(
                    columns[place], self.names[place], self.kinds[place]
                )
            table = Table(numbers, [read_text(columns[place]) for place in self.textual])
        if (infinite := np.isinf(table.numbers)).any():
            name = self.names[self.numeric[infinite.any(axis=0).argmax()]]
            raise ValueError(f"X contains infinity in column {name!r}; a missing value is NaN")
        return table


def _names(labels: tuple[str, ...] | None, count: int) -> tuple[str, ...]:
    return labels or tuple(f"x{place}" for place in range(count))


def _all_of(rows: Rows, dtype_kinds: str) -> bool:
    if not isinstance(rows, pd.DataFrame):
        return rows.dtype.kind in dtype_kinds
    return all(isinstance(dtype, np.dtype) and dtype.kind in dtype_kinds for dtype in rows.dtypes)


def _columns(rows: Rows) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(rows, copy=False).items()]
