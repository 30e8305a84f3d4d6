"""The largest table that is read. Each reader checks before it builds any column."""

from jelm.tables.types import TableError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000  # 2 GB as float64
MAX_SHEET_CELLS = 50_000_000  # a spreadsheet's cells each pass through a Python object
MAX_BYTES = 4 * 2**30


def check_shape(rows: int, columns: int) -> None:
    _check(rows, MAX_ROWS, "rows")
    _check(columns, MAX_COLUMNS, "columns")
    _check(rows * columns, MAX_CELLS, "cells")


def check_sheet(rows: int, columns: int) -> None:
    check_shape(rows, columns)
    _check(rows * columns, MAX_SHEET_CELLS, "spreadsheet cells")


def check_bytes(size: int) -> None:
    _check(size, MAX_BYTES, "bytes")


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TableError(f"the table has {count:,} {what}, and the limit is {limit:,}")
