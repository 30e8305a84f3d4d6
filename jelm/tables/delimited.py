"""CSV, TSV and space-separated text: its delimiter, its header, its rows and its plain numbers.

pandas splits the rows, on every core.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.spelling import PANDAS_VERSION, counted, folded
from jelm.tables import layout, parsing, types
from jelm.tables.layout import SAMPLE_ROWS, Row
from jelm.tables.parsing import MISSING_NUMBER, is_code, parse_date, parse_number
from jelm.tables.types import Hints, Kind, RawTable, Request, TableError, log, thread_pool

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\w"\n])"?\n', re.IGNORECASE)  # Excel's convention
_PLAIN = {mark: re.compile(rf"[-+]?\d*[{mark}]?\d*(?:[eE][-+]?\d+)?") for mark in ".,"}
_SAMPLE_CELLS = 20_000

_PUNCTUATION = "\t;,|"
_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 5 * SAMPLE_ROWS  # a row may take several
_QUOTED_OR_GAP = re.compile(rb'("[^"\n]*")|[ \t]+')

_NO_MARK = "\x01"  # as a decimal mark, it lets pandas read whole numbers alone
_BYTES_PER_COLUMN = 600_000  # in a block; smaller blocks spend their time setting up columns
_MOST_BYTES = 2**27  # in a block, of which pandas makes several copies
_COUNTING_BYTES = 2**20  # small enough to stay in the processor's cache
# Older parsers count leading zeros among their 17 digits, and so read 0.000000000000000001 as 0.
_ALL_DIGITS: dict[str, Any] = {"float_precision": "round_trip"} if PANDAS_VERSION < (3, 1) else {}


def read_delimited(data: bytes, request: Request, hints: Hints) -> RawTable:
    """The cells of `data`, which is UTF-8 with line feeds."""
    hints.refuse("a text file", "sheet")
    data, delimiter = _settle_delimiter(data, hints.delimiter, request.kinds)
    data = _without_trailing_blanks(data, delimiter)
    sample = _first_rows(data, delimiter, hints.header_row or 0)
    short_header = _short_header(sample, data, delimiter, hints)
    header_row = short_header or layout.find_header(sample, request, hints)
    body = [r for n, r in enumerate(sample, 1) if n > header_row and n not in hints.skip_rows]
    header = _header_cells(sample[header_row - 1] if header_row else None, body, delimiter)
    if short_header:
        log.warning(f"row {header_row} is one name short, so the first column is read as row names")
        header = ["", *header]
    names = layout.column_names(header)

    counts, lines = count_cells(data, delimiter)
    rows_are_lines = lines == len(counts)
    if not rows_are_lines:
        log.warning(f"quoted cells hold {counted(lines - len(counts), 'line break')}, kept as text")
    counts = counts[header_row:]
    width = int(counts.max(initial=len(header)))
    types.check_size(len(counts), width)

    as_text = {folded(name) for name, kind in request.kinds.items() if kind is Kind.TEXT}
    columns = [[r[i].strip() for r in body if i < len(r)] for i in range(len(header))]
    columns = [[cell for cell in cells if cell not in MISSING_NUMBER] for cells in columns]
    # Months such as 01.2020 are not plain numbers, and say nothing of the decimal mark.
    columns = [[] if parsing.are_decimal_months(cells) else cells for cells in columns]
    samples = {n: c for n, c in zip(names, columns, strict=True) if folded(n) not in as_text}
    marks = {n: mark for n, cells in samples.items() if (mark := _shown_mark(cells, delimiter))}
    usual = _usual_decimal(delimiter, samples.values())
    decimal = hints.decimal or (min(marks.values()) if len(set(marks.values())) == 1 else usual)
    numeric = {i for i, n in enumerate(names) if _is_plain(samples.get(n, ()), decimal or ".")}
    size = min(max(width, 20) * _BYTES_PER_COLUMN, _MOST_BYTES) if rows_are_lines else len(data)
    blocks = list(_line_blocks(data, _end_of(sample[:header_row], data), size)) or [memoryview(b"")]
    frame = parse_rows(blocks, delimiter, width, decimal, numeric)
    if len(frame) != len(counts):
        raise TableError("its quotes do not pair up, so its rows cannot be told apart")
    frame.index = pd.RangeIndex(header_row + 1, header_row + 1 + len(frame))
    reread = partial(_as_written, data, delimiter, names, header_row)
    kept = reread(layout.kept_columns(request, names)) if request.keep else {}
    frame = _whole_rows(frame, counts, header, request, hints).set_axis(names, axis=1)
    return RawTable(frame, kept, {}, delimiter, marks, usual, decimal, reread)


def _settle_delimiter(data: bytes, hint: str | None, known: Collection[str]) -> tuple[bytes, str]:
    if declared := _SEPARATOR_LINE.match(data):
        data = data[declared.end() - 1 :]  # keep the line, so that rows keep their numbers
        hint = hint or declared[1].decode("latin-1")
    if data.startswith(b"```"):  # copied from Markdown
        data = data[data.find(b"\n") :].rstrip().removesuffix(b"```")
    delimiter = hint or _find_delimiter(data, known)
    return (_squeeze_spaces(data) if delimiter == " " else data), delimiter


def _without_trailing_blanks(data: bytes, delimiter: str) -> bytes:
    """`data` up to the end of its last row that holds anything."""
    if not data.endswith(b"\n"):
        data += b"\n"
    filler = f" \t\n{delimiter}".encode()
    if data[-2:-1].strip(filler):  # the usual case, which needs no copy
        return data
    end = data.index(b"\n", len(data.rstrip(filler))) + 1
    if bare := sum(bool(line.strip()) for line in data[end:].splitlines()):
        log.warning(f"left out {counted(bare, 'empty row')} at the end")
    return data[:end]


def _first_rows(data: bytes, delimiter: str, header_row: int) -> list[list[str]]:
    rows, cells = [], 0
    for row in islice(records(data, delimiter), max(header_row, 0) + SAMPLE_ROWS):
        types.check_size(columns=len(row))
        rows.append(row)
        cells += len(row)
        if cells > _SAMPLE_CELLS and len(rows) > header_row + 20:
            break
    return rows


def _short_header(rows: Sequence[Row], data: bytes, delimiter: str, hints: Hints) -> int | None:
    """The row of R's header, unless the extra cell may be the half of 1,5 or of Ada Lovelace."""
    number = layout.header_above_row_names(rows, hints)
    if number is None:
        return None
    body = [row for row in rows[number:] if len(row) > 1]
    is_quoted = data.startswith(b'"', _end_of(rows[:number], data))
    has_points = any("." in cell for row in body for cell in row)
    splits_numbers = delimiter == "," and not has_points
    splits_names = delimiter in " ," and not any(map(str.isdecimal, body[0][0] + body[0][1]))
    return number if is_quoted or not (splits_numbers or splits_names) else None


