"""The columns that moved each prediction most, as text for `jelm predict --reasons`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm.tables import spell


def signed(effect: float) -> str:
    """Three digits, or all those before the point."""
    return f"{effect:+,.0f}" if 999.5 <= abs(effect) < 1e15 else f"{effect:+.3g}"


def reasons(
    model: Any, inputs: pd.DataFrame, count: int, output: Any, towards: str
) -> NDArray[Any]:
    """Shaped (rows, count), such as `carat = 1.2 (+4,210)`, and blank past the last with a part."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # predicting said them
        parts = model.contributions(inputs, output).to_numpy()[:, :-1]
    largest = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :count]
    texts = np.full((len(inputs), count), None, object)
    for place, column in enumerate(model.columns_):
        rows, ranks = np.nonzero((largest == place) & (parts[:, [place]] != 0))
        cells = zip(inputs.iloc[rows, place].tolist(), parts[rows, place].tolist(), strict=True)
        texts[rows, ranks] = [
            f"{column.name} {_value(cell)} ({signed(part)}{towards})" for cell, part in cells
        ]
    return texts


def _value(cell: Any) -> str:
    if pd.isna(cell):
        return "is missing"
    if isinstance(cell, pd.Timestamp):
        return f"= {str(cell).removesuffix(' 00:00:00')}"
    return f"= {str(cell).lower() if isinstance(cell, bool) else spell(cell)}"
