"""From a path to a DataFrame: tell the format, read its cells, and convert the columns."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import overload

import pandas as pd

from jelm.tables import types
from jelm.tables.arff import is_arff, read_arff
from jelm.tables.convert import convert
from jelm.tables.delimited import read_delimited
from jelm.tables.excel import read_excel
from jelm.tables.layout import find_columns, is_padding, without_totals
from jelm.tables.parquet import read_parquet
from jelm.tables.text import to_utf8
from jelm.tables.types import Habits, Hints, Kind, RawTable, Request, TableError, quoted

FilePath = str | os.PathLike[str]
Kinds = Mapping[str, Kind | None]

_NO_HINTS = Hints()
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSED = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_BLOCK_BYTES = 2**24


def read_table(
    path: FilePath,
    hints: Hints = _NO_HINTS,
    *,
    kinds: Kinds | None = None,
    drop: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, space-separated, Excel, Parquet or ARFF file.

    Columns are float64, category, datetime64 or boolean, and the index is each row's number in
    the file. The columns in `kinds` must exist, and are read as the kind given unless that is
    None. Those in `drop` are left out unread. Names match whatever their case or spacing.
    """
    kinds = kinds or {}
    with _naming(path):
        cells = _read_cells(Path(path), Request(kinds, exact=False), hints)
        frame = cells.frame
        names = [name for i, name in enumerate(frame.columns) if not is_padding(frame, i)]
        asked = {found: kinds[name] for name, found in find_columns(kinds, names).items()}
        dropped = set(find_columns(drop, names).values())
        if both := dropped & set(asked):
            raise TableError(f"column {quoted(min(both))} is both asked for and dropped")
        return convert(cells, {n: asked.get(n) for n in names if n not in dropped}, hints, Habits())


@overload
def read_columns(
    path: FilePath, kinds: Kinds, hints: Hints = ..., habits: Habits | None = ...
) -> pd.DataFrame: ...


@overload
def read_columns(
    path: FilePath,
    kinds: Kinds,
    hints: Hints = ...,
    habits: Habits | None = ...,
    *,
    keep: Collection[str],
) -> tuple[pd.DataFrame, pd.DataFrame]: ...


def read_columns(
    path: FilePath,
    kinds: Kinds,
    hints: Hints = _NO_HINTS,
    habits: Habits | None = None,
    *,
    keep: Collection[str] | None = None,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Read the columns that a model was trained on, under its names and as its kinds.

    Only a kind of None is inferred, so one row reads as it would among many. Other columns may
    hold anything. `habits` is `attrs["habits"]` of the table that `read_table` gave.

    Given `keep`, even an empty one, return a second frame with the same index. It has those
    columns under the file's own names, and each cell as the text that was written.
    """
    with _naming(path):
        cells = _read_cells(Path(path), Request(kinds, exact=True, keep=keep or ()), hints)
        found = find_columns(kinds, list(cells.frame.columns))
        asked = {column: kinds[name] for name, column in found.items()}
        if len(asked) < len(found):
            lost = next(name for name in found if list(found.values()).count(found[name]) > 1)
            raise TableError(f"the model has several columns named like {quoted(found[lost])}")
        habits = (habits or Habits()).copy()
        habits["units"] = {found[n]: u for n, u in habits.get("units", {}).items() if n in found}
        frame = convert(cells, asked, hints, habits).set_axis(list(found), axis=1)
    return frame if keep is None else (frame, pd.DataFrame(cells.kept, frame.index, dtype=str))


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    """Begin each error with the file's name."""
    try:
        yield
    except TableError as error:
        raise TableError(f"{os.fspath(path)}: {error}") from error.__cause__
    except OSError as error:
        raise TableError(f"{os.fspath(path)}: {error.strerror or error}") from error


def _read_cells(path: Path, request: Request, hints: Hints) -> RawTable:
    # The contents tell the format: extensions are often wrong, and a pipe has none.
    data = _read_bytes(path)
    if data.startswith(_COMPRESSED):
        raise TableError("the file is compressed: unpack it first")
    if data.startswith(_PARQUET):
        cells = read_parquet(data, request, hints)
    elif data.startswith(_WORKBOOKS):
        cells = read_excel(data, request, hints)
    elif is_arff(data := to_utf8(data, hints.encoding)):
        cells = read_arff(data, request, hints)
    else:
        cells = read_delimited(data, request, hints)
    frame = cells.frame
    if hints.skip_rows:
        if len(frame) and max(hints.skip_rows) > frame.index[-1]:
            raise TableError(f"--skip-row {max(hints.skip_rows)} is past the last row")
        frame = frame[~frame.index.isin(list(hints.skip_rows))]
    if not len(frame):
        raise TableError("the table has a header but no rows")
    return replace(cells, frame=without_totals(frame))


def _read_bytes(path: Path) -> bytes:
    types.check_bytes(path.stat().st_size)
    if path.is_file():
        return path.read_bytes()
    stream = bytearray()
    with path.open("rb") as pipe:
        while block := pipe.read(_BLOCK_BYTES):
            stream += block
            types.check_bytes(len(stream))
    return bytes(stream)
