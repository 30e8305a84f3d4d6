"""The one use of pandas' CSV parser: on every core, and with nothing left for it to guess."""

import io
import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from jelm.tables.numbers import MISSING_NUMBER
from jelm.tables.types import TableError

Plan = Mapping[str, str | None]  # each column's dtype; None lets pandas look for numbers

_NO_MARK = "\x01"  # as a decimal mark, it lets pandas read whole numbers alone
_BYTES_PER_COLUMN = 200_000  # in one block: each column of each block has a fixed cost
_MOST_THREADS = 8


def line_blocks(data: bytes, start: int, size: int) -> Iterator[memoryview]:
    """`data` from `start` on, in views of about `size` bytes that end with a line."""
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield memoryview(data)[start:end]
        start = end


def row_blocks(data: bytes, start: int, width: int, rows_are_lines: bool) -> list[memoryview]:
    """Blocks of whole rows for `parse_rows`."""
    size = max(width, 20) * _BYTES_PER_COLUMN if rows_are_lines else len(data)
    return list(line_blocks(data, start, size)) or [memoryview(b"")]


def parse_rows(
    blocks: Sequence[memoryview],
    delimiter: str,
    width: int,
    decimal: str | None,
    numeric: Collection[int],
    repeating: Collection[int] = (),
) -> pd.DataFrame:
    """A row for each record. The `numeric` columns are numbers if they prove to be, else text.

    Text in the `repeating` columns is read as categories, which is quicker if few are distinct.
    """
    # Under a header of the full width, pandas infers nothing from the length of the first row.
    labels = [f"c{position}" for position in range(width)]
    header = f"{delimiter.join(labels)}\n".encode()

    def read(plan: Plan, block: memoryview) -> dict[str, pd.Series]:
        frame = pd.read_csv(
            io.BytesIO(header + block),
            sep=delimiter,
            decimal=decimal if decimal and decimal != delimiter else _NO_MARK,
            usecols=list(plan) if len(plan) < width else None,
            dtype={label: dtype for label, dtype in plan.items() if dtype} or None,
            na_values={label: list(MISSING_NUMBER) for label, dtype in plan.items() if not dtype},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != " ",
            engine="c",
        )
        return {label: frame[label] for label in plan}

    plan: dict[str, str | None] = dict.fromkeys(labels, "object")
    plan |= {labels[position]: "category" for position in repeating}
    plan |= {labels[position]: None for position in numeric}
    with (
        warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool,
    ):
        try:
            parts = list(pool.map(partial(read, plan), blocks))
        except pd.errors.ParserError as error:
            raise TableError("a quote is opened and never closed") from error
        again = {k: "object" for k in labels if not all(_is_faithful(p[k], plan[k]) for p in parts)}
        if again:
            for part, texts in zip(parts, pool.map(partial(read, again), blocks), strict=True):
                part.update(texts)
        columns = pool.map(lambda label: _joined([part.pop(label) for part in parts]), labels)
        return pd.DataFrame(dict(zip(labels, columns, strict=True)), copy=False)


def _is_faithful(column: pd.Series, asked: str | None) -> bool:
    if asked == "category":  # from 3.1, pandas turns categories like 007 into numbers
        return column.cat.categories.inferred_type == "string"
    return asked is not None or column.dtype.kind in "if"


def _joined(parts: list[pd.Series]) -> pd.Series:
    if isinstance(parts[0].dtype, pd.CategoricalDtype):
        return pd.Series(union_categoricals(parts))
    dtype = np.dtype(object if parts[0].dtype == object else np.float64)
    values = np.concatenate([part.to_numpy() for part in parts], dtype=dtype)
    return pd.Series(values, dtype=dtype, copy=False)
