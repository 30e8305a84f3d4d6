"""Whatever a caller passes as X, as either a numeric matrix or a DataFrame."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from jelm.estimators.arrays import Ints, Values

Rows: TypeAlias = Values | pd.DataFrame

# Each limit is checked before anything is allocated.
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CLASSES = 1_000  # and the most targets


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"there are {count:,} {what}, and the limit is {limit:,}")


def as_rows(x: Any) -> Rows:
    """Check that `x` is a table with something in it. A numeric array is not copied."""
    rows = x if isinstance(x, pd.DataFrame) else _as_matrix(x)
    if rows.shape[1] == 0:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
        )
    if rows.shape[0] == 0:
        raise ValueError("X has no rows (0 samples)")
    return rows


def take(rows: Rows, which: slice | Ints) -> Rows:
    return rows.iloc[which] if isinstance(rows, pd.DataFrame) else rows[which]


def column_labels(rows: Rows) -> tuple[str, ...] | None:
    """A DataFrame's column labels as text."""
    return tuple(map(str, rows.columns.tolist())) if isinstance(rows, pd.DataFrame) else None


def _as_matrix(x: Any) -> Rows:
    if type(x) is not np.ndarray:
        if sparse.issparse(x):
            raise TypeError("X is a sparse matrix, which is not supported: pass X.toarray()")
        if hasattr(x, "get_columns"):  # Polars, whose own `to_pandas` needs pyarrow
            return pd.DataFrame({column.name: _from_polars(column) for column in x.get_columns()})
        if hasattr(x, "to_pandas") and hasattr(x, "columns"):  # an Arrow table
            frame: pd.DataFrame = x.to_pandas()
            return frame
        x = _as_array(x)
    if x.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, columns), not {x.shape}. Reshape your data: "
            "X.reshape(1, -1) is one row, and X.reshape(-1, 1) is one column."
        )
    matrix: Values = x.astype(object) if x.dtype.kind == "T" else x
    return matrix


def _from_polars(column: Any) -> Any:
    values = column.to_numpy()
    return pd.Categorical(values) if str(column.dtype).startswith(("Cat", "Enum")) else values


def _as_array(x: Any) -> Values:
    if isinstance(x, np.ma.MaskedArray):  # NumPy would expose the values under the mask
        return np.ma.filled(x.astype(float if x.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError("the rows of X must all have the same length") from error
    # One word in a list of rows would turn all of its numbers into text.
    return np.asarray(x, object) if array.dtype.kind in "US" else array
