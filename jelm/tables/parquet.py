"""Parquet, through pyarrow."""

from typing import Any

import pandas as pd

from jelm.tables import limits
from jelm.tables.layout.names import column_names, find_columns
from jelm.tables.types import Cells, Hints, Kind, Request, TableError


def read_parquet(data: bytes, request: Request, hints: Hints) -> Cells:
    hints.refuse("a Parquet file", "sheet", "encoding", "delimiter", "header_row")
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise TableError("reading Parquet needs pyarrow: pip install pyarrow") from None
    try:
        # Spark's INT96 times would wrap around as nanoseconds, after the year 2262.
        with pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us") as file:
            fields = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            stored = dict(zip(column_names(fields), fields, strict=True))
            if request.exact:
                needed = find_columns(request.kinds, list(stored)).values()
                stored = {name: stored[name] for name in needed}
            limits.check_shape(file.metadata.num_rows, len(stored))
            table = file.read(columns=list(stored.values()))
        columns = {name: table[field] for name, field in stored.items()}
        frame = pd.DataFrame({name: _series(column) for name, column in columns.items()})
    except (pa.ArrowException, OSError, KeyError) as error:
        raise TableError(f"this Parquet file is damaged ({error})") from error
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    declared = {name: Kind.TEXT for name, c in columns.items() if pa.types.is_dictionary(c.type)}
    declared |= {name: Kind.NUMBER for name, c in columns.items() if pa.types.is_time(c.type)}
    return Cells(frame, declared=declared)


def _series(column: Any) -> pd.Series:
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if types.is_decimal(column.type):
        column = column.cast("float64")
    if types.is_integer(column.type) and column.null_count:
        # As floats, long ids would lose their last digits.
        return pd.Series(column.to_pandas(types_mapper=pd.ArrowDtype))
    series: pd.Series = column.to_pandas(date_as_object=False)
    if types.is_boolean(column.type):
        return series.astype("boolean")
    if types.is_duration(column.type):
        series = series.dt.total_seconds()
    elif types.is_timestamp(column.type) or types.is_date(column.type):
        series = pd.to_datetime(series, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return series
