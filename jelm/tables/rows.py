"""The one call to pandas' CSV parser, with nothing left for it to guess."""

import io
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from jelm.tables.numbers import MISSING_NUMBER
from jelm.tables.types import TableError

_NO_MARK = "\x01"  # as a decimal mark, it lets pandas read whole numbers alone


class _Headed(io.RawIOBase):
    """A line of our own and then a large body, as one stream, without copying the body."""

    def __init__(self, header: bytes, body: memoryview) -> None:
        self._parts = [memoryview(header), body]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        position = 0 if self._parts[0] else 1
        block = self._parts[position][: len(buffer)]
        self._parts[position] = self._parts[position][len(block) :]
        buffer[: len(block)] = block
        return len(block)


def parse_rows(
    body: memoryview,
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

    def read(plan: Mapping[str, str | None]) -> pd.DataFrame:
        """The columns in `plan`, with the dtype given; None lets pandas look for numbers."""
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BufferedReader(_Headed(header, body)),
                sep=delimiter,
                decimal=decimal if decimal and decimal != delimiter else _NO_MARK,
                usecols=list(plan) if len(plan) < width else None,
                dtype={label: dtype for label, dtype in plan.items() if dtype},
                na_values={k: list(MISSING_NUMBER) for k, dtype in plan.items() if not dtype},
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=delimiter != " ",
                engine="c",
            )

    plan: dict[str, str | None] = dict.fromkeys(labels, "object")
    plan |= {labels[position]: "category" for position in repeating}
    plan |= {labels[position]: None for position in numeric}
    try:
        frame = read(plan)
        if again := [label for label in labels if not _is_faithful(frame[label], plan[label])]:
            frame[again] = read(dict.fromkeys(again, "object"))
    except pd.errors.ParserError as error:
        raise TableError("a quote is opened and never closed") from error
    return frame


def _is_faithful(column: pd.Series, asked: str | None) -> bool:
    if asked == "category":  # from 3.1, pandas turns categories like 007 into numbers
        return column.cat.categories.inferred_type in ("string", "empty")
    return asked is not None or column.dtype.kind in "if"
