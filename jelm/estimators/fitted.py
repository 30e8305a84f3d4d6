"""Everything that an estimator learns. The fields here are part of the model file's format."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from jelm.core.lstsq.moments import Moments
from jelm.core.model import Model
from jelm.core.types import Info
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration.intervals import Intervals
from jelm.estimators.calibration.probabilities import Softmax
from jelm.estimators.calibration.sample import Estimate
from jelm.estimators.calibration.unknowns import (
    StandIns,
    find_unknown,
    warn_of_outside,
    warn_of_unknown,
)
from jelm.estimators.encoding.encoder import Encoder, Staged, chunks
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.rows import Rows, take
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.linear.part import LinearPart
from jelm.predicting import predict, predict_members
from jelm.runtime import devices, host
from jelm.runtime.cache import keep_own_programs
from jelm.runtime.padding import padded


@dataclass(frozen=True)
class BatchSums:
    """What an ELM needs to take another batch."""

    sums: Moments  # in float64, with the caller's weights over 2**weight_exponent
    scale: float  # the setting that the neurons were drawn with
    calibration_rows: int
    effective_share: float = 1.0  # of the rows, which uneven weights and groups lower
    weight_exponent: int = 0


@dataclass(frozen=True)
class Background:
    """What explaining a Rule ELM needs of its training rows. Rules are in a `RuleSum`'s order."""

    means: Floats  # (rules, 2**depth): of the product of the factors whose bits an index sets
    clearances: Floats  # (rules, depth): from a threshold to the nearest value of its input
    percentiles: Floats  # (numeric columns, 101), in raw units
    level_shares: tuple[Floats, ...]  # for each text column
    linear_means: Floats  # (linear parts, their columns)


class Chunk(NamedTuple):
    """A run of the rows to predict, encoded."""

    rows: slice
    staged: Staged
    x: Floats


@dataclass(frozen=True)
class Fitted:
    encoder: Encoder
    ensemble: Model  # of NumPy arrays, from encoded inputs to standardised outputs
    info: Info
    scale: OutputScale
    flat_target: bool  # predictions are (rows,), not (rows, targets)
    labels: tuple[Labels, ...]  # a classifier has one of these and a softmax for each target
    softmaxes: tuple[Softmax, ...] = ()
    intervals: tuple[Intervals, ...] = ()  # a regressor has one for each target
    tally: BatchSums | None = None
    stand_ins: StandIns | None = None
    linear: tuple[LinearPart, ...] = ()  # one for each output, with `time` or `direct_links`
    background: Background | None = None  # if the neurons are rules
    fidelity: float | None = None  # if it was fitted to follow another model

    def for_chunks(self, rows: Rows, work: Callable[[Chunk], None], n_jobs: int | None) -> None:
        """Hand `work` a few encoded rows at a time, so that memory does not grow with the table."""

        def run(some: slice) -> tuple[Ints, Ints]:
            staged = self.encoder.stage(take(rows, some))
            work(Chunk(some, staged, self.encoder.encode(staged)))
            outside = self.encoder.numbers.count_outside(staged.numbers)
            return np.asarray(find_unknown(self.encoder, staged).sum(axis=0)), outside

        width = self.num_inputs + len(self.scale.centre) * (1 + len(self.info.status) // 4)
        first, *rest = chunks(len(rows), width)
        counts = [run(first)]  # alone, since it may have to compile
        counts += host.in_threads(run, rest, devices.workers_for(n_jobs))
        unknown, outside = (np.sum(each, axis=0) for each in zip(*counts, strict=True))
        warn_of_unknown(self.encoder, unknown, len(rows))
        linked = self.linear[0].slots.tolist() if self.linear else []
        warn_of_outside(self.encoder, outside, len(rows), linked, not self.labels)

    def standard_outputs(self, x: Floats) -> Floats:
        """The ensemble's outputs for encoded rows, before they are bounded."""
        return self._call(predict, x)

    def outputs(self, x: Floats) -> Floats:
        """The ensemble's bounded outputs, in the target's units."""
        return self.scale.restore(self.standard_outputs(x))

    def linear_outputs(self, numbers: Floats) -> Floats | float:
        """What the linear part adds to each output, for a table's raw numbers."""
        return np.column_stack([part(numbers) for part in self.linear]) if self.linear else 0.0

    def with_linear(self, outputs: Floats, numbers: Floats) -> Floats:
        """The whole model's outputs, from the ensemble's."""
        whole: Floats = np.maximum(outputs + self.linear_outputs(numbers), self.scale.floor)
        return whole

    def estimate(self, x: Floats) -> Estimate:
        return Estimate.of(self._call(predict_members, x), self.ensemble.member_weights)

    def alternatives(self, chunk: Chunk) -> tuple[Ints, list[Floats]]:
        """A chunk's rows that hold unknown values, and their outputs under each stand-in."""
        if self.stand_ins is None:
            return np.zeros(0, int), []
        rows, tried = self.stand_ins.tried(self.encoder, chunk.staged)
        return rows, [
            self.with_linear(self.outputs(self.encoder.encode(staged)), staged.numbers)
            for staged in (tried if len(rows) else ())
        ]

    @property
    def num_inputs(self) -> int:
        """How many inputs the networks take: the encoder's, then columns of zeros."""
        return len(self.ensemble.units.inputs.centre)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_on_device"}

    @cached_property
    def _on_device(self) -> Model:
        keep_own_programs()
        return jax.device_put(self.ensemble)  # type: ignore[no-any-return]

    def _call(self, function: Callable[[Model, Any], Any], x: Floats) -> Floats:
        devices.refuse_after_fork()
        dtype = self.ensemble.units.inputs.centre.dtype
        with jax.enable_x64(dtype == np.float64):
            answers = function(self._on_device, padded(x, (len(x), self.num_inputs), dtype))
        return np.asarray(answers).astype(np.float64)
