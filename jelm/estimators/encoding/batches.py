"""Join the first batches of a stream, as the caller gave them."""

import numpy as np
import pandas as pd

from jelm.estimators.encoding.examples import Examples
from jelm.estimators.encoding.rows import Rows


def joined(first: Examples, more: Examples) -> Examples:
    """The rows of both, with the columns and the shape of target that `first` has."""
    exponent = max(first.weight_exponent, more.weight_exponent)
    weights = [np.ldexp(each.weight, each.weight_exponent - exponent) for each in (first, more)]
    weight = np.maximum(np.concatenate(weights), np.finfo(float).tiny)
    targets = first.y, more.y.reshape(len(more.y), *first.y.shape[1:])
    y = np.concatenate(targets, dtype=None if first.y.dtype == more.y.dtype else object)
    return Examples(_joined_rows(first.rows, more.rows), y, weight, None, exponent).times(1.0)


def _joined_rows(first: Rows, more: Rows) -> Rows:
    frames = pd.DataFrame(first), pd.DataFrame(more)
    pairs = zip(*(frame.items() for frame in frames), strict=True)
    frame = pd.concat([_joined_column(top, bottom) for (_, top), (_, bottom) in pairs], axis=1)
    frame.columns = frames[0].columns
    return frame if isinstance(first, pd.DataFrame) else frame.to_numpy()


def _joined_column(top: pd.Series, bottom: pd.Series) -> pd.Series:
    if top.dtype == bottom.dtype:
        return pd.concat([top, bottom], ignore_index=True)
    values = pd.concat([top.astype(object), bottom.astype(object)], ignore_index=True)
    return values.astype("category") if top.dtype == "category" else values.infer_objects()