def _header_cells(row: Row | None, body: Sequence[Row], delimiter: str) -> Row:
    if row is None:
        return [""] * len(next(filter(None, body), []))
    if delimiter == " " and row[0] == "#" and all(len(cells) < len(row) for cells in body):
        return row[1:]  # NumPy writes its header as a comment
    return [row[0].removeprefix("# "), *row[1:]]


def _end_of(rows: Sequence[Row], data: bytes) -> int:
    """Where the first `rows` of `data` end."""
    start = 0
    for _ in range(sum(1 + "".join(row).count("\n") for row in rows)):
        start = data.find(b"\n", start) + 1
        if not start:
            raise TableError("the header opens a quote that is never closed")
    return start


def _shown_mark(cells: Sequence[str], delimiter: str) -> str | None:
    """The first decimal mark that a column of numbers shows."""
    if not all(map(parse_number, cells[:10])):
        return None
    numbers = map(parse_number, (cell for cell in cells if not cell.isdecimal()))
    proven = next((n.proven_mark for n in numbers if n and n.proven_mark), None)
    # Where commas separate the cells, hardly anyone means a thousand by 1.000.
    return proven or ("." if delimiter == "," and any("." in cell for cell in cells) else None)


def _usual_decimal(delimiter: str, columns: Iterable[Sequence[str]]) -> str | None:
    """The point, unless the file gives reason to doubt it."""
    if delimiter in ",;":
        return "." if delimiter == "," else None
    for cells in columns:
        # 1.234 is a plain decimal; beside 567 it may be thousands. 1,234 is never plain.
        doubtful = [cell for cell in cells if (n := parse_number(cell)) and n.is_ambiguous]
        if doubtful and ("," in doubtful[0] or any(cell.isdecimal() for cell in cells)):
            return None
    return "."


