"""Parquet, through pyarrow."""

from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from jelm.spelling import LONG, spell
from jelm.tables.layout import column_names, find_columns, kept_columns
from jelm.tables.types import Hints, Kind, RawTable, Request, TableError, check_size


def read_parquet(data: bytes, request: Request, hints: Hints) -> RawTable:
    hints.refuse("a Parquet file", "sheet", "encoding", "delimiter", "header_row")
    try:
        # Spark's INT96 times would wrap around as nanoseconds, after the year 2262.
        with pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us") as file:
            fields = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            stored = dict(zip(column_names(fields), fields, strict=True))
            keep = {name: stored[name] for name in kept_columns(request, list(stored))}
            if request.exact:
                needed = find_columns(request.kinds, list(stored)).values()
                stored = {name: stored[name] for name in needed}
            check_size(file.metadata.num_rows, len(stored | keep))
            table = file.read(columns=list((stored | keep).values()))
        kept = {name: _as_text(table[field]) for name, field in keep.items()}
        columns = {name: table[field] for name, field in stored.items()}
        frame = pd.DataFrame({name: _series(column) for name, column in columns.items()})
    except (pa.ArrowException, OSError, KeyError) as error:
        raise TableError(f"this Parquet file is damaged ({error})") from error
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    declared = {name: Kind.TEXT for name, c in columns.items() if types.is_dictionary(c.type)}
    declared |= {name: Kind.NUMBER for name, c in columns.items() if types.is_time(c.type)}
    return RawTable(frame, kept, declared=declared)


def _series(column: Any) -> pd.Series:
    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if types.is_decimal(column.type):
        floats = column.cast("float64")
        long_ids = column.type.scale == 0 and floats.to_pandas().abs().max() >= LONG
        column = column.cast("string") if long_ids else floats
    if types.is_integer(column.type) and column.null_count:
        # As floats, long ids would lose their last digits.
        return pd.Series(column.to_pandas(types_mapper=pd.ArrowDtype))
    series: pd.Series = column.to_pandas(date_as_object=False)
    if types.is_boolean(column.type):
        return series.astype("boolean")
    if types.is_duration(column.type):
        series = series.dt.total_seconds()
    elif types.is_timestamp(column.type) or types.is_date(column.type):
        series = pd.to_datetime(series).dt.as_unit("us")  # with its time zone, if it has one
    return series


def _as_text(column: Any) -> pd.Series:
    if types.is_float32(column.type):  # or else 0.1 would be 0.10000000149011612
        column = column.cast("string").cast("float64")
    return pd.Series(list(map(_text, column.to_pylist())), pd.RangeIndex(1, len(column) + 1))


def _text(cell: object) -> str:
    if isinstance(cell, bytes):  # some writers store text without marking it so
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, Decimal):
        return format(cell, "f")
    return "" if cell is None else spell(cell)
