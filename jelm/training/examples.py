"""The arguments of `fit`, checked against each other."""

import numbers
import secrets
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from jelm.core.loss import Loss
from jelm.tabular.cells import Floats, Ints, Rows, Values, as_rows, columns_of, take
from jelm.tabular.targets import MAX_CLASSES, Labels, are_long, check_limit, require_complete

# Each limit is checked before anything is allocated.
MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
_LIGHTEST = 1e-300  # a positive weight stays positive, and can be divided by


class Examples(NamedTuple):
    """Training rows as the caller gave them, less those of weight 0.

    The caller's weights are `weight * 2**weight_exponent`, so that no sum of them overflows.
    """

    rows: Rows
    y: Values  # (rows,) or (rows, targets)
    weight: Floats  # below 1
    groups: Ints | None = None  # numbered from 0 with no gaps
    weight_exponent: int = 0

    @classmethod
    def checked(
        cls, x: Any, y: Any, sample_weight: Any, groups: Any = None, loss: Loss | None = None
    ) -> Self:
        rows = as_rows(x)
        count, columns = rows.shape
        check_limit(count, MAX_ROWS, "rows")
        check_limit(columns, MAX_COLUMNS, "columns")
        weight = as_weights(sample_weight, count)
        codes = None if groups is None else _as_groups(groups, weight)
        examples = cls(rows, as_targets(y, count), weight, codes).times(1.0).without_zeros()
        if loss is not None and loss.link == "log":
            names = rows.index if isinstance(rows, pd.DataFrame) else np.arange(count)
            require_in_range(loss, outputs := examples.outputs(()), names[weight > 0], "y")
            if not outputs.any(axis=0).all():
                raise ValueError("y is 0 in every row, so its mean has no logarithm")
        return examples

    @property
    def targets(self) -> list[Values]:
        return list(self.y.reshape(len(self.y), -1).T)

    def times(self, factor: Floats | float) -> Self:
        """With each weight multiplied by its `factor`."""
        weight = self.weight * factor
        exponent = int(np.frexp(weight.max())[1])
        weight = np.maximum(np.ldexp(weight, -exponent), _LIGHTEST * (weight > 0))
        return self._replace(weight=weight, weight_exponent=self.weight_exponent + exponent)

    def without_zeros(self) -> Self:
        if self.weight.all():
            return self
        kept = np.flatnonzero(self.weight)
        groups = None if self.groups is None else pd.factorize(self.groups[kept])[0]
        parts = take(self.rows, kept), self.y[kept], self.weight[kept], groups
        return type(self)(*parts, self.weight_exponent)

    def with_class_weight(self, given: Any, labels: tuple[Labels, ...]) -> Self:
        if given is None:
            return self
        settings, weighted = given if isinstance(given, list) else [given] * len(labels), self
        if len(settings) != len(labels):
            raise ValueError(f"class_weight has {len(settings)} entries for {len(labels)} targets")
        for target, column, setting in zip(labels, self.targets, settings, strict=True):
            weighted = weighted.times(target.weights(setting, target.codes(column), self.weight))
        return weighted.without_zeros()

    def outputs(self, labels: tuple[Labels, ...]) -> Floats:
        """What the networks should output, shaped (rows, outputs): numbers, or one-hot classes."""
        if labels:
            pairs = zip(labels, self.targets, strict=True)
            return np.hstack([target.outputs(target.codes(column)) for target, column in pairs])
        if self.y.dtype.kind in "mM":
            raise ValueError("y holds dates or durations: convert them to numbers, such as days")
        require_complete(self.y)
        try:
            outputs = self.y.astype(np.float64).reshape(len(self.y), -1)
        except (TypeError, ValueError) as error:
            message = f"y must hold numbers; for labels use a classifier ({error})"
            raise ValueError(message) from error
        require_complete(outputs)  # text can spell "nan" and "inf"
        return outputs

    def require_two(self) -> None:
        if len(self.weight) < 2:
            got = f"but got {len(self.weight)} sample(s)"
            raise ValueError(f"fitting needs at least 2 rows of positive weight, {got}")
        if self.groups is not None and not self.groups.any():
            raise ValueError("all rows are in one group, and holding a group out needs two")


def require_in_range(loss: Loss, y: Floats, rows: Any, name: str) -> None:
    """For a loss with a log link. `y` is shaped (rows, targets), and `rows` names its rows."""
    if (refused := np.asarray(loss.refuses(cast(Any, y)))).any():
        row, column = np.argwhere(refused)[0]
        fault = "negative values" if y[row, column] else "zeros: the loss 'tweedie' does"
        found = f"{name} is {y[row, column]:g} in row {rows[row]}"
        raise ValueError(f"{found}, and the loss {loss!r} takes no {fault}")


def _as_groups(groups: Any, weight: Floats) -> Ints:
    labels = np.asarray(groups, object)
    if labels.shape not in (weight.shape, (len(weight), 1)):
        raise ValueError(f"groups must have shape {weight.shape}, one a row, not {labels.shape}")
    codes = pd.factorize(labels.ravel())[0]
    if missing := np.count_nonzero((codes < 0) & (weight > 0)):
        raise ValueError(f"groups is missing in {missing:,} row(s): give each such row a group")
    return codes


def seed_of(random_state: Any) -> int:
    """One 32-bit seed. None asks the operating system, and leaves NumPy's global state alone."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    if not isinstance(random_state, numbers.Integral) or not 0 <= int(random_state) < 2**32:
        allowed = "a whole number from 0 to 2**32 - 1, a NumPy generator or None"
        raise ValueError(f"random_state must be {allowed}, not {random_state!r}")
    return int(random_state)


def joined(first: Examples, more: Examples) -> Examples:
    """The rows of both, with the columns and the shape of target that `first` has."""
    exponent = max(first.weight_exponent, more.weight_exponent)
    weights = [np.ldexp(each.weight, each.weight_exponent - exponent) for each in (first, more)]
    weight = np.maximum(np.concatenate(weights), np.finfo(float).tiny)
    targets = first.y, more.y.reshape(len(more.y), *first.y.shape[1:])
    y = np.concatenate(targets, dtype=None if first.y.dtype == more.y.dtype else object)
    columns = map(_joined_column, columns_of(first.rows), columns_of(more.rows))
    frame = pd.concat(columns, axis=1).set_axis(pd.DataFrame(first.rows).columns, axis=1)
    rows = frame if isinstance(first.rows, pd.DataFrame) else frame.to_numpy()
    return Examples(rows, y, weight, None, exponent).times(1.0)


def _joined_column(top: pd.Series, bottom: pd.Series) -> pd.Series:
    if top.dtype == bottom.dtype:
        return pd.concat([top, bottom], ignore_index=True)
    values = pd.concat([top.astype(object), bottom.astype(object)], ignore_index=True)
    return values.astype("category") if top.dtype == "category" else values.infer_objects()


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
        lengths = f"X has {rows:,} rows but y has {len(values):,}"
        raise ValueError(f"{lengths}: their lengths are inconsistent")
    check_limit(values.size // max(rows, 1), MAX_CLASSES, "targets")
    return np.asarray(values, object if values.dtype.kind == "T" else None)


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
