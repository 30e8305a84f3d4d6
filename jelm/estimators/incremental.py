"""A plain ELM batch by batch, on the running sums that `jelm.online_elm` uses."""

import warnings
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
from jax.tree_util import Partial

from jelm.core.driver import Block, Driver
from jelm.core.fixed import FixedLayer, assemble
from jelm.core.indexing import round_up
from jelm.core.lstsq import ridge, stream
from jelm.core.lstsq.moments import Moments
from jelm.core.lstsq.stream import RunningSums, StreamSums
from jelm.core.model import Model
from jelm.core.scaling import Units
from jelm.core.settings import number, reproducible
from jelm.core.types import Problem
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.base import Estimator
from jelm.estimators.calibration.sample import Estimate, HeldOut, Sample, sample_rows, sample_size
from jelm.estimators.encoding.batches import joined
from jelm.estimators.encoding.examples import Examples, seed_of
from jelm.estimators.encoding.labels import Labels, within_limit
from jelm.estimators.encoding.table import EncodedTable, build_problem, float_type
from jelm.estimators.fitted import BatchSums, Fitted
from jelm.estimators.importance import Importance
from jelm.estimators.new_classes import has_every_class, with_classes
from jelm.runtime import compiler, devices, host, lockstep, threads
from jelm.runtime.padding import padded

_BLOCK_ROWS = 512  # one compiled shape, however the sample grows
_BITS = 40  # a batch lighter than the sums by more would be lost in their rounding
_FORGOTTEN = 1e-3  # of its weight is left to a row when it leaves the calibration sample
_SMALL_START = 100  # rows. A stream that begins with fewer keeps them, and encodes them again,
_ENOUGH_TO_ENCODE = 500  # until it has this many
_TOO_FEW_TO_ENCODE = 30


