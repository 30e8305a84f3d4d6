"""Reading a caller's X: the names and kinds of its columns, and each as numbers or coded text."""

import datetime
import re
import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Number
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from jelm.spelling import are_seasons, from_digits, tidy, utc_times

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Values: TypeAlias = NDArray[Any]
Rows: TypeAlias = Values | pd.DataFrame
Rng: TypeAlias = np.random.Generator
Kind: TypeAlias = Literal["number", "text", "date", "boolean"]

DAY = 86_400.0  # seconds

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["integer-na", "timedelta", "timedelta64", "time", "empty"], "number"),
    **dict.fromkeys(["datetime", "datetime64", "date", "period"], "date"),
    **dict.fromkeys(["string", "bytes", "categorical", "interval"], "text"),
    "boolean": "boolean",
}
_DURATIONS = ("timedelta", "timedelta64", "time")
_SCALARS = (str, bytes, Number, np.generic, datetime.date)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?|\d{8}T\d{4}.*|(19|20)\d\d-\d\d")
_TRUTH = {"true": 1.0, "false": 0.0}

# pandas swaps the warning filters while it converts dates. Two threads that did so at once would
# leave them changed.
_converting = threading.Lock()


def as_rows(x: Any) -> Rows:
    """Check that `x` is a table with something in it. A numeric array is not copied."""
    rows = x if isinstance(x, pd.DataFrame) else _as_matrix(x)
    if rows.shape[1] == 0:
        found = f"0 feature(s) (shape={rows.shape})"
        raise ValueError(f"X has no columns: {found} while a minimum of 1 is required.")
    if rows.shape[0] == 0:
        raise ValueError("X has no rows (0 samples)")
    return rows


def take(rows: Rows, which: slice | Ints) -> Rows:
    return rows.iloc[which] if isinstance(rows, pd.DataFrame) else rows[which]


def column_labels(rows: Rows) -> tuple[str, ...] | None:
    """A DataFrame's column labels as text."""
    return tuple(map(str, rows.columns.tolist())) if isinstance(rows, pd.DataFrame) else None


def _as_matrix(x: Any) -> Rows:
    if type(x) is not np.ndarray:
        if sparse.issparse(x):
            raise TypeError("X is a sparse matrix, which is not supported: pass X.toarray()")
        if hasattr(x, "get_columns"):  # Polars, whose own `to_pandas` needs pyarrow
            coded = [c for c in x.columns if str(x[c].dtype).startswith(("Cat", "Enum"))]
            frame = pd.DataFrame({c: x[c].to_numpy() for c in x.columns})
            return frame.astype(dict.fromkeys(coded, "category"))
        if hasattr(x, "to_pandas") and hasattr(x, "columns"):  # an Arrow table
            return pd.DataFrame(x.to_pandas())
        x = _as_array(x)
    if x.ndim != 2:
        advice = "Reshape your data: X.reshape(1, -1) is a row, and X.reshape(-1, 1) a column."
        raise ValueError(f"X must have shape (rows, columns), not {x.shape}. {advice}")
    return np.asarray(x, object if x.dtype.kind == "T" else None)


