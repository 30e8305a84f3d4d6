"""From a text file's bytes to its rows and cells. pandas splits them on every core."""

import codecs
import csv
import io
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from numpy.typing import NDArray

from jelm.spelling import PANDAS_VERSION
from jelm.tables import types
from jelm.tables.layout import SAMPLE_ROWS
from jelm.tables.numbers import ERRORS, MISSING_NUMBER
from jelm.tables.types import TableError, log, quoted

# Of the encodings that fit a file, the lowest rank wins. The library's own first choice would
# read UTF-8 that is rich in symbols, such as € and °C, as cp1252 or UTF-16.
_RANKS = dict.fromkeys(["ascii", "utf_8", "utf_16", "utf_32"], 0)
_RANKS |= {"cp1252": 1, "utf_16_le": 2, "utf_16_be": 2}
_MOST_NOISE = 2.0  # a table of symbols can score over 1; UTF-16 read byte by byte scores near 4
_SAMPLE_BYTES = 2**16

_NO_MARK = "\x01"  # as a decimal mark, it lets pandas read whole numbers alone
_BYTES_PER_COLUMN = 600_000  # in a block; smaller blocks spend their time setting up columns
_MOST_BYTES = 2**27  # in a block, of which pandas makes several copies
_COUNTING_BYTES = 2**20  # small enough to stay in the processor's cache
_MOST_THREADS = 8
# Older parsers count leading zeros among their 17 digits, and so read 0.000000000000000001 as 0.
_ALL_DIGITS: dict[str, Any] = {"float_precision": "round_trip"} if PANDAS_VERSION < (3, 1) else {}


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    data = _recode(data, encoding) if encoding else _detect_and_recode(data)
    data = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0").removesuffix(b"\x1a")
    if b"\r" in data:
        # Windows programs that translate line ends twice write \r\r\n.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (nul := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, nul) + 1
        log.warning(
            f"left out NUL bytes, the first in line {line}. Unless they only pad its cells, the "
            "file is damaged or needs --encoding"
        )
        return data.replace(b"\0", b"")
    return data


def _detect_and_recode(data: bytes) -> bytes:
    sample = data[:_SAMPLE_BYTES] if data.isascii() else data  # the library decodes all it gets
    matches = from_bytes(sample, cp_isolation=list(_RANKS), threshold=_MOST_NOISE)
    if not matches:
        raise TableError(
            "this is not a table in CSV, TSV, text, Excel, Parquet or ARFF format, or else its "
            "text needs --encoding"
        )
    encoding = min((match.encoding for match in matches), key=_RANKS.__getitem__)
    if _RANKS[encoding]:
        log.warning(
            f"the file is not UTF-8, so it is read as {encoding} (--encoding names another)"
        )
    return data if encoding in ("ascii", "utf_8") else _recode(data, encoding)


def _recode(data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise TableError(f"--encoding {quoted(encoding)} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f"line {line} is not valid {encoding}: correct --encoding") from None


def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_THREADS))


def _line_blocks(data: bytes, start: int, size: int) -> Iterator[memoryview]:
    """`data` from `start` on, in views of about `size` bytes that end with a line."""
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield memoryview(data)[start:end]
        start = end


def row_blocks(data: bytes, start: int, width: int, rows_are_lines: bool) -> list[memoryview]:
    """Blocks of whole rows for `parse_rows`."""
    size = min(max(width, 20) * _BYTES_PER_COLUMN, _MOST_BYTES) if rows_are_lines else len(data)
    return list(_line_blocks(data, start, size)) or [memoryview(b"")]


def parse_rows(
    blocks: Sequence[memoryview],
    delimiter: str,
    width: int,
    decimal: str | None,
    numeric: Collection[int],
) -> pd.DataFrame:
    """A row for each record. The `numeric` columns are numbers if they prove to be, else text."""
    read = partial(_read_block, delimiter=delimiter, width=width, decimal=decimal)
    with thread_pool() as pool:
        try:
            parts = list(pool.map(partial(read, numeric=numeric), blocks))
        except pd.errors.ParserError as error:
            raise TableError("a quote is opened and never closed") from error
        dtypes = [part.dtypes.tolist() for part in parts]
        proven = {i for i in numeric if all(dtype[i] == np.float64 for dtype in dtypes)}
        if len(proven) < len(numeric):
            parts.clear()
            parts += pool.map(partial(read, numeric=proven), blocks)
    return pd.concat(parts, ignore_index=True)


