"""The one use of pandas' CSV parser: on every core, and with nothing left for it to guess."""

import io
import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from jelm.tables.numbers import MISSING_NUMBER
from jelm.tables.types import TableError

_NO_MARK = "\x01"  # as a decimal mark, it lets pandas read whole numbers alone
_BYTES_PER_COLUMN = 600_000  # in one block: each column of each block has a fixed cost
_MOST_BYTES = 2**27  # in one block, which pandas holds several times over
_MOST_THREADS = 8


def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))


def line_blocks(data: bytes, start: int, size: int) -> Iterator[memoryview]:
    """`data` from `start` on, in views of about `size` bytes that end with a line."""
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield memoryview(data)[start:end]
        start = end


def row_blocks(data: bytes, start: int, width: int, rows_are_lines: bool) -> list[memoryview]:
    """Blocks of whole rows for `parse_rows`."""
    size = min(max(width, 20) * _BYTES_PER_COLUMN, _MOST_BYTES) if rows_are_lines else len(data)
    return list(line_blocks(data, start, size)) or [memoryview(b"")]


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
    # Under a header of the full width, pandas infers nothing from the length of the first row.
    # A made-up row sets each column's type, at twice the speed of asking for text by `dtype`.
    labels = [f"c{position}" for position in range(width)]
    made_up = ["0e0" if position in numeric else "text" for position in range(width)]
    text = f"{delimiter.join(labels)}\n{delimiter.join(made_up)}\n".encode() + block
    frame = pd.read_csv(
        io.BytesIO(text),
        sep=delimiter,
        decimal=decimal if decimal and decimal != delimiter else _NO_MARK,
        na_values={labels[position]: list(MISSING_NUMBER) for position in numeric},
        keep_default_na=False,
        skip_blank_lines=False,
        skipinitialspace=delimiter != " " and b" " in text,  # it costs a quarter more time
        low_memory=False,  # or else the made-up row would govern only the first rows
        engine="c",
    )
    return frame.iloc[1:]
