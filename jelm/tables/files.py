"""From a file to a DataFrame, whatever its format and encoding, and from a DataFrame to CSV."""

import codecs
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pandas as pd
from charset_normalizer import from_bytes
from pandas.api.types import is_numeric_dtype

from jelm.spelling import quoted
from jelm.tables import types
from jelm.tables.arff import is_arff, read_arff
from jelm.tables.convert import convert
from jelm.tables.delimited import read_delimited
from jelm.tables.excel import read_excel
from jelm.tables.layout import find_columns, is_padding, without_totals
from jelm.tables.parsing import PLAIN_UNITS, parse_number
from jelm.tables.types import Habits, Hints, Kind, RawTable, Request, TableError, log

FilePath = str | os.PathLike[str]
Kinds = Mapping[str, Kind | None]

_NO_HINTS = Hints()
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSED = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_BLOCK_BYTES = 2**24

# Of the encodings that fit a file, the lowest rank wins. The library's own first choice would
# read UTF-8 that is rich in symbols, such as € and °C, as cp1252 or UTF-16.
_RANKS = dict.fromkeys(["ascii", "utf_8", "utf_16", "utf_32"], 0)
_RANKS |= {"cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
_MOST_NOISE = 2.0  # a table of symbols can score over 1; UTF-16 read byte by byte scores near 4
_SAMPLE_BYTES = 2**16

_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_SIGNS = re.compile(r"[-+]+")  # the labels + and -
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BLOCK_ROWS = 50_000


def read_table(
    path: FilePath, hints: Hints = _NO_HINTS, kinds: Kinds | None = None, drop: Collection[str] = ()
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


def read_columns(
    path: FilePath,
    kinds: Kinds,
    hints: Hints = _NO_HINTS,
    habits: Habits | None = None,
    keep: Collection[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the columns that a model was trained on, under its names and as its kinds.

    Only a kind of None is inferred, so one row reads as it would among many. Other columns may
    hold anything. `habits` is `attrs["habits"]` of the table that `read_table` gave.

    The second frame has the same index. It has the columns in `keep` under the file's own names,
    and each cell as the text that was written.
    """
    with _naming(path):
        cells = _read_cells(Path(path), Request(kinds, exact=True, keep=keep), hints)
        found = find_columns(kinds, list(cells.frame.columns))
        asked = {column: kinds[name] for name, column in found.items()}
        if len(asked) < len(found):
            lost = next(name for name in found if list(found.values()).count(found[name]) > 1)
            raise TableError(f"the model has several columns named like {quoted(found[lost])}")
        habits = (habits or Habits()).copy()
        habits["units"] = {found[n]: u for n, u in habits.get("units", {}).items() if n in found}
        frame = convert(cells, asked, hints, habits).set_axis(list(found), axis=1)
    return frame, pd.DataFrame(cells.kept, frame.index, dtype=str)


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
        try:
            from jelm.tables.parquet import read_parquet
        except ImportError:
            raise TableError("reading Parquet needs pyarrow: pip install pyarrow") from None
        cells = read_parquet(data, request, hints)
    elif data.startswith(_WORKBOOKS):
        cells = read_excel(data, request, hints)
    elif is_arff(data := _to_utf8(data, hints.encoding)):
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
    types.check_size(size=path.stat().st_size)
    if path.is_file():
        return path.read_bytes()
    stream = bytearray()
    with path.open("rb") as pipe:
        while block := pipe.read(_BLOCK_BYTES):
            stream += block
            types.check_size(size=len(stream))
    return bytes(stream)


def _to_utf8(data: bytes, encoding: str | None) -> bytes:
    found = encoding or _detected(data)
    try:
        data = data.decode(found).encode() if encoding or found not in ("ascii", "utf_8") else data
    except LookupError:
        raise TableError(f"--encoding {quoted(found)} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f"line {line} is not valid {found}: correct --encoding") from None
    data = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0").removesuffix(b"\x1a")
    if b"\r" in data:
        # Windows programs that translate line ends twice write \r\r\n.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (nul := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, nul) + 1
        advice = "Unless they only pad its cells, the file is damaged or needs --encoding"
        log.warning(f"left out NUL bytes, the first in line {line}. {advice}")
        return data.replace(b"\0", b"")
    return data


def _detected(data: bytes) -> str:
    sample = data[:_SAMPLE_BYTES] if data.isascii() else data  # the library decodes all it gets
    matches = from_bytes(sample, cp_isolation=list(_RANKS), threshold=_MOST_NOISE)
    if not matches:
        formats = "CSV, TSV, text, Excel, Parquet or ARFF format"
        raise TableError(f"this is not a table in {formats}, or else its text needs --encoding")
    found = min((match.encoding for match in matches), key=_RANKS.__getitem__)
    if _RANKS[found]:
        log.warning(f"the file is not UTF-8, so it is read as {found} (--encoding names another)")
    return found


def write_csv(frame: pd.DataFrame, stream: BinaryIO) -> None:
    """Write `frame` as UTF-8, without its index, so that a spreadsheet runs none of it."""
    columns = [
        cells if is_numeric_dtype(cells) else cells.astype("category").map(_as_safe_text, "ignore")
        for _, cells in frame.items()
    ]
    names = [_as_safe_text(name) for name in frame.columns]
    safe = pd.concat(columns, axis=1).set_axis(names, axis=1)
    for start in range(0, max(len(safe), 1), _BLOCK_ROWS):
        block = safe.iloc[start : start + _BLOCK_ROWS]
        data = block.to_csv(index=False, header=not start, lineterminator="\n").encode()
        while data:  # an unbuffered stream may take only a part
            data = data[stream.write(data) :]


def _as_safe_text(value: object) -> str:
    """`value` with an apostrophe before a would-be formula, and no terminal control codes."""
    text = str(value)
    if _FORMULA_START.match(text) and not _SIGNS.fullmatch(text):
        number = parse_number(text.strip(" "))  # such as -1,5 or -$3, which is harmless
        text = text if number and number.unit in PLAIN_UNITS else "'" + text
    return _CONTROL.sub(lambda control: f"\\x{ord(control[0]):02x}", text)
