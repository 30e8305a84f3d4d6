"""Everything that an estimator learns. The fields here are part of the model file's format."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jelm.core.indexing import round_up
from jelm.core.lstsq.moments import Moments
from jelm.core.model import Model, member_outputs
from jelm.core.scaling import Units
from jelm.core.types import Info, Predictor
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration.intervals import Intervals
from jelm.estimators.calibration.probabilities import Softmax
from jelm.estimators.calibration.sample import Estimate
from jelm.estimators.calibration.unknowns import StandIns, find_unknown, warn_of_unknown
from jelm.estimators.encoding.encoder import Encoder, Staged, chunks
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.encoding.rows import Rows, take
from jelm.estimators.encoding.targets import OutputScale
from jelm.predicting import predict_members
from jelm.runtime import devices
from jelm.runtime.cache import use_compilation_cache
from jelm.runtime.padding import padded

BLOCK_ROWS = 256
_LARGE_BLOCK_ROWS = 8192
_FEW_ROWS = 32  # go one by one: a block would be mostly padding


@dataclass(frozen=True)
class Ensemble:
    """One network or many. It holds NumPy arrays, and sends them to the device on first use."""

    members: Predictor  # every leaf has a leading axis of members
    weights: Floats
    inputs: int | None = None  # that the networks take, if columns of zeros are to be added

    def __call__(self, x: Floats, block: int | None = None) -> Estimate:
        each = self.each(x, block)
        mean = np.einsum("m,mnk->nk", self.weights, each, dtype=np.float64)
        return Estimate(mean, each.std(axis=0, dtype=np.float64))

    def mean(self, x: Floats, block: int | None = None) -> Floats:
        mean: Floats = np.einsum("m,mnk->nk", self.weights, self.each(x, block), dtype=np.float64)
        return mean

    def each(self, x: Floats, block: int | None) -> Floats:
        """Every member's outputs. Rows go in blocks of a few sizes, since each size compiles."""
        rows, width, dtype = len(x), self.inputs or x.shape[1], self.weights.dtype
        size = block or (1 if rows <= _FEW_ROWS else BLOCK_ROWS)
        blocks = padded(x, (round_up(rows, size), width), dtype).reshape(-1, size, width)
        with jax.enable_x64(dtype == np.float64):
            model = self._model(width)
            answers = [predict_members(model, part) for part in blocks]
        return np.concatenate([np.asarray(answer) for answer in answers], axis=1)[:, :rows]

    def count_outputs(self, inputs: int) -> int:
        """Trace the networks without compiling them. Raises if their shapes do not fit."""
        row = padded(np.zeros((1, inputs)), (1, self.inputs or inputs), self.weights.dtype)
        with jax.enable_x64(row.dtype == np.float64):
            members, _, outputs = jax.eval_shape(member_outputs, self._model(row.size), row).shape
        if self.weights.shape != (members,):
            raise ValueError("there must be one weight for each member")
        return int(outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {"members": self.members, "weights": self.weights, "inputs": self.inputs}

    def _model(self, inputs: int) -> Model:
        devices.refuse_after_fork()
        if "_on_device" not in vars(self):
            use_compilation_cache()
            units = Units.identity(inputs, 1, self.weights.dtype)  # one output broadcasts to all
            vars(self)["_on_device"] = Model(units, *jax.device_put((self.members, self.weights)))
        model: Model = vars(self)["_on_device"]
        return model


@dataclass(frozen=True)
class Tally:
    """What an ELM needs to take another batch."""

    sums: Moments  # in float64 and the caller's weights
    scale: float  # the setting that the neurons were drawn with
    calibration_rows: int
    effective_share: float = 1.0  # of the rows, which uneven weights and groups lower


@dataclass(frozen=True)
class Chunk:
    """A run of the rows to predict, encoded."""

    rows: slice
    staged: Staged
    x: Floats
    block: int | None  # the rows to evaluate at a time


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
    stand_ins: StandIns | None = None

    @cached_property
    def _width(self) -> int:
        outputs = len(self.scale.centre)
        return len(self.encoder.sources) + outputs * (1 + len(self.ensemble.weights) // 4)

    def for_chunks(self, rows: Rows, work: Callable[[Chunk], None], n_jobs: int | None) -> None:
        """Hand `work` a few encoded rows at a time, so that memory does not grow with the table."""
        runs, device = list(chunks(len(rows), self._width)), devices.chosen_device()
        large = len(rows) >= 8 * _LARGE_BLOCK_ROWS  # enough to pay for compiling another size
        block = min(runs[0].stop, _LARGE_BLOCK_ROWS) if large else None

        def run(some: slice) -> Ints:
            staged = self.encoder.stage(take(rows, some))
            with jax.default_device(device):  # each thread has its own
                work(Chunk(some, staged, self.encoder.encode(staged), block))
            return np.asarray(find_unknown(self.encoder, staged).sum(axis=0))

        unknown = run(runs[0])  # alone, since it may have to compile
        if len(runs) > 1:
            with ThreadPoolExecutor(devices.workers_for(n_jobs)) as pool:
                unknown = sum(pool.map(run, runs[1:]), unknown)
        warn_of_unknown(self.encoder, unknown, len(rows))

    def outputs(self, x: Floats, block: int | None = None) -> Floats:
        """The ensemble's bounded outputs, in the target's units."""
        return self.scale.restore(self.ensemble.mean(x, block))

    def alternatives(self, chunk: Chunk) -> tuple[Ints, list[Floats]]:
        """A chunk's rows that hold unknown values, and their outputs under each stand-in."""
        if self.stand_ins is None:
            return np.zeros(0, int), []
        rows, tried = self.stand_ins.tried(self.encoder, chunk.staged)
        block = 1 if len(chunk.x) <= _FEW_ROWS else BLOCK_ROWS
        return rows, [self.outputs(x, block) for x in tried] if len(rows) else []
