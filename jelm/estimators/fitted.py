"""Everything that an estimator learns. Its fields are part of the model file's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from jelm.core.moments import Moments
from jelm.core.types import Info
from jelm.estimators.arrays import Floats
from jelm.estimators.encoder import Encoder, Staged, chunks
from jelm.estimators.ensemble import Ensemble
from jelm.estimators.intervals import Intervals
from jelm.estimators.labels import Labels
from jelm.estimators.probabilities import Softmax
from jelm.estimators.rows import Rows, take
from jelm.estimators.targets import OutputScale


@dataclass(frozen=True)
class Tally:
    """What an ELM needs to take another batch."""

    sums: Moments  # in float64 and the caller's weights
    scale: float  # the setting that the neurons were drawn with
    calibration_rows: int


@dataclass(frozen=True)
class Fitted:
    encoder: Encoder
    ensemble: Ensemble
    info: Info
    scale: OutputScale
    flat_target: bool  # predictions are (rows,), not (rows, targets)
    labels: tuple[Labels, ...]  # a classifier has one of these and a softmax for each target
    softmaxes: tuple[Softmax, ...] = ()
    intervals: tuple[Intervals, ...] = ()  # a regressor has one for each target
    tally: Tally | None = None

    @cached_property
    def _width(self) -> int:
        return len(self.encoder.sources) + len(self.scale.centre)

    def encoded(self, rows: Rows) -> Iterator[tuple[slice, Staged, Floats]]:
        """Encode a few rows at a time, so that memory does not grow with the table."""
        for chunk in chunks(len(rows), self._width):
            staged = self.encoder.stage(take(rows, chunk))
            yield chunk, staged, self.encoder.encode(staged)

    def outputs(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        """The ensemble's bounded outputs in the target's units, a few rows at a time."""
        for chunk, _, x in self.encoded(rows):
            yield chunk, self.scale.restore(self.ensemble(x).mean)