def _as_array(x: Any) -> Values:
    if isinstance(x, np.ma.MaskedArray):  # NumPy would expose the values under the mask
        return np.ma.filled(x.astype(float if x.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError("the rows of X must all have the same length") from error
    # One word in a list of rows would turn all of its numbers into text.
    return np.asarray(x, object) if array.dtype.kind in "US" else array


class Text(NamedTuple):
    """Each row's place among `levels`, or -1 where it is missing."""

    codes: Ints
    levels: list[str]
    rare: frozenset[str] = frozenset()  # the labels that were joined into one level, in training


def kind_of(column: pd.Series, name: str) -> Kind:
    content = _content(column, name)
    values = column.dropna()
    if content == "string" and len(values) and _ISO_DATE.fullmatch(values.iloc[0]):
        texts = values.unique().tolist()
        return "date" if are_dates(texts).all() and not are_seasons(texts) else "text"
    if content in _KINDS:
        return _KINDS[content]
    for value in values:
        if not isinstance(value, _SCALARS):
            rule = "each value in the X argument must be a string, a number, a boolean or a date"
            raise TypeError(f"column {name!r} holds a {type(value).__name__}: {rule}")
    return "number" if all(isinstance(value, Number) for value in values) else "text"


def are_dates(texts: list[str]) -> Values:
    """Which texts spell a date in ISO 8601. Other spellings leave the day and month in doubt."""
    spelled = [text if _ISO_DATE.fullmatch(text) else None for text in texts]
    return ~np.isnat(utc_times(np.array(spelled, object)))


def read_numbers(column: pd.Series, name: str, kind: Kind, strict: bool) -> Floats:
    """Numbers, booleans or dates (in seconds) as float64, with NaN for gaps.

    Unless `strict`, a value of another kind is a gap too.
    """
    if column.dtype.kind in "biuf" and kind != "date":
        return column.to_numpy(np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    missing = column.isna().to_numpy()
    values = np.full(len(column), np.nan)
    if not missing.all():
        present = column[~missing]
        convert = {"number": _quantities, "boolean": _truths, "date": _seconds}[kind]
        values[~missing] = convert(present, _content(present, name))
    if strict and (unread := np.isnan(values) & ~missing).any():
        found = f"row {column.index[unread][0]} has {column[unread].iloc[0]!r:.60}"
        raise ValueError(f"column {name!r} held {kind}s in training, but {found}")
    return values


def read_text(column: pd.Series, gaps: Collection[str] = ()) -> Text:
    """With `gaps`, texts that stand for no value, labels are read as a file's are."""
    codes, values = pd.factorize(column)
    labels: list[Any] = [_spelling(value) for value in values]
    if gaps:
        labels = [None if label in gaps else label for label in map(tidy, labels)]
    # Values that are spelled alike, such as 1 and "1", are one level.
    merged, levels = pd.factorize(np.array(labels, object))
    return Text(np.append(merged, -1)[codes], levels.tolist())


def _spelling(value: Any) -> str:
    """One gap turns a column of whole numbers into floats, and its levels must stay the same."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value)


def _content(column: pd.Series, name: str) -> str:
    content = pd.api.types.infer_dtype(column, skipna=True)
    if content == "complex":
        raise ValueError(f"Complex data not supported, and column {name!r} holds complex numbers")
    return content


def _quantities(values: pd.Series, content: str) -> Floats:
    if content in _DURATIONS:
        durations = pd.to_timedelta(values.astype(str) if content == "time" else values)
        return durations.dt.total_seconds().to_numpy(np.float64)
    if _KINDS.get(content) == "date":
        return np.full(len(values), np.nan)
    return pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _truths(values: pd.Series, content: str) -> Floats:
    spelled = values.astype(str).str.lower().map(_TRUTH).to_numpy(np.float64)
    return np.where(np.isnan(spelled), _quantities(values, content), spelled)


def _seconds(values: pd.Series, content: str) -> Floats:
    if content == "period":
        values = pd.Series(pd.PeriodIndex(values).to_timestamp())
    if _KINDS.get(content) == "number":  # any other number could be in any unit, from any epoch
        times = from_digits(_quantities(values, content))
    else:
        times = utc_times(values)
    return np.asarray((times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


@dataclass(frozen=True)
class Zone:
    """A time zone from 1900 to 2100, written out so that any machine or database reads it alike."""

    name: str
    changes: Floats  # of the clocks, in seconds since 1970 in UTC
    offsets: Floats  # from UTC: before the first change, and after each

    @classmethod
    def of(cls, zone: datetime.tzinfo) -> Self:
        def offsets(seconds: Floats) -> Floats:
            times = pd.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC").tz_convert(zone)
            return np.asarray(np.asarray(times.tz_localize(None), "M8[s]").astype(float) - seconds)

        days = np.arange("1900", "2101", dtype="M8[D]").astype(float) * DAY
        before = days[np.flatnonzero(np.diff(offsets(days)))]
        after, old = before + DAY, offsets(before)
        while np.any(after - before > 1):
            middle = (before + after) // 2
            before, after = np.where(offsets(middle) == old, [middle, after], [before, middle])
        return cls(str(zone), after, offsets(np.r_[days[0], after]))

    def local(self, seconds: Floats) -> Floats:
        return seconds + self.offsets[np.searchsorted(self.changes, seconds, "right")]


class Outcomes(NamedTuple):
    """What goes with the cells of the training rows, which all have a positive weight."""

    target: Floats  # (rows, outputs), standardised
    weight: Floats
    groups: Ints | None = None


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
        named = isinstance(rows, pd.DataFrame) and all(isinstance(c, str) for c in rows.columns)
        plain = cls(("number",) * rows.shape[1], column_labels(rows), named)
        if _all_of(rows, "iuf"):
            return plain
        with _converting:
            kinds = tuple(map(kind_of, columns := columns_of(rows), plain.names))
            dated = {p: columns[p].dropna().iloc[:1] for p, k in enumerate(kinds) if k == "date"}
            zones = [(p, getattr(t, "tzinfo", None)) for p, first in dated.items() for t in first]
            return replace(plain, kinds=kinds, zones=tuple((p, Zone.of(z)) for p, z in zones if z))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.labels or tuple(f"x{place}" for place in range(len(self.kinds)))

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
        wanted = "the name or the position of a column of X"
        raise ValueError(f"{argument} must be {wanted}, not {column!r}")

    def slot(self, column: int) -> int:
        """A column's place among the numbers, or among the texts."""
        return (self.textual if self.kinds[column] == "text" else self.numeric).index(column)

    def read(self, rows: Rows, unused: Collection[int] = ()) -> Cells:
        """Convert rows that have these columns. The `unused` numbers may hold anything."""
        if set(self.kinds) <= {"number", "boolean"} and _all_of(rows, "biuf"):
            cells = Cells(np.asarray(rows, np.float64), [])
        else:
            columns = columns_of(rows)
            numbers = np.empty((len(rows), len(self.numeric)), order="F")
            with _converting:
                for slot, place in enumerate(self.numeric):
                    name, kind = self.names[place], self.kinds[place]
                    numbers[:, slot] = read_numbers(columns[place], name, kind, slot not in unused)
            for place, zone in self.zones:
                numbers[:, self.slot(place)] = zone.local(numbers[:, self.slot(place)])
            cells = Cells(numbers, [read_text(columns[place], self.gaps) for place in self.textual])
        if self.codes:
            coded = np.isin(cells.numbers, self.codes)
            coded &= np.array(self.kinds)[self.numeric] == "number"
            cells = cells._replace(numbers=np.where(coded, np.nan, cells.numbers))
        if any(np.isinf(end.reduce(cells.numbers, None, initial=0)) for end in (np.fmin, np.fmax)):
            name = self.names[self.numeric[np.isinf(cells.numbers).any(axis=0).argmax()]]
            raise ValueError(f"X contains infinity in column {name!r}; a missing value is NaN")
        return cells


def _all_of(rows: Rows, dtype_kinds: str) -> bool:
    if not isinstance(rows, pd.DataFrame):
        return rows.dtype.kind in dtype_kinds
    return all(isinstance(dtype, np.dtype) and dtype.kind in dtype_kinds for dtype in rows.dtypes)


def columns_of(rows: Rows) -> list[pd.Series]:
    return [column for _, column in pd.DataFrame(rows, copy=False).items()]
