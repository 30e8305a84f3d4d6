"""A plain ELM batch by batch, on the running sums that `jelm.online_elm` uses."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.tree_util import Partial

from jelm.core.driver import Block, Driver
from jelm.core.fixed import FixedLayer, assemble
from jelm.core.indexing import round_up
from jelm.core.lstsq import ridge, stream
from jelm.core.lstsq.moments import Moments
from jelm.core.lstsq.stream import RunningSums, StreamSums
from jelm.core.model import Network
from jelm.core.settings import number, reproducible
from jelm.core.types import Info, Key, Problem
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.base import Estimator, Setup
from jelm.estimators.calibration.sample import Estimate, Sample, sample_rows, sample_size
from jelm.estimators.encoding.examples import Examples, seed_of
from jelm.estimators.encoding.labels import Labels
from jelm.estimators.fitted import Ensemble, Tally
from jelm.estimators.importance import Importance
from jelm.estimators.training import Training, build_problem, float_type, key_of
from jelm.runtime import compiler, devices, host
from jelm.runtime.host import Progress
from jelm.runtime.padding import padded

_BLOCK_ROWS = 512  # one compiled shape, however the sample grows
_FORGOTTEN = 1e-3  # of its weight is left to a row when it leaves the calibration sample


class Incremental(Estimator):
    """An estimator whose method is a `FixedLayer`. To it, `fit` is a first batch."""

    scale: float
    forgetting: float
    _sample: Sample | None

    def _merges_copies(self) -> bool:
        return self._forgetting() == 1  # or else a row's place matters

    def _forgetting(self) -> float:
        return float(number("forgetting", self.forgetting, most=1, strict=True))

    def _begin(self, examples: Examples, labels: tuple[Labels, ...]) -> Self:
        self._learn(self._set_up(examples, labels), None)
        return self

    def _learn(self, setup: Setup, progress: Progress | None) -> None:
        if setup.problem.groups is None:
            self._take_batch(setup, None, None, progress)
            return
        # Sums cannot hold a group out, so this fit is calibrated on probes, as the others are.
        if self._forgetting() < 1:
            raise ValueError("groups and forgetting cannot be used together")
        tally = self._add(setup, None, None, None)[0]
        super()._learn(setup, progress)
        share = tally.effective_share / float(setup.problem.design_effect)
        rows = min(int(setup.problem.num_rows), sample_size(setup.problem))
        tally = replace(tally, calibration_rows=rows, effective_share=share)
        self._fitted, self._sample = replace(self._fitted, tally=tally), None

    def _continue(self, examples: Examples) -> Self:
        """Take a further batch, with the first one's encoding, scaling and neurons."""
        self._checked_rows(examples.rows)
        fitted, plan = self._model, self._plan()
        method: Any = plan.method
        if (tally := fitted.tally) is None:
            raise ValueError("this model holds no sums to add a batch to")
        neurons = np.asarray(jax.tree.leaves(fitted.ensemble.members)[0][0], float_type())
        if (len(neurons), tally.scale) != (method.num_neurons, self.scale):
            raise ValueError("num_neurons and scale cannot change between batches: call fit again")
        if len(examples.targets) != (expected := len(fitted.labels or fitted.intervals)):
            raise ValueError(f"y has {len(examples.targets)} targets, but it had {expected} before")
        examples = self._reweigh(examples, fitted.labels)
        weight, encoder, inputs = examples.weight, fitted.encoder, neurons.shape[1] - 1
        if len(weight) == 0:
            return self
        plan.require_memory(len(weight), inputs, len(fitted.scale.centre))
        self._prepare_to_compile()
        outputs = self._outputs(examples, fitted.labels)
        staged, scale = encoder.stage(examples.rows), fitted.scale.widened(outputs)
        encoder.warn_if_drifted(staged)
        target, seed = scale.standardise(outputs), seed_of(self.random_state)
        problem = build_problem(plan, encoder, staged, inputs, target, weight, None)
        kept = encoder, fitted.stand_ins, fitted.labels
        setup = Setup(plan, seed, *kept, scale, problem, weight.mean(), fitted.flat_target)
        self._take_batch(setup, Partial(method.family.activate, neurons), tally, None)
        return self

    def _take_batch(
        self, setup: Setup, layer: Partial | None, before: Tally | None, progress: Progress | None
    ) -> None:
        tally, solved = self._add(setup, layer, before, progress)
        sample = self._next_sample(setup, before)
        unit = float(tally.sums.rows / tally.sums.weight)
        mean = setup.scale.bounded(_held_out(solved, sample, unit, setup.problem.x.shape[1]))
        network, info = host.stack([(solved.network, solved.info)])
        ensemble = Ensemble(network, np.ones(1, float_type()), setup.problem.x.shape[1])
        training, rows = Training(ensemble, info, sample, Estimate(mean, 0 * mean)), len(sample.x)
        if before is not None and rows < min(before.calibration_rows, self._memory(setup)):
            old, rows = self._model, before.calibration_rows
            fitted = replace(
                setup.fitted(training), intervals=old.intervals, softmaxes=old.softmaxes
            )
        else:
            fitted = self._calibrated(setup, training)
        fitted = replace(fitted, tally=replace(tally, calibration_rows=rows))
        self._adopt(fitted, Importance.of(sample, fitted), self.metadata_ if before else {})
        self._sample = sample

    def _add(
        self, setup: Setup, layer: Partial | None, before: Tally | None, progress: Progress | None
    ) -> tuple[Tally, "_Solved"]:
        """The sums with this batch in them, and their readout."""
        method: Any = setup.plan.method
        problem, unit = setup.problem, setup.mean_weight
        sums = _sums(before, unit) if before else stream.start(method.num_neurons, problem.y)
        forgetting = np.asarray(self._forgetting())
        batch = _Batch(method, key_of(setup.seed), problem, layer, sums, forgetting)
        (solved,) = host.run_jobs(_solve, [batch], devices.workers_for(self.n_jobs), progress)
        new = jax.tree.map(lambda a, b: np.asarray(a, float) - np.asarray(b, float), *solved.sums)
        share = float(new.moments.weight**2 / new.squared_weight / new.moments.rows)
        return Tally(_reweighted(new.moments, unit), float(self.scale), 0, share), solved

    def _memory(self, setup: Setup) -> int:
        """The most rows to calibrate on."""
        rate = min(np.log(self._forgetting()), -1e-12)
        return min(sample_size(setup.problem), int(np.log(_FORGOTTEN) / rate) + 2)

    def _next_sample(self, setup: Setup, before: Tally | None) -> Sample:
        """An even sample of all rows so far or, with forgetting, the latest of them."""
        problem, size, forgetting = setup.problem, self._memory(setup), self._forgetting()
        count, seen = int(problem.num_rows), int(before.sums.rows) if before else 0
        old = getattr(self, "_sample", None) if before else None  # a loaded model has none
        rng = np.random.default_rng([setup.seed, seen])
        rows: Ints = np.arange(count)[: -size - 1 : -1]
        if forgetting == 1:
            rows = sample_rows(problem, np.asarray(problem.weight), rng)
        x, y, weight, _ = Sample.of(problem, rows)
        new = x, y, weight * setup.mean_weight * forgetting ** (count - 1 - rows)
        if old is None:
            return Sample(*new)
        size, fresh = min(size, len(old.x) + len(x)), len(x)
        order = np.arange(size)
        if forgetting == 1:
            fresh = np.clip(rng.binomial(size, count / (count + seen)), size - len(old.x), len(x))
            order = rng.permutation(size)
        pairs = zip(new, (old.x, old.y, old.weight * forgetting**count), strict=True)
        return Sample(*(np.concatenate([a[:fresh], b[: size - fresh]])[order] for a, b in pairs))