def _is_plain(cells: Sequence[str], decimal: str) -> bool:
    """Whether pandas' own fast parser is likely to read the column, and rightly."""
    return all(_PLAIN[decimal].fullmatch(c) and not is_code(c) for c in cells) and bool(cells)


def _as_written(
    data: bytes, delimiter: str, names: Sequence[str], header_row: int, wanted: Collection[str]
) -> dict[str, pd.Series]:
    """The `wanted` columns as text, split apart from the inputs so that these read the same."""
    places = {name: names.index(name) for name in wanted}
    # Spaces that begin a cell are kept, unless the file also has them before an opening quote.
    spaced_quote = re.compile(b'[\n%s] +"' % re.escape(delimiter.encode()))
    split = records(data, delimiter, skip_spaces=b' "' in data and bool(spaced_quote.search(data)))
    cells = [
        [record[place] if place < len(record) else "" for place in places.values()]
        for record in islice(split, header_row, None)
    ]
    frame = pd.DataFrame(cells, header_row + 1 + pd.RangeIndex(len(cells)), list(places))
    return {name: frame[name] for name in places}


def _whole_rows(
    frame: pd.DataFrame, counts: NDArray[np.intp], header: Row, request: Request, hints: Hints
) -> pd.DataFrame:
    """The rows that hold data, cut to the header's width. A row of another width is refused."""
    named = max((i + 1 for i, cell in enumerate(header) if cell.strip()), default=len(header))
    wanted = ~frame.index.isin(list(hints.skip_rows))
    blank = layout.empty_rows(frame)
    overflows = ~layout.empty_rows(frame.iloc[:, len(header) :])
    if (ragged := wanted & ~blank & ((counts < named) | overflows)).any():
        position = int(ragged.argmax())
        row = frame.index[position]
        raise TableError(
            f"row {row} has {counted(counts[position], 'cell')}, but the table has "
            f"{counted(len(header), 'column')}. Correct it or pass --skip-row {row}; if the file "
            "is misread, pass --delimiter or --header-row"
        )
    if request.exact:
        blank &= counts < named
    return layout.without_blank_rows(frame.iloc[:, : len(header)], blank & wanted)


