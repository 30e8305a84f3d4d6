"""Weka's ARFF: dense rows with commas or spaces between values, and sparse rows."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from jelm.spelling import LONG, folded, listed, quoted, tidy
from jelm.tables import types
from jelm.tables.delimited import parse_rows
from jelm.tables.layout import column_names, kept_columns
from jelm.tables.types import Hints, Kind, RawTable, Request, TableError

_START = re.compile(rb"(?:\s|%[^\n]*+)*+@(?:relation|attribute)\s", re.IGNORECASE)
_DECLARATIONS = re.compile(rb"(?i)\n[ \t]*@attribute\s.*\n(?:\s|%.*+)*+@(?:attribute|data)\b")
_HEAD_BYTES = 2**18
_NO_USE = "sheet", "delimiter", "header_row", "decimal", "day_first", "year_first"
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")
_NEEDS_TOKENS = re.compile(r"""['"%{]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_KINDS = dict.fromkeys(("numeric", "real", "integer"), Kind.NUMBER)
_KINDS |= {"string": Kind.TEXT, "date": Kind.DATE}
_JAVA_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S"},
    **{"SSS": "%f", "a": "%p", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z", "z": "%Z"},
}


class Attribute(NamedTuple):
    name: str
    kind: Kind
    labels: tuple[str, ...] = ()  # of a nominal attribute
    date_format: str | None = None  # in Java's notation
    zero: str = ""  # the value that a sparse row leaves out


def is_arff(data: bytes) -> bool:
    """Whether `data` has declarations: at its start, or after a stray line among its comments."""
    return bool(_START.match(data) or _DECLARATIONS.search(data, 0, _HEAD_BYTES))


def read_arff(data: bytes, request: Request, hints: Hints) -> RawTable:
    """The cells of `data`, which is UTF-8 with line feeds. Rows are numbered by their line."""
    hints.refuse("an ARFF file", *_NO_USE)
    types.check_size(data.count(b"\n") - types.MAX_COLUMNS)  # allow for the declarations
    numbered = enumerate(map(str.strip, data.decode().split("\n")), 1)
    lines = {number: line for number, line in numbered if line and not line.startswith("%")}
    start = next((n for n, line in lines.items() if line.lower().startswith("@data")), None)
    if start is None:
        raise TableError("this ARFF file has no @data line")
    attributes = [
        _attribute(line, number)
        for number, line in lines.items()
        if number < start
        and not line.lower().startswith("@relation")
        and (number not in hints.skip_rows or line.lower().startswith("@attribute"))
    ]
    if len(_tokens(lines[start])) > 1:
        raise TableError(f"line {start} has more after @data: {quoted(lines[start])}")
    if not attributes:
        raise TableError("this ARFF file declares no attributes")
    rows = [number for number in lines if number > start]
    types.check_size(len(rows), len(attributes))

    as_csv = ("" if n in hints.skip_rows else _as_csv(lines[n], n, attributes) for n in rows)
    text = "".join(line + "\n" for line in as_csv)
    numeric = {i for i, attribute in enumerate(attributes) if attribute.kind is Kind.NUMBER}
    parse = partial(parse_rows, [memoryview(text.encode())], ",", len(attributes), ".")
    frame = parse(numeric).set_axis(rows)
    names = column_names(attribute.name for attribute in attributes)
    as_text = {folded(name) for name, kind in request.kinds.items() if kind is Kind.TEXT}
    labels = frame.iloc[:, [folded(name) in as_text for name in names]].select_dtypes(float)
    if (labels.abs() >= LONG).any(axis=None):
        frame = parse({i for i in numeric if folded(names[i]) not in as_text}).set_axis(rows)
    columns = map(_typed, (cells for _, cells in frame.items()), attributes)
    typed = pd.DataFrame(dict(zip(names, columns, strict=True)))
    kinds = {name: attribute.kind for name, attribute in zip(names, attributes, strict=True)}
    texts = parse(set()).set_axis(rows) if request.keep else frame
    kept = {name: texts.iloc[:, names.index(name)] for name in kept_columns(request, names)}
    return RawTable(typed, kept, declared=kinds, decimal_marks=dict.fromkeys(names, "."))


def _attribute(line: str, number: int) -> Attribute:
    declared = _ATTRIBUTE.fullmatch(line)
    tokens = _tokens(declared[2]) if declared else []
    if declared is None or not tokens:
        advice = f"If it is a comment, begin it with % or pass --skip-row {number}"
        raise TableError(f"line {number} is not an ARFF declaration: {quoted(line)}. {advice}")
    name = _unquote(declared[1])
    if tokens[0] == "{" and tokens[-1] == "}":
        labels = tuple(dict.fromkeys(tidy(label) for label in _values(tokens[1:-1])))
        return Attribute(name, Kind.TEXT, labels, zero=labels[0] if labels else "")
    kind = _KINDS.get(tokens[0].lower().partition("[")[0])
    if kind is None:
        fault = f"line {number} gives {quoted(name)} the type {quoted(declared[2])}"
        raise TableError(f"{fault}; only numeric, nominal, string and date attributes are read")
    if kind is Kind.DATE and len(tokens) > 1:
        return Attribute(name, kind, date_format=_unquote(" ".join(tokens[1:])))
    return Attribute(name, kind, zero="0" if kind is Kind.NUMBER else "")


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if not token.startswith("%")]


