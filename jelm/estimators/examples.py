"""The arguments of `fit`, checked against each other."""

import numbers
import secrets
from typing import Any, NamedTuple, Self

import numpy as np

from jelm.estimators.arrays import Floats, Values
from jelm.estimators.limits import MAX_COLUMNS, MAX_ROWS, check_limit
from jelm.estimators.rows import Rows, as_rows, take
from jelm.estimators.targets import as_targets, as_weights


class Examples(NamedTuple):
    """Training rows as the caller gave them, less those of weight 0."""

    rows: Rows
    y: Values  # (rows,) or (rows, targets)
    weight: Floats

    @classmethod
    def checked(cls, x: Any, y: Any, sample_weight: Any) -> Self:
        rows = as_rows(x)
        count, columns = rows.shape
        check_limit(count, MAX_ROWS, "rows")
        check_limit(columns, MAX_COLUMNS, "columns")
        weight = as_weights(sample_weight, count)
        return cls(rows, as_targets(y, count), weight).weighted(weight)

    @property
    def targets(self) -> list[Values]:
        return list(self.y.reshape(len(self.y), -1).T)

    def weighted(self, weight: Floats) -> Self:
        if weight.all():
            return self._replace(weight=weight)
        kept = np.flatnonzero(weight)
        return type(self)(take(self.rows, kept), self.y[kept], weight[kept])

    def require_two(self) -> None:
        if len(self.weight) < 2:
            raise ValueError(
                "fitting needs at least 2 rows of positive weight, "
                f"but got {len(self.weight)} sample(s)"
            )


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
