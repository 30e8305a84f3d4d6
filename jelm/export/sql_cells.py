"""SQL that reads a table's cells as the model does, whatever their types in the database."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from jelm.export import parts
from jelm.spelling import INVISIBLE
from jelm.tabular.cells import Schema
from jelm.tabular.encoder import Encoder

_MOST_TERMS = 64  # in one sum or call; SQLite allows a depth of 1,000, and 127 arguments
_GAPS = "", "?", "-", ".", "NA", "N/A", "<NA>", "NAN", "-NAN", "NAT", "NONE", "NULL"
_NUMERAL = "^[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:E[-+]?[0-9]+)?$"
_JULIAN = "ROUND((JULIANDAY({0}) - 2440587.5) * 86400, 3)"
_DATE = "DATE '1970-01-01' + CAST(FLOOR({0} / 86400) AS INTEGER)"


class Dialect(NamedTuple):
    """All that differs between the databases. `{0}` stands for an argument."""

    most_columns: int
    exact: str  # the collation that tells all texts apart
    number: str  # from text, or NULL. {1} is the cell before it became text.
    seconds: str  # since 1970, from text that has no offset
    zoned_seconds: str
    composed: str = "{0}"  # with each accent in its standard form, if the database can do that
    date_text: str = "CAST({0} AS TEXT)"  # in ISO 8601
    month: str = f"EXTRACT(MONTH FROM {_DATE})"  # from seconds
    day: str = f"EXTRACT(DAY FROM {_DATE})"
    find: str = "STRPOS"
    trim: str = "TRIM"
    character: str = "CHR"
    greatest: str = "GREATEST"
    least: str = "LEAST"


DIALECTS = {
    "sqlite": Dialect(
        most_columns=2000,
        exact="BINARY",
        # It casts any text to a number, but compares only a numeral as one. Its texts lose digits.
        number="CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({1} AS REAL) END",
        seconds=_JULIAN,
        zoned_seconds=_JULIAN,
        month="STRFTIME('%m', FLOOR({0}), 'unixepoch')",
        day="STRFTIME('%d', FLOOR({0}), 'unixepoch')",
        find="INSTR",
        character="CHAR",
        greatest="MAX",
        least="MIN",
    ),
    "duckdb": Dialect(
        most_columns=2000,  # it has no limit, but takes gigabytes
        exact='"binary"',
        number="TRY_CAST({0} AS DOUBLE)",
        seconds="EPOCH(TRY_CAST({0} AS TIMESTAMP))",
        zoned_seconds="EPOCH(TRY_CAST({0} AS TIMESTAMPTZ))",
        composed="NFC_NORMALIZE({0})",
    ),
    "postgres": Dialect(
        most_columns=1664,
        exact='"C"',
        number=f"CAST(SUBSTRING({{0}} FROM '{_NUMERAL}') AS FLOAT8)",
        seconds="CAST(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) AS FLOAT8)",
        zoned_seconds="CAST(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMPTZ)) AS FLOAT8)",
        composed="NORMALIZE({0}, NFC)",
        date_text="(TO_JSONB({0}) #>> '{{}}')",  # a cast would follow the session's DateStyle
        trim="BTRIM",
    ),
}


class Query:
    """A chain of steps, each of which selects from the one before, and the tables that they use."""

    def __init__(self, dialect: str) -> None:
        if dialect not in DIALECTS:
            choices = ", ".join(DIALECTS)
            raise ValueError(f"there is no SQL dialect {dialect!r}: choose from {choices}")
        self.name, self.dialect = dialect, DIALECTS[dialect]
        self.steps: list[str] = []
        self.last, self.columns = "", list[str]()  # the last step's name, and its columns
        self.carried: list[str] = []  # the columns that every step hands on

    def step(self, name: str, values: dict[str, str], rest: str = "", whole: bool = False) -> None:
        """Select `values` by name, beside the carried columns or else the `whole` last step."""
        old = self.columns if whole else self.carried
        columns = [f"t.{each}" for each in old] + [f"{v} AS {new}" for new, v in values.items()]
        self.last, self.columns = self._add(name, self.select(columns, rest)), [*old, *values]

    def select(self, columns: Sequence[str], rest: str = "") -> str:
        if len(columns) > self.dialect.most_columns:
            raise ValueError(
                f"the query would need {len(columns):,} columns in one step, and the limit is "
                f"{self.dialect.most_columns:,}: fit on fewer columns, or export to ONNX"
            )
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {self.last} AS t {rest}".rstrip()

    def table(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
        """Constants. A column named label holds text, and the others doubles."""
        values = ",\n  ".join(f"({', '.join(map(literal, row))})" for row in rows)
        given = [f"column{place}" for place in range(1, len(columns) + 1)]
        pairs = zip(given, columns, strict=True)
        named = [f"{old if new == 'label' else double(old)} AS {new}" for old, new in pairs]
        alias = "" if self.name == "sqlite" else f" AS v({', '.join(given)})"
        return self._add(name, f"SELECT {', '.join(named)} FROM (VALUES\n  {values}\n){alias}")

    def _add(self, name: str, select: str) -> str:
        # Or else a step's expressions would be copied into every place that uses them.
        self.steps.append(f"jelm_{name} AS MATERIALIZED (\n{select}\n)")
        return f"jelm_{name}"


def read_cells(query: Query, encoder: Encoder, columns: list[int], keep: Sequence[str]) -> None:
    """Add the steps that give each column, under its own name, as text or as a double.

    A date becomes seconds since 1970, in local time. `jelm_unreadable` counts the faulty cells.
    """
    schema, dialect, zones = encoder.schema, query.dialect, dict(encoder.schema.zones)
    texts, cells, final, unread = {}, {}, {}, []
    for column in columns:
        name, kind, text = identifier(schema.names[column]), schema.kinds[column], f"jelm_{column}"
        # Without "t.", SQLite would take the name of a column that is not there for a text.
        cast = (dialect.date_text if kind == "date" else "CAST({0} AS TEXT)").format(f"t.{name}")
        if kind == "text":
            texts[text] = _tidied(cast, schema, dialect)
            value, gaps = text, schema.gaps
            if parts.are_numerals(parts.label_places(encoder.texts[schema.slot(column)])[0]):
                bare = f"RTRIM(RTRIM({text}, '0'), '.')"
                value = f"CASE WHEN {text} LIKE '%.%' THEN {bare} ELSE {text} END"
        else:
            texts[text] = f"UPPER(TRIM({cast}))"
            texts |= {name: f"t.{name}"} if "{1}" in dialect.number and kind != "date" else {}
            value = _seconds(text, dialect) if kind == "date" else _number(text, name, dialect)
            gaps = (*_GAPS, *(gap.upper() for gap in schema.gaps))
        # DuckDB would make a join of IN (...), and hundreds of those take gigabytes.
        listed = literal("|".join(["", *dict.fromkeys(gaps), ""]))
        present = f"{dialect.find}({listed}, '|' || {text} || '|') = 0"
        cells[name] = f"CASE WHEN {present} THEN {value} END" if gaps else value
        unread += [f"CASE WHEN {value} IS NULL AND {present} THEN 1 ELSE 0 END"] * (kind != "text")
        value = name
        for code in schema.codes * (kind == "number"):
            value = f"NULLIF({value}, {literal(code)})"
        if zone := zones.get(column):
            starts = zip([-1e18, *zone.changes], zone.offsets, strict=True)
            table = query.table(f"zone{column}", ["jelm_from", "jelm_offset"], starts)
            latest = f"WHERE jelm_from <= {name} ORDER BY jelm_from DESC LIMIT 1"
            value += f" + (SELECT jelm_offset FROM {table} {latest})"
        final[name] = value
    kept = {f"jelm_kept{place}": f"t.{identifier(name)}" for place, name in enumerate(keep)}
    query.step("texts", {"jelm_row": "ROW_NUMBER() OVER ()", **kept, **texts})
    query.carried += ["jelm_row", *kept]
    query.step("cells", {"jelm_unreadable": total(unread), **cells})
    query.carried.append("jelm_unreadable")
    if schema.codes or zones:
        query.step("values", final)


def _tidied(text: str, schema: Schema, dialect: Dialect) -> str:
    """Under the exact collation, and as `tidy` if the model was fitted on a file."""
    text = f"({text} COLLATE {dialect.exact})"
    if not schema.gaps:
        return text
    for odd, plain in {"\xa0": "' '", **dict.fromkeys(INVISIBLE, "''")}.items():
        text = f"REPLACE({text}, {dialect.character}({ord(odd)}), {plain})"
    spaces = " || ".join(f"{dialect.character}({ord(space)})" for space in parts.SPACES)
    return f"{dialect.trim}({dialect.composed.format(text)}, {spaces})"


def _number(text: str, cell: str, dialect: Dialect) -> str:
    number = dialect.number.format(text, cell)
    truths = f"WHEN {text} = 'TRUE' THEN 1 WHEN {text} = 'FALSE' THEN 0"
    return f"CASE {truths} WHEN ABS({number}) <= 1.79e308 THEN {number} END"


def _seconds(text: str, dialect: Dialect) -> str:
    full = f"({text} || SUBSTR('01000000', LENGTH({text}) - 5))"
    digits = " || ".join(
        f"'{mark}' || SUBSTR({full}, {start}, {2 if mark else 4})"
        for mark, start in zip(["", *"-- ::"], [1, 5, 7, 9, 11, 13], strict=True)
    )
    # One cast drops an offset, and without one the other takes the session's time zone.
    has_offset = " OR ".join(f"{text} LIKE '____-__-__%{mark}%'" for mark in "+-Z")
    forms = {
        f"{text} LIKE '____-__'": dialect.seconds.format(f"{text} || '-01'"),
        has_offset: dialect.zoned_seconds.format(text),
        f"{text} LIKE '____-__-__%'": dialect.seconds.format(text),
        f"RTRIM({text}, '0123456789') = '' AND LENGTH({text}) IN (6, 8, 10, 12, 14) "
        f"AND SUBSTR({text}, 1, 2) IN ('19', '20', '21')": dialect.seconds.format(digits),
    }
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in forms.items())} END"


def literal(value: Any) -> str:
    if isinstance(value, str):
        return exp.Literal.string(_checked(value)).sql("duckdb")
    if isinstance(value, bool | numbers.Integral):
        return str(value).upper()
    text = "NULL" if np.isnan(value) else repr(float(value))
    # DuckDB reads a number without an exponent as a decimal, which it can convert only if short.
    return text if len(text) < 10 or "e" in text else f"{text}e0"


def identifier(name: str) -> str:
    return exp.to_identifier(_checked(name), quoted=True).sql("duckdb")


def double(value: str) -> str:
    return f"CAST({value} AS FLOAT8)"


def total(terms: Sequence[str], between: str = " + ") -> str:
    groups = [between.join(some) for some in in_groups(terms)]
    return between.join(f"({each})" if len(groups) > 1 else each for each in groups) or "0"


def in_groups(items: Sequence[Any], size: int = _MOST_TERMS) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _checked(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the character NUL, which is in {text!r:.60}")
    return text