def _find_delimiter(data: bytes, known: Collection[str]) -> str:
    """The delimiter that splits the most rows into the same number of cells."""
    head = data[:_SAMPLE_BYTES]
    if len(data) > len(head) and b"\n" in head:
        head = head[: head.rindex(b"\n")]
    head = b"\n".join(head.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
    head = head.decode(errors="ignore").encode()
    unused = next((mark for mark in _PUNCTUATION if mark.encode() not in head), ";")
    if known and layout.holds_all([head.partition(b"\n")[0].decode()], known):
        return unused  # the whole first line is one column's name
    scores = {mark: _score(head, mark) for mark in _PUNCTUATION}
    best = max(scores, key=scores.__getitem__)
    spaced = _score(_squeeze_spaces(head), " ")
    if spaced > scores[best] and (spaced[0] > 0.9 or not scores[best][0]) and spaced[1] > 0:
        return " "
    if not scores[best][0]:  # a single column
        return unused
    if rivals := [mark for mark in scores if mark != best and scores[mark] == scores[best]]:
        fault = f"both {best!r} and {rivals[0]!r} split every row evenly"
        raise TableError(f"{fault}: name the separator with --delimiter")
    return best


def _score(head: bytes, delimiter: str) -> tuple[float, float, int]:
    """How well `delimiter` splits: the share of even rows, of cells that are values, the width."""
    try:
        rows = [r for r in islice(records(head, delimiter), SAMPLE_ROWS) if "".join(r).strip()]
    except TableError:
        rows = []
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0, 0
    width = max(widths, key=lambda cells: (widths[cells], cells))
    even = [row for row in rows if len(row) == width]
    # A mark that is only inside values (1,5 or New York) does not split their header. A header
    # is all words, and may lack the separator that ends each row.
    tops = (row[:50] for row in rows[:50] if len(row) > 1 and abs(len(row) - width) <= 1)
    named = any(not parse_number(cell.strip()) for row in tops for cell in row if cell.strip())
    cells = [cell.strip() for row in even[-5:] for cell in row[:50]]
    values = sum(bool(parse_number(cell) or parse_date(cell)) for cell in cells) / len(cells)
    only_in_a_name = len(even) == 1 and len(rows) > 1 and len(rows[-1]) == 1
    if only_in_a_name or (not named and len(rows[0]) == 1):
        return 0, 0, 0
    return len(even) / len(rows) * (1 if named else 0.5), values, width


def _squeeze_spaces(data: bytes) -> bytes:
    """Space-separated text with exactly one space between cells, and none around a row."""
    if b'"' in data:
        data = _QUOTED_OR_GAP.sub(lambda found: found[1] or b" ", data)
    else:
        data = data.replace(b"\t", b" ")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _line_blocks(data: bytes, start: int, size: int) -> Iterator[memoryview]:
    """`data` from `start` on, in views of about `size` bytes that end with a line."""
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield memoryview(data)[start:end]
        start = end


def parse_rows(
    blocks: Sequence[memoryview], delimiter: str, width: int, decimal: str | None, numeric: set[int]
) -> pd.DataFrame:
    """A row for each record. The `numeric` columns are numbers if they prove to be, else text."""
    labels = [f"c{position}" for position in range(width)]

    def read(numbers: set[int], block: memoryview) -> pd.DataFrame:
        # A header of the full width stops pandas from taking the width from the first row.
        # A dummy first row sets each column's type, at twice the speed of asking by `dtype`.
        dummy = ["0e0" if position in numbers else "text" for position in range(width)]
        head = f"{delimiter.join(labels)}\n{delimiter.join(dummy)}\n".encode()
        # Each gap costs time in each column. One that is left out here is found later, as text.
        gaps = list(MISSING_NUMBER if _holds(block, "#") else MISSING_NUMBER - parsing.ERRORS)
        frame: pd.DataFrame = pd.read_csv(
            io.BytesIO(head + block),
            sep=delimiter,
            decimal=decimal if decimal and decimal != delimiter else _NO_MARK,
            na_values={labels[position]: gaps for position in numbers},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != " " and _holds(block, " "),  # it takes a quarter longer
            low_memory=False,  # or else the dummy row would govern only the first rows
            engine="c",
            **_ALL_DIGITS,
        )
        return frame.iloc[1:]

    with thread_pool() as pool:
        try:
            parts = list(pool.map(partial(read, numeric), blocks))
        except pd.errors.ParserError as error:
            raise TableError("a quote is opened and never closed") from error
        dtypes = [part.dtypes.tolist() for part in parts]
        proven = {i for i in numeric if all(dtype[i] == np.float64 for dtype in dtypes)}
        if len(proven) < len(numeric):
            parts.clear()
            parts += pool.map(partial(read, proven), blocks)
    return pd.concat(parts, ignore_index=True)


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
        cell = f"a cell of over {csv.field_size_limit():,} characters"
        raise TableError(f"line {last_line + 1} has {cell}, or a quote never closed") from None


def count_cells(data: bytes, delimiter: str) -> tuple[NDArray[np.intp], int]:
    """The number of cells in each row, and of lines in all. `data` ends in a line feed."""
    blocks, lines, rows_are_lines = [], 0, True
    with thread_pool() as pool:
        count = partial(_count_by_line, delimiter=ord(delimiter))
        for counts, paired in pool.map(count, _line_blocks(data, 0, _COUNTING_BYTES)):
            blocks.append(counts)
            lines, rows_are_lines = lines + len(counts), rows_are_lines and paired
            types.check_size(lines - SAMPLE_ROWS)  # stop early; the exact check comes later
    counts = np.concatenate(blocks)
    # Pairing quotes is quick, but wrong for 5" disks: trust it only if all looks regular.
    if not rows_are_lines or ((counts != counts[-1]).any() and b'"' in data):
        counts = np.fromiter((len(record) or 1 for record in records(data, delimiter)), np.intp)
    return counts, lines


def _count_by_line(lines: memoryview, delimiter: int) -> tuple[NDArray[np.intp], bool]:
    """The cells in each line, and whether every line's quotes pair up."""
    block = np.frombuffer(lines, np.uint8)
    edges = np.flatnonzero((block == ord("\n")) | (block == ord('"')))
    between = np.diff(np.searchsorted(np.flatnonzero(block == delimiter), edges), prepend=0)
    is_quote = block[edges] == ord('"')
    was_quoted = np.logical_xor.accumulate(is_quote) ^ is_quote
    totals = np.cumsum(between * ~was_quoted)[~is_quote]
    return np.diff(totals, prepend=0) + 1, not was_quoted[~is_quote].any()
