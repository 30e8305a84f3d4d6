"""The names and kinds of the training columns, and reading any table as those."""

import threading
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoding.cells import Kind, Text, kind_of, read_numbers, read_text
from jelm.estimators.encoding.rows import Rows, column_labels
from jelm.estimators.encoding.text import warn_if_misread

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

    @classmethod
    def infer(cls, rows: Rows) -> Self:
        labels = column_labels(rows)
        named = isinstance(rows, pd.DataFrame) and all(isinstance(c, str) for c in rows.columns)
        if _all_of(rows, "iuf"):
            return cls(("number",) * rows.shape[1], labels, named)
        names = _names(labels, rows.shape[1])
        with _converting:
            return cls(tuple(map(kind_of, _columns(rows), names)), labels, named)

    def warn_if_misread(self, rows: Rows, cells: Cells) -> None:
        for place, text in zip(self.textual, cells.texts, strict=True):
            warn_if_misread(pd.DataFrame(rows, copy=False).iloc[:, place], self.names[place], text)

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
            cells = Cells(numbers, [read_text(columns[place]) for place in self.textual])
        if (infinite := np.isinf(cells.numbers)).any():
            name = self.names[self.numeric[infinite.any(axis=0).argmax()]]
            raise ValueError(f"X contains infinity in column {name!r}; a missing value is NaN")
        return cells


def check_columns(estimator: Any, schema: Schema, rows: Rows) -> None:
    """scikit-learn's own check takes longer than a prediction, so it only words the errors."""
    labels, expected = column_labels(rows), schema.labels
    if labels is not None and expected is not None and labels != expected:
        if schema.named and _distinct_names(rows) and len(set(expected)) == len(expected):
            validate_data(estimator, rows, reset=False, skip_check_array=True)
        raise ValueError(_difference(labels, expected))
    if rows.shape[1] != len(schema.kinds):
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{len(schema.kinds)} features as input: one column for each column in training"
        )
    if labels is None and schema.named:
        warnings.warn(
            f"X does not have valid feature names, but {type(estimator).__name__} was fitted with "
            "feature names: its columns are taken by position",
            stacklevel=4,
        )


def _distinct_names(frame: Any) -> bool:
    return frame.columns.is_unique and all(isinstance(label, str) for label in frame.columns)


def _difference(labels: tuple[str, ...], expected: tuple[str, ...]) -> str:
    odd = {"missing": set(expected) - set(labels), "new": set(labels) - set(expected)}
    faults = "; ".join(f"{what}: {_some(sorted(names))}" for what, names in odd.items() if names)
    faults = faults or f"they must be in the order {_some(expected)}"
    return f"the columns of X are not those of training ({faults})"


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + ", …" * (len(names) > 8)


def _names(labels: tuple[str, ...] | None, count: int) -> tuple[str, ...]:
    return labels or tuple(f"x{place}" for place in range(count))


def _all_of(rows: Rows, dtype_kinds: str) -> bool:
    if not isinstance(rows, pd.DataFrame):
        return rows.dtype.kind in dtype_kinds
    return all(isinstance(dtype, np.dtype) and dtype.kind in dtype_kinds for dtype in rows.dtypes)


def _columns(rows: Rows) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(rows, copy=False).items()]
