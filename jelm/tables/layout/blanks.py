"""The blank rows and columns that spreadsheets leave in and around a table."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.tables.layout.names import unnamed
from jelm.tables.types import counted, log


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
