"""What spreadsheets leave around a table: blank rows, spare columns and a row of totals."""

import math
import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.tables.layout.names import unnamed
from jelm.tables.types import counted, log
from jelm.tables.values.numbers import parse_number, spell

_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


def empty_rows(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows hold nothing. Each column looks only at the rows still in doubt."""
    doubtful = np.arange(len(frame))
    for _, column in sorted(frame.items(), key=lambda item: item[1].dtype.kind == "O"):
        cells = column.iloc[doubtful].to_numpy()
        empty = pd.isna(cells)
        if cells.dtype == object:
            empty |= np.fromiter((isinstance(c, str) and not c.strip() for c in cells), bool)
        if not len(doubtful := doubtful[empty]):
            break
    rows = np.zeros(len(frame), bool)
    rows[doubtful] = True
    return rows


def without_blank_rows(frame: pd.DataFrame, blank: NDArray[np.bool_]) -> pd.DataFrame:
    if not blank.any():
        return frame
    first = frame.index[int(blank.argmax())]
    log.warning(f"left out {counted(int(blank.sum()), 'blank row')}, from row {first}")
    return frame[~blank]


def is_padding(frame: pd.DataFrame, position: int) -> bool:
    """Whether a column has neither a name nor a value, as after a separator that ends each row."""
    return frame.columns[position] == unnamed(position) and bool(
        empty_rows(frame.iloc[:, [position]]).all()
    )


def without_totals(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` less its last row, if that is labelled as a total and adds a column up."""
    last = frame.iloc[-1] if len(frame) > 2 else ()
    if not any(isinstance(cell, str) and _TOTAL.fullmatch(cell.strip()) for cell in last):
        return frame
    row = frame.index[-1]
    if any(_ends_in_its_sum(column, mark) for _, column in frame.items() for mark in ".,"):
        log.warning(f"left out row {row}, which holds the totals of the rows above it")
        return frame.iloc[:-1]
    log.warning(f"row {row} is labelled as a total, but is read as data (see --skip-row)")
    return frame


def _ends_in_its_sum(column: pd.Series, decimal: str) -> bool:
    if column.dtype.kind in "if":
        values = column.to_numpy(float, na_value=np.nan)
    elif parse_number(spell(column.iloc[-1]).strip()):
        numbers = (parse_number(spell(cell).strip()) for cell in column)
        values = np.array([number.value(decimal) if number else np.nan for number in numbers])
    else:
        return False
    parts, total = values[:-1], values[-1]
    several = np.count_nonzero(np.nan_to_num(parts)) > 1
    return bool(several and math.isclose(np.nansum(parts), total, rel_tol=1e-3))