class _Batch(NamedTuple):
    method: FixedLayer
    key: Key
    problem: Problem
    layer: Partial | None  # for a first batch, it is drawn
    sums: RunningSums
    forgetting: Any


class _Solved(NamedTuple):
    sums: RunningSums
    layer: Partial
    fit: ridge.LinearFit
    network: Network
    info: Info


def _solve(batch: _Batch, driver: Driver) -> _Solved:
    method, key, problem, layer, sums, forgetting = batch
    layer = layer or driver.run(_draw, method, key, problem)
    sums = stream.add(sums, layer, Block(*problem[:3]), forgetting, driver)
    return _Solved(sums, layer, *driver.run(_read_out, method, layer, sums.total))


def _draw(method: FixedLayer, key: Key, problem: Problem) -> Partial:
    return method.draw(jax.random.split(key, 1)[0], problem)  # an ensemble's first member


def _read_out(
    method: FixedLayer, layer: Partial, sums: StreamSums
) -> tuple[ridge.LinearFit, Network, Info]:
    fit, penalties = stream.solve(method.ridge(inputs=0), sums)
    return fit, *assemble(layer, fit, penalties)


def _held_out(solved: _Solved, sample: Sample, unit: float, inputs: int) -> Floats:
    length, parts = round_up(len(sample.x), _BLOCK_ROWS), (sample.x, sample.y, unit * sample.weight)
    shapes = (length, inputs), (length, sample.y.shape[1]), (length,)
    rows = (padded(part, shape, float_type()) for part, shape in zip(parts, shapes, strict=True))
    blocks = zip(*(np.split(part, length // _BLOCK_ROWS) for part in rows), strict=True)
    with reproducible():
        program = compiler.compiled(ridge.held_out)
        answers = [program((solved.layer, solved.fit), Block(*block)) for block in blocks]
    return np.concatenate(answers, dtype=np.float64)[: len(sample.x)]


def _sums(tally: Tally, unit: float) -> RunningSums:
    """A tally's sums, with `unit` of the caller's weight as 1."""
    moments = _reweighted(tally.sums, 1 / unit)
    exact = StreamSums(moments, moments.weight**2 / (moments.rows * tally.effective_share))
    total = jax.tree.map(lambda part: np.asarray(part, float_type()), exact)
    excess = jax.tree.map(lambda near, part: np.asarray(near - part, near.dtype), total, exact)
    return RunningSums(*jax.device_put((total, excess)))


def _reweighted(sums: Moments, factor: float) -> Moments:
    scaled: Moments = jax.tree.map(lambda part: part * factor, sums)
    return scaled._replace(rows=sums.rows)
