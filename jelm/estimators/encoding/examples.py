"""The arguments of `fit`, checked against each other."""

import numbers
import secrets
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jelm.estimators.arrays import Floats, Ints, Values
from jelm.estimators.encoding.rows import MAX_COLUMNS, MAX_ROWS, Rows, as_rows, check_limit, take
from jelm.estimators.encoding.targets import as_targets, as_weights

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
    def checked(cls, x: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        rows = as_rows(x)
        count, columns = rows.shape
        check_limit(count, MAX_ROWS, "rows")
        check_limit(columns, MAX_COLUMNS, "columns")
        weight = as_weights(sample_weight, count)
        codes = None if groups is None else _as_groups(groups, weight)
        return cls(rows, as_targets(y, count), weight, codes).times(1.0).without_zeros()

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

    def require_two(self) -> None:
        if len(self.weight) < 2:
            raise ValueError(
                "fitting needs at least 2 rows of positive weight, "
                f"but got {len(self.weight)} sample(s)"
            )
        if self.groups is not None and not self.groups.any():
            raise ValueError("all rows are in one group, and holding a group out needs two")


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
        raise ValueError(
            "random_state must be a whole number from 0 to 2**32 - 1, a NumPy generator or None, "
            f"not {random_state!r}"
        )
    return int(random_state)
