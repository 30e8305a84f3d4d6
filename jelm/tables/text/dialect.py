"""How a text file separates its cells."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

from jelm.tables.layout.header import SAMPLE_ROWS
from jelm.tables.layout.names import holds_all
from jelm.tables.text.parser import records
from jelm.tables.types import TableError
from jelm.tables.values.dates import parse_date
from jelm.tables.values.numbers import parse_number

_PUNCTUATION = "\t;,|"
_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 5 * SAMPLE_ROWS  # a row may take several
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
    scores = {mark: _score(head, mark) for mark in _PUNCTUATION}
    best = max(scores, key=scores.__getitem__)
    spaced = _score(squeeze_spaces(head), " ")
    if spaced > scores[best] and (spaced[0] > 0.9 or not scores[best][0]) and spaced[1] > 0:
        return " "
    if not scores[best][0]:  # a single column
        return unused
    rivals = [mark for mark in scores if scores[mark] == scores[best]]
    if len(rivals) > 1:
        raise TableError(
            f"both {rivals[0]!r} and {rivals[1]!r} split every row evenly: "
            "name the separator with --delimiter"
        )
    return best


def _score(head: bytes, delimiter: str) -> tuple[float, float, int]:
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
