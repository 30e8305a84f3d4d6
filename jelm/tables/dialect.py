"""How a text file separates its cells, and how many each row has."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from jelm.tables.dates import parse_date
from jelm.tables.header import SAMPLE_ROWS
from jelm.tables.limits import check_shape
from jelm.tables.names import holds_all
from jelm.tables.numbers import parse_number
from jelm.tables.rows import line_blocks, thread_pool
from jelm.tables.types import TableError

_PUNCTUATION = "\t;,|"
_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 5 * SAMPLE_ROWS  # a row may take several
_COUNTING_BYTES = 2**20  # small enough to stay in the cache
_QUOTED_OR_GAP = re.compile(rb'("[^"\n]*")|[ \t]+')


def find_delimiter(data: bytes, known: Collection[str]) -> str:
    """The delimiter that splits the most rows into the same number of cells."""
    head = data[:_SAMPLE_BYTES]
    if len(data) > len(head) and b"\n" in head:
        head = head[: head.rindex(b"\n")]
    head = b"\n".join(head.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    head = head.decode(errors="ignore").encode()
    unused = next((mark for mark in _PUNCTUATION if mark.encode() not in head), ";")
    if known and holds_all([head.partition(b"\n")[0].decode()], known):
        return unused  # the whole first line is one column's name
    fits = {mark: _fit(head, mark) for mark in _PUNCTUATION}
    best = max(fits, key=fits.__getitem__)
    spaced = _fit(squeeze_spaces(head), " ")
    if spaced > fits[best] and (spaced[0] > 0.9 or not fits[best][0]) and spaced[1] > 0:
        return " "
    if not fits[best][0]:  # a single column
        return unused
    rivals = [mark for mark in fits if fits[mark] == fits[best]]
    if len(rivals) > 1:
        raise TableError(
            f"both {rivals[0]!r} and {rivals[1]!r} split every row evenly: "
            "name the separator with --delimiter"
        )
    return best


def _fit(head: bytes, delimiter: str) -> tuple[float, float, int]:
    """How well `delimiter` splits: the share of even rows, of cells that are values, the width."""
    try:
        rows = [r for r in islice(records(head, delimiter), SAMPLE_ROWS) if "".join(r).strip()]
    except TableError:
        return 0, 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0, 0
    width = max(widths, key=lambda cells: (widths[cells], cells))
    even = [row for row in rows if len(row) == width]
    # A mark that is only inside values (1,5 or New York) does not split their header. A header
    # is all words, and may lack the separator that ends each row.
    named = any(width - 1 <= len(row) <= width + 1 and _is_header(row) for row in rows[:50])
    cells = [cell.strip() for row in even[-5:] for cell in row[:50]]
    values = sum(bool(parse_number(cell) or parse_date(cell)) for cell in cells) / len(cells)
    if not named and len(rows[0]) == 1:
        return 0, 0, 0
    if len(even) == 1 and len(rows) > 1 and len(rows[-1]) == 1:  # only a name has the mark
        return 0, 0, 0
    return len(even) / len(rows) * (1 if named else 0.5), values, width


def _is_header(row: list[str]) -> bool:
    words = sum(parse_number(cell.strip()) is None for cell in row[:50] if cell.strip())
    return len(row) > 1 and words > 0


def squeeze_spaces(data: bytes) -> bytes:
    """Space-separated text with exactly one space between cells, and none around a row."""
    if b'"' in data:
        data = _QUOTED_OR_GAP.sub(lambda found: found[1] or b" ", data)
    else:
        data = data.replace(b"\t", b" ")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def records(data: bytes, delimiter: str) -> Iterator[list[str]]:
    """Each row's cells, split as pandas splits them. A blank line has none."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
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
        for counts, paired in pool.map(count, line_blocks(data, 0, _COUNTING_BYTES)):
            blocks.append(counts)
            lines, rows_are_lines = lines + len(counts), rows_are_lines and paired
            check_shape(
                lines - SAMPLE_ROWS, 0
            )  # allow for a header; rows are counted exactly later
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
