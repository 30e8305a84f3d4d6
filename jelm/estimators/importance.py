"""Which columns a model leans on. It takes a prediction for each, so it waits to be asked."""

from typing import Self

import numpy as np

from jelm.estimators.arrays import Floats
from jelm.estimators.calibration.sample import Sample
from jelm.estimators.fitted import Fitted

_ROWS_IN_ALL = 2**16  # over all the columns, so that a wide table takes fewer rows for each


class Importance:
    """Holds a few encoded training rows until the shares are known, and only the shares after."""

    def __init__(self, rows_or_shares: Floats) -> None:
        self._held = rows_or_shares

    @classmethod
    def of(cls, sample: Sample, fitted: Fitted) -> Self:
        """Pick rows from a shuffled sample in proportion to their weights."""
        columns = len(fitted.encoder.schema.kinds)
        count = min(max(_ROWS_IN_ALL // columns, 16), 512, len(sample.x))
        marks = (np.arange(count) + 0.5) / count * sample.weight.sum()
        return cls(sample.x[np.searchsorted(np.cumsum(sample.weight), marks)].astype(np.float32))

    def shares(self, fitted: Fitted) -> Floats:
        if (held := self._held).ndim == 2:
            self._held = _shuffle_each_column(fitted, held)
        return self._held


def _shuffle_each_column(fitted: Fitted, x: Floats) -> Floats:
    """Each column's share of the squared change in the outputs when it comes from another row."""

    def outputs(rows: Floats) -> Floats:
        return fitted.scale.bounded(fitted.standard_outputs(rows))

    usual, others, sources = outputs(x), np.roll(x, len(x) // 2, axis=0), fitted.encoder.sources
    changes = np.array(
        [
            np.mean((outputs(np.where(sources == column, others, x)) - usual) ** 2)
            for column in range(len(fitted.encoder.schema.kinds))
        ]
    )
    for part, spread in zip(fitted.linear, fitted.scale.spread, strict=False):
        columns = np.array(fitted.encoder.schema.numeric)[part.slots]
        changes[columns] += 2 * (part.spreads / spread) ** 2 / len(fitted.linear)  # on average
    return changes / changes.sum() if changes.any() else changes