class Incremental(Estimator):
    """An estimator whose method is a `FixedLayer`. A fit also keeps the sums over its rows."""

    scale: float
    forgetting: float
    _sample: Sample | None = None  # neither of these is saved
    _first_rows: Examples | None = None  # all the rows so far, while the encoding may change

    def _merges_copies(self) -> bool:
        return self._forgetting() == 1  # or else a row's place matters

    def _forgetting(self) -> float:
        return float(number("forgetting", self.forgetting, most=1, strict=True))

    def _finish(self, fitted: Fitted, table: EncodedTable, sample: Sample, seed: int) -> None:
        grouped = sample.groups is not None
        if self._forgetting() < 1:  # the rows fade within the first batch too
            if grouped:
                raise ValueError("groups and forgetting cannot be used together")
            if fitted.linear:
                raise ValueError("forgetting cannot be used with time or direct_links")
            self._take_batch(fitted, table, None, seed)
            return
        fitted = replace(fitted, tally=self._add(fitted, table, len(sample.x)))
        super()._finish(fitted, table, sample, seed)
        # Sums cannot hold a group out, so later batches are calibrated without these rows.
        self._sample = (
            None if grouped else sample._replace(weight=sample.weight * table.mean_weight)
        )

    def _adopt(self, fitted: Fitted, importance: Importance, metadata: dict[str, Any]) -> None:
        super()._adopt(fitted, importance, metadata)
        self._first_rows = None

    def _begin(
        self, examples: Examples, labels: tuple[Labels, ...], keep_below: int = _SMALL_START
    ) -> Self:
        """Fit a stream's first rows, and keep them if they are too few to fix the encoding."""
        metadata = getattr(self, "metadata_", {})
        self._fit(examples, labels, None)
        self.metadata_ = metadata
        if len(examples.y) < keep_below:  # copied, since the caller may fill its arrays again
            self._first_rows = examples._replace(rows=examples.rows.copy(), y=examples.y.copy())
        return self

    def _continue(self, examples: Examples, given: tuple[Labels, ...] | None = None) -> Self:
        """Take a further batch. `given` holds the classes, if the caller has listed them."""
        self._checked_rows(examples.rows)
        fitted, method = self._model, self._method()
        if (before := fitted.tally) is None:
            raise ValueError("this model holds no sums to add a batch to")
        if fitted.linear:
            raise ValueError("time and direct_links need all the rows at once: call fit instead")
        if (len(before.sums.h), before.scale) != (method.num_neurons, self.scale):  # type: ignore[attr-defined]
            raise ValueError("num_neurons and scale cannot change between batches: call fit again")
        if len(examples.targets) != (expected := len(fitted.labels or fitted.intervals)):
            raise ValueError(f"y has {len(examples.targets)} targets, but it had {expected} before")
        labels = given or within_limit(map(Labels.extended, fitted.labels, examples.targets))
        if self._first_rows is not None:
            fitted.encoder.stage(examples.rows)  # refuses a word among numbers, as it will later
            return self._begin(joined(self._first_rows, examples), labels, _ENOUGH_TO_ENCODE)
        return self._add_to_sums(examples, *with_classes(fitted, self._sample, labels), before)

    def _add_to_sums(
        self, examples: Examples, fitted: Fitted, sample: Sample | None, before: BatchSums
    ) -> Self:
        """Take a batch with the encoding, the scaling and the neurons as they are."""
        examples = self._reweigh(examples, fitted.labels)
        weight, encoder = examples.weight, fitted.encoder
        exponent = examples.weight_exponent
        rounding = np.log2(before.sums.weight) + before.weight_exponent - _BITS
        if len(weight) == 0 or np.log2(weight.sum()) + exponent < rounding:
            return self
        self._require_room(len(weight), fitted.num_inputs, len(fitted.scale.centre))
        outputs = self._outputs(examples, fitted.labels)
        staged, scale = encoder.stage(examples.rows), fitted.scale.widened(outputs)
        encoder.warn_if_drifted(staged)
        target = scale.standardise(outputs)
        problem = build_problem(encoder, staged, fitted.num_inputs, target, weight)
        table = EncodedTable(problem, weight.mean(), encoder, scale, fitted.stand_ins, exponent)
        if before.calibration_rows < min(_TOO_FEW_TO_ENCODE, self._memory(problem)):
            warnings.warn(
                f"this model's encoding was fixed by fewer than {_TOO_FEW_TO_ENCODE} rows, so "
                "later rows may be clipped or badly scaled. Begin with more rows, or begin with "
                "partial_fit and do not save and load the model so early.",
                stacklevel=4,
            )
        self._take_batch(replace(fitted, scale=scale), table, sample, seed_of(self.random_state))
        return self

    def _take_batch(
        self, fitted: Fitted, table: EncodedTable, old: Sample | None, seed: int
    ) -> None:
        """Add `table` to the sums, solve the readout from them, and calibrate again."""
        before, sample = fitted.tally, self._next_sample(table, fitted.tally, old, seed)
        earlier = before.calibration_rows if before else 0
        tally, layer = self._add(fitted, table, len(sample.x)), _layer(fitted)
        enough = len(sample.x) >= min(earlier, self._memory(table.problem))
        if before and fitted.labels:
            enough &= has_every_class(sample, tally.sums, fitted.scale)
        if not enough:
            tally = replace(tally, calibration_rows=earlier)
        unit = float(tally.sums.weight / tally.sums.rows)
        with reproducible(), threads.blas_limit(1):
            solve = compiler.compiled(_read_out)
            fit, network, info = solve(self._method(), layer, _running_sums(tally, unit).total)
        network, info = lockstep.stack([(network, info)])
        units = Units.identity(fitted.num_inputs, len(fitted.scale.centre), float_type())
        ensemble = Model(units, network, np.ones(1, float_type()))  # type: ignore[arg-type]
        fitted = replace(fitted, ensemble=ensemble, info=info, tally=tally)
        if enough:
            mean = fitted.scale.bounded(_held_out((layer, fit), sample, unit, fitted.num_inputs))
            fitted = self._calibrated(fitted, HeldOut(sample, Estimate(mean, 0 * mean)))
        self._adopt(fitted, Importance.of(sample, fitted), self.metadata_ if before else {})
        self._sample = sample

    def _add(self, fitted: Fitted, table: EncodedTable, calibration_rows: int) -> BatchSums:
        """The model's sums, if it has any, with `table` in them."""
        problem, unit, layer = table.problem, table.mean_weight, _layer(fitted)
        before, neurons = fitted.tally, len(layer.args[0])
        sums = stream.start(neurons, problem.y)
        if before:
            sums = _running_sums(before, unit / _to_unit_of(table, before))
        batch = sums, layer, problem.block, np.asarray(self._forgetting())
        (sums,) = host.run_jobs(_add_batch, [batch], devices.workers_for(self.n_jobs))
        new = jax.tree.map(lambda a, b: np.asarray(a, float) - np.asarray(b, float), *sums)
        share = new.moments.weight**2 / new.squared_weight / new.moments.rows
        share = float(share) / float(problem.design_effect)
        moments = _reweighted(new.moments, unit)
        return BatchSums(moments, float(self.scale), calibration_rows, share, table.weight_exponent)

    def _memory(self, problem: Problem) -> int:
        """The most rows to calibrate on."""
        rate = min(np.log(self._forgetting()), -1e-12)
        return min(sample_size(problem), int(np.log(_FORGOTTEN) / rate) + 2)

    def _next_sample(
        self, table: EncodedTable, before: BatchSums | None, old: Sample | None, seed: int
    ) -> Sample:
        """An even sample of all rows so far or, with forgetting, the latest of them."""
        problem, size, forgetting = table.problem, self._memory(table.problem), self._forgetting()
        count, seen = int(problem.num_rows), int(before.sums.rows) if before else 0
        rng = np.random.default_rng([seed, seen])
        rows: Ints = np.arange(count)[: -size - 1 : -1]
        if forgetting == 1:
            rows = sample_rows(problem, np.asarray(problem.weight), rng)
        x, y, weight, _ = Sample.of(problem, rows)
        new = x, y, weight * table.mean_weight * forgetting ** (count - 1 - rows)
        if old is None or before is None:  # a loaded model has no old sample
            return Sample(*new)
        size, fresh = min(size, len(old.x) + len(x)), len(x)
        order = np.arange(size)
        if forgetting == 1:
            fresh = np.clip(rng.binomial(size, count / (count + seen)), size - len(old.x), len(x))
            order = rng.permutation(size)
        faded = old.weight * _to_unit_of(table, before) * forgetting**count
        pairs = zip(new, (old.x, old.y, faded), strict=True)
        return Sample(*(np.concatenate([a[:fresh], b[: size - fresh]])[order] for a, b in pairs))


