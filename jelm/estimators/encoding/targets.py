"""A caller's y and sample weights, checked, and the way to and from a network's outputs."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from jelm.estimators.arrays import Floats, Values
from jelm.estimators.encoding.numeric import mean_and_spread, measure_tails
from jelm.estimators.encoding.rows import MAX_CLASSES, check_limit

_WILD_GAP = 20.0  # far looser than for inputs: a large target is often the one that matters
_TAIL_SHARE = 0.02


@dataclass(frozen=True)
class OutputScale:
    """Each array has an entry for each output."""

    centre: Floats
    spread: Floats
    low: Floats  # the bounds of a prediction
    high: Floats
    floor: Floats | float = -np.inf  # of an interval: 0 for a target that was never negative

    @classmethod
    def fit(cls, outputs: Floats, weight: Floats) -> Self:
        share = weight / weight.sum()
        centre, spread = np.array([mean_and_spread(column, share) for column in outputs.T]).T.copy()
        return cls(centre, np.where(spread > 0, spread, 1), *_bounds(outputs))

    @classmethod
    def of_log_odds(cls, outputs: int) -> Self:
        """½ + z / 4 is the logistic function's tangent, so a `Softmax` starts from the identity."""
        return cls(*np.outer([0.5, 0.25, -np.inf, np.inf], np.ones(outputs)))

    def widened(self, outputs: Floats) -> Self:
        """The same scale, with bounds that also suit `outputs`."""
        low, high, floor = _bounds(outputs)
        low, floor = np.minimum(self.low, low), np.minimum(self.floor, floor)
        return replace(self, low=low, high=np.maximum(self.high, high), floor=floor)

    def standardise(self, outputs: Floats) -> Floats:
        return (outputs - self.centre) / self.spread

    def bounded(self, standard: Floats) -> Floats:
        """Standardised outputs, within the bounds that predictions get."""
        return standard.clip(self.standardise(self.low), self.standardise(self.high))

    def restore(self, standard: Floats) -> Floats:
        return np.minimum(np.maximum(standard * self.spread + self.centre, self.low), self.high)


def as_targets(y: Any, rows: int) -> Values:
    """`y` as an array of shape (rows,) or (rows, targets), whatever it holds."""
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    if sparse.issparse(y):
        raise TypeError("y is a sparse matrix, which is not supported: pass y.toarray()")
    values = y.astype(object).filled(np.nan) if np.ma.is_masked(y) else np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        given = np.asarray(y, object)  # NumPy spells a NaN or a number among words as a word
        values = values if (given == values).all() else given
    if values.dtype.kind == "f" and not isinstance(y, np.ndarray) and are_long(values):
        # NumPy rounds long integers if it finds no one integer type for all the values.
        values = np.asarray(y.astype(object) if isinstance(y, pd.DataFrame) else y, object)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported, and y holds complex numbers")
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"y must have shape (rows,) or (rows, targets), not {values.shape}")
    if len(values) != rows:
        raise ValueError(
            f"X has {rows:,} rows but y has {len(values):,}: their lengths are inconsistent"
        )
    check_limit(values.size // max(rows, 1), MAX_CLASSES, "targets")
    return np.asarray(values, object if values.dtype.kind == "T" else None)


def are_long(values: Values) -> bool:
    """Whether some whole numbers of this size have no exact float64."""
    return bool(2**53 <= np.abs(values.astype(float)).max(initial=0) < np.inf)


def as_weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    try:
        weight = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from error
    if weight.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight must have shape ({rows},), one a row, not {weight.shape}")
    if not np.all((weight >= 0) & (weight < np.inf)):
        raise ValueError("sample_weight contains a negative value, NaN or infinity")
    if not weight.any():
        raise ValueError("every sample weight is zero, so there are no rows to fit")
    return np.broadcast_to(weight, rows)


def require_complete(y: Values) -> None:
    missing = pd.isna(y).reshape(len(y), -1).any(axis=1)
    if missing.any():
        raise ValueError(
            f"y contains NaN or missing values, in {missing.sum():,} of {len(y):,} rows: "
            "leave out the rows without a target"
        )
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise ValueError("y contains infinity")


def as_quantities(y: Values) -> Floats:
    """A regression target as a (rows, targets) matrix, with wild values clipped."""
    if y.dtype.kind in "mM":
        raise ValueError("y holds dates or durations: convert them to numbers, such as days")
    require_complete(y)
    try:
        outputs = y.astype(np.float64).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers; for labels use a classifier ({error})") from error
    require_complete(outputs)  # text can spell "nan" and "inf"
    for column in outputs.T:
        tame = measure_tails(column, _WILD_GAP, least=20).tame
        if len(tame) < len(column):
            warnings.warn(
                f"y has {len(column) - len(tame):,} wild value(s), over {_WILD_GAP:g} times as far "
                f"out as the rest; they are clipped to the range {tame[0]:g} to {tame[-1]:g}",
                stacklevel=2,
            )
            column.clip(tame[0], tame[-1], out=column)
    return outputs


def _bounds(outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The range, extended by the length of each tail, and the floor. A wall is not passed."""
    depth = min(max(int(_TAIL_SHARE * len(outputs)), 5), len(outputs) - 1)
    ordered = np.sort(outputs, axis=0)
    low, high = 2 * ordered[0] - ordered[depth], 2 * ordered[-1] - ordered[-1 - depth]
    floor = np.where(ordered[0] >= 0, 0, -np.inf)
    return np.maximum(low, floor), high, floor