def _read_block(
    block: memoryview, delimiter: str, width: int, decimal: str | None, numeric: Collection[int]
) -> pd.DataFrame:
    # A header of the full width stops pandas from taking the width from the first row.
    # A dummy first row sets each column's type, at twice the speed of asking for text by `dtype`.
    labels = [f"c{position}" for position in range(width)]
    dummy = ["0e0" if position in numeric else "text" for position in range(width)]
    head = f"{delimiter.join(labels)}\n{delimiter.join(dummy)}\n".encode()
    # Each gap costs time in each column. One that is left out here is found later, as text.
    gaps = list(MISSING_NUMBER if _holds(block, "#") else MISSING_NUMBER - ERRORS)
    frame: pd.DataFrame = pd.read_csv(
        io.BytesIO(head + block),
        sep=delimiter,
        decimal=decimal if decimal and decimal != delimiter else _NO_MARK,
        na_values={labels[position]: gaps for position in numeric},
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=delimiter != " " and _holds(block, " "),  # it costs a quarter more time
        low_memory=False,  # or else the dummy row would govern only the first rows
        engine="c",
        **_ALL_DIGITS,
    )
    return frame.iloc[1:]


def _holds(block: memoryview, character: str) -> bool:
    return bool((np.frombuffer(block, np.uint8) == ord(character)).any())


def records(data: bytes, delimiter: str, skip_spaces: bool = True) -> Iterator[list[str]]:
    """Each row's cells, split as pandas splits them. A blank line has none."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    skip_spaces &= delimiter != " "
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_spaces)
    last_line = 0
    try:
        for record in reader:
            yield record
            last_line = reader.line_num
    except csv.Error:
        raise TableError(
            f"line {last_line + 1} has a cell of over {csv.field_size_limit():,} characters, "
            "or a quote that is never closed"
        ) from None


def count_cells(data: bytes, delimiter: str) -> tuple[NDArray[np.intp], int]:
    """The number of cells in each row, and of lines in all. `data` ends in a line feed."""
    blocks: list[NDArray[np.intp]] = []
    lines, rows_are_lines = 0, True
    with thread_pool() as pool:
        count = partial(_count_by_line, delimiter=ord(delimiter))
        for counts, paired in pool.map(count, _line_blocks(data, 0, _COUNTING_BYTES)):
            blocks.append(counts)
            lines, rows_are_lines = lines + len(counts), rows_are_lines and paired
            types.check_shape(lines - SAMPLE_ROWS, 0)  # stop early; the exact check comes later
    counts = np.concatenate(blocks)
    # Pairing quotes is quick, but wrong for 5" disks: trust it only if all looks regular.
    if not rows_are_lines or ((counts != counts[-1]).any() and b'"' in data):
        counts = np.fromiter((len(record) or 1 for record in records(data, delimiter)), np.intp)
    return counts, lines


def _count_by_line(lines: memoryview, delimiter: int) -> tuple[NDArray[np.intp], bool]:
    """The cells in each line, and whether every line's quotes pair up."""
    block = np.frombuffer(lines, np.uint8)
    marks = block == ord("\n")
    marks |= block == ord('"')
    edges = np.flatnonzero(marks)
    between = np.diff(_count_before(np.equal(block, delimiter, out=marks), edges), prepend=0)
    is_quote = block[edges] == ord('"')
    was_quoted = np.logical_xor.accumulate(is_quote) ^ is_quote
    totals = np.cumsum(between * ~was_quoted)[~is_quote]
    return np.diff(totals, prepend=0) + 1, not was_quoted[~is_quote].any()


def _count_before(marks: NDArray[np.bool_], places: NDArray[np.intp]) -> NDArray[np.intp]:
    """`marks[:place].sum()` for each place, taking 64 marks at a time as the bits of a word."""
    packed = np.packbits(marks, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    through = np.cumsum(np.bitwise_count(words), dtype=np.intp)
    word, bit = places >> 6, (places & 63).astype(np.uint64)
    before: NDArray[np.intp] = through[word] - np.bitwise_count(words[word] >> bit)
    return before