def _to_unit_of(table: EncodedTable, before: BatchSums) -> float:
    """What turns earlier weights into `table`'s unit. It is never 0, so that those rows stay."""
    return 2.0 ** max(before.weight_exponent - table.weight_exponent, -2 * _BITS)


def _add_batch(batch: tuple[RunningSums, Partial, Block, Any], driver: Driver) -> RunningSums:
    return stream.add(*batch, driver)


def _layer(fitted: Fitted) -> Partial:
    network: Any = fitted.ensemble.network
    return Partial(network.activate, np.asarray(network.neurons[0], float_type()))


def _read_out(method: FixedLayer, layer: Partial, sums: StreamSums) -> tuple[Any, ...]:
    fit, penalties = stream.solve(method.ridge(inputs=0), sums)
    return fit, *assemble(layer, fit, penalties)


def _held_out(
    solved: tuple[Partial, ridge.LinearFit], sample: Sample, unit: float, inputs: int
) -> Floats:
    length, parts = round_up(len(sample.x), _BLOCK_ROWS), (sample.x, sample.y, sample.weight / unit)
    shapes = (length, inputs), (length, sample.y.shape[1]), (length,)
    rows = (padded(part, shape, float_type()) for part, shape in zip(parts, shapes, strict=True))
    blocks = zip(*(np.split(part, length // _BLOCK_ROWS) for part in rows), strict=True)
    with reproducible():
        program = compiler.compiled(ridge.held_out)
        answers = [program(solved, Block(*block)) for block in blocks]
    return np.concatenate(answers, dtype=np.float64)[: len(sample.x)]


def _running_sums(tally: BatchSums, unit: float) -> RunningSums:
    """The sums for the device, with `unit` of the caller's weight as 1."""
    moments = _reweighted(tally.sums, 1 / unit)
    exact = StreamSums(moments, moments.weight**2 / (moments.rows * tally.effective_share))
    total = jax.tree.map(lambda part: np.asarray(part, float_type()), exact)
    excess = jax.tree.map(lambda near, part: np.asarray(near - part, near.dtype), total, exact)
    return RunningSums(*jax.device_put((total, excess)))


def _reweighted(sums: Moments, factor: float) -> Moments:
    scaled: Moments = jax.tree.map(lambda part: part * factor, sums)
    return scaled._replace(rows=sums.rows)