def _values(tokens: Sequence[str]) -> list[str]:
    """The values among `tokens`. Where there are commas, only they separate."""
    if "," not in tokens:
        return [_unquote(token) for token in tokens]
    groups: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            groups.append([])
        else:
            groups[-1].append(_unquote(token))
    return [" ".join(group) for group in groups]


def _unquote(token: str) -> str:
    if token == "?":  # missing, whereas '?' in quotes may be a label
        return ""
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _as_csv(line: str, number: int, attributes: Sequence[Attribute]) -> str:
    if not _NEEDS_TOKENS.search(line):
        values = line.split(",") if "," in line else line.split()
        if "?" in line:
            values = [_unquote(value.strip()) for value in values]
    else:
        tokens = _tokens(line)
        if "{" in tokens[1:]:
            raise TableError(f"line {number} gives its row a weight, which is not supported")
        values = _sparse(tokens, number, attributes) if tokens[0] == "{" else _values(tokens)
        values = ['"' + value.replace('"', '""') + '"' if value else "" for value in values]
    if len(values) == len(attributes) + 1 and not values[-1] and _tokens(line)[-1] == ",":
        values.pop()
    if len(values) != len(attributes):
        fault = f"line {number} has {len(values)} values for {len(attributes)} attributes"
        raise TableError(f"{fault}. Correct it, or pass --skip-row {number}")
    return ",".join(values)


def _sparse(tokens: Sequence[str], number: int, attributes: Sequence[Attribute]) -> list[str]:
    values = [attribute.zero for attribute in attributes]
    entries = [token for token in tokens[1:-1] if token != ","]
    indices = [int(i) if i.isdecimal() and len(i) < 10 else len(values) for i in entries[::2]]
    if tokens[-1] != "}" or len(entries) % 2 or max(indices, default=0) >= len(values):
        form = f"pairs of an index below {len(values)} and a value, in braces"
        raise TableError(f"line {number} is not a sparse row: {form}")
    for index, value in zip(indices, entries[1::2], strict=True):
        values[index] = _unquote(value)
    return values


def _typed(cells: pd.Series, attribute: Attribute) -> pd.Series:
    """A nominal or formatted date column in its dtype. Any other is left as it is."""
    if not attribute.labels and not attribute.date_format:
        return cells
    texts = cells.map(tidy)
    texts = texts.mask(texts.isin([""] if "?" in attribute.labels else ["", "?"]))
    if attribute.date_format:
        pattern = re.sub(r"'[^']*'|([a-zA-Z])\1*", _date_field, attribute.date_format)
        times = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True)
        typed = times.dt.tz_localize(None).dt.as_unit("us")
        expected = f"a date like {quoted(attribute.date_format)}"
    else:
        labels = pd.Index([label for label in attribute.labels if label])
        nominal = pd.Categorical.from_codes(labels.get_indexer(pd.Index(texts)), labels)
        typed = pd.Series(nominal, index=cells.index)
        expected = f"one of {listed(attribute.labels)}"
    if (strays := typed.isna() & texts.notna()).any():
        line, value = texts.index[strays][0], texts[strays].iloc[0]
        fault = f"line {line} gives {quoted(attribute.name)} the value {quoted(value)}"
        raise TableError(f"{fault}, which is not {expected}. Correct it, or pass --skip-row {line}")
    return typed


def _date_field(field: re.Match[str]) -> str:
    if field[0].startswith("'"):
        return field[0].strip("'")
    if field[0] not in _JAVA_DATE_FIELDS:
        raise TableError(f"the date format {quoted(field.string)} is not supported")
    return _JAVA_DATE_FIELDS[field[0]]
