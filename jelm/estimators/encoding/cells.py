"""One column of a table: which kind it is, and its values as numbers or as coded text."""

import datetime
import numbers
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jelm.estimators.arrays import Floats, Ints, Values
from jelm.iso_dates import are_seasons, utc_times

Kind: TypeAlias = Literal["number", "text", "date", "boolean"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["integer-na", "timedelta", "timedelta64", "time", "empty"], "number"),
    **dict.fromkeys(["datetime", "datetime64", "date", "period"], "date"),
    **dict.fromkeys(["string", "bytes", "categorical", "interval"], "text"),
    "boolean": "boolean",
}
_DURATIONS = ("timedelta", "timedelta64", "time")
_SCALARS = (str, bytes, numbers.Number, np.generic, datetime.date)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?|\d{8}T\d{4}.*|(19|20)\d\d-\d\d")
_TRUTH = {"true": 1.0, "false": 0.0}


class Text(NamedTuple):
    """Each row's place among `levels`, or -1 where it is missing."""

    codes: Ints
    levels: list[str]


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
            raise TypeError(
                f"column {name!r} holds a {type(value).__name__}: each value in the X argument "
                "must be a string, a number, a boolean or a date"
            )
    return "number" if all(isinstance(value, numbers.Number) for value in values) else "text"


def are_dates(texts: list[str]) -> Values:
    """Which texts spell a date in ISO 8601. Other spellings leave the day and month in doubt."""
    spelled = pd.Series(
        [text if _ISO_DATE.fullmatch(text) else None for text in texts], dtype=object
    )
    return ~np.isnan(_seconds(spelled, "string"))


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
        values[~missing] = _CONVERTERS[kind](present, _content(present, name))
    if strict and (unread := np.isnan(values) & ~missing).any():
        raise ValueError(
            f"column {name!r} held {kind}s in training, but row {column.index[unread][0]} "
            f"has {column[unread].iloc[0]!r:.60}"
        )
    return values


def read_text(column: pd.Series) -> Text:
    codes, values = pd.factorize(column)
    # Values that are spelled alike, such as 1 and "1", are one level.
    merged, levels = pd.factorize(np.array([_spelling(value) for value in values], object))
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
    if _KINDS.get(content) == "number":  # it could be in any unit, from any epoch
        return np.full(len(values), np.nan)
    if content == "period":
        values = pd.Series(pd.PeriodIndex(values).to_timestamp())
    seconds: Floats = (utc_times(values) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return seconds


_CONVERTERS: dict[Kind, Callable[[pd.Series, str], Floats]] = {
    "number": _quantities,
    "boolean": _truths,
    "date": _seconds,
}
