"""What the readers of every format share: the error, the hints, and the limits on size."""

import enum
import logging
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypedDict

import joblib
import pandas as pd

log = logging.getLogger("jelm.tables")

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000  # 2 GB as float64
MAX_SHEET_CELLS = 50_000_000  # a spreadsheet's cells each pass through a Python object
MAX_BYTES = 4 * 2**30
_MOST_THREADS = 8
_DELIMITERS = {mark for mark in map(chr, range(128)) if not mark.isalnum()} - set('"\r\n\0')


class TableError(ValueError):
    """A file cannot be read for certain. The message names the cause and the way out."""


class Kind(enum.Enum):
    """What a column holds, and so its dtype."""

    NUMBER = "number"  # float64
    TEXT = "text"  # category
    DATE = "date"  # datetime64, in UTC where a text gives an offset
    BOOLEAN = "boolean"  # pandas' nullable boolean


@dataclass(frozen=True)
class Hints:
    """What the user says of a file. Each field is a flag; what is left out is worked out."""

    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None  # counted from 1; 0 when the file has no header
    skip_rows: Collection[int] = ()
    decimal: str | None = None
    day_first: bool | None = None
    missing: Collection[str] = ()
    year_first: bool = False  # in a date whose year has two digits

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TableError(f"--decimal is '.' or ',', not {self.decimal!r}")
        if (mark := self.delimiter) is not None and mark not in _DELIMITERS:
            raise TableError(f"--delimiter is one punctuation mark, 'tab' or 'space', not {mark!r}")

    def refuse(self, file_format: str, *names: str) -> None:
        """Refuse the hints in `names`, which mean nothing in `file_format`."""
        for name in names:
            if getattr(self, name) != getattr(Hints, name):
                raise TableError(f"--{name.replace('_', '-')} does not apply to {file_format}")


class Habits(TypedDict, total=False):
    """How one file was written. It settles what is ambiguous in the next from the same source."""

    delimiter: str  # "" for a file that is not text
    decimal: str
    day_first: bool
    year_first: bool
    missing: list[str]
    units: dict[str, str]  # of each column of numbers; "" for none


@dataclass(frozen=True)
class Request:
    """The columns that the caller knows of, spelled the caller's way."""

    kinds: Mapping[str, Kind | None]  # each must be in the file; None leaves its kind open
    exact: bool  # read these columns alone, and keep a row even if its cells are all empty
    keep: Collection[str] = ()  # columns to give as they are written, besides any other use


@dataclass(frozen=True)
class RawTable:
    """A table as its format gives it: columns already typed, or text still to be understood."""

    frame: pd.DataFrame  # indexed by each row's number in the file
    kept: Mapping[str, pd.Series] = field(default_factory=dict)  # the request's, as written
    declared: Mapping[str, Kind] = field(default_factory=dict)  # kinds that the file states
    delimiter: str = ""
    decimal_marks: Mapping[str, str] = field(default_factory=dict)  # shown by the first rows
    usual_decimal: str | None = "."  # the mark to assume where nothing proves one
    # A text file's plain numbers are parsed with one mark, before the whole file has been seen.
    parsed_decimal: str | None = None
    reread: Callable[[Collection[str]], Mapping[str, pd.Series]] | None = None  # as text


def check_size(rows: int = 0, columns: int = 0, size: int = 0, is_sheet: bool = False) -> None:
    """Refuse a table over any limit. `size` is in bytes."""
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
        (rows * columns * is_sheet, MAX_SHEET_CELLS, "spreadsheet cells"),
        (size, MAX_BYTES, "bytes"),
    ):
        if count > limit:
            raise TableError(f"the table has {count:,} {what}, and the limit is {limit:,}")


def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_THREADS))
