"""A plain ELM batch by batch: each adds to the sums from which the readout is solved."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jelm.core import fixed
from jelm.core.driver import Driver
from jelm.core.host import solve_on_host
from jelm.core.moments import Moments
from jelm.core.neurons import sigmoid
from jelm.core.types import Key, Problem
from jelm.estimators.arrays import Floats
from jelm.estimators.base import Estimator, Setup, assemble
from jelm.estimators.ensemble import Ensemble, Estimate
from jelm.estimators.examples import Examples, seed_of
from jelm.estimators.fitted import Tally
from jelm.estimators.importance import Importance
from jelm.estimators.labels import Labels
from jelm.estimators.problems import build_problem, float_type, padded_problem
from jelm.estimators.training import (
    Progress,
    Sample,
    Training,
    bounded,
    member_keys,
    sample_of,
    sample_rows,
    sample_size,
    stack,
    workers_for,
)

_BLOCK_ROWS = 512  # one compiled shape, however the sample grows


class Incremental(Estimator):
    """An estimator whose method is a `FixedLayer`. To it, `fit` is a first batch."""

    scale: float

    def _learn(self, setup: Setup, progress: Progress | None) -> None:
        method: Any = setup.plan.method
        neurons = method.draw(member_keys(setup.seed, 1)[0], setup.problem)
        self._take_batch(setup, np.asarray(neurons), None, progress)

    def _continue(self, examples: Examples) -> Self:
        """Take a further batch, with the first one's encoding, scaling and neurons."""
        self._checked_rows(examples.rows)
        fitted, plan, tally = self._model, self._plan(), self._tally()
        method: Any = plan.method
        neurons = np.asarray(jax.tree.leaves(fitted.ensemble.members)[0][0])
        if (len(neurons), tally.scale) != (method.num_neurons, self.scale):
            raise ValueError("num_neurons and scale cannot change between batches: call fit again")
        if len(examples.targets) != (expected := len(fitted.labels or fitted.intervals)):
            raise ValueError(f"y has {len(examples.targets)} targets, but it had {expected} before")
        examples = self._reweigh(examples, fitted.labels)
        weight, encoder = examples.weight, fitted.encoder
        if len(weight) == 0:
            return self
        workers_for(plan, len(weight), len(encoder.sources), len(fitted.scale.centre))
        outputs = self._outputs(examples, fitted.labels)
        staged, scale = encoder.stage(examples.rows), fitted.scale.widened(outputs)
        encoder.warn_if_drifted(staged)
        problem = build_problem(encoder, staged, scale.standardise(outputs), weight)
        seed, labels, flat = seed_of(self.random_state), fitted.labels, fitted.flat_target
        setup = Setup(plan, seed, 1, encoder, labels, scale, problem, weight.mean(), flat)
        self._take_batch(setup, neurons, tally, None)
        return self

    def _begin(self, examples: Examples, labels: tuple[Labels, ...]) -> Self:
        self._learn(self._set_up(examples, labels), None)
        return self

    def _tally(self) -> Tally:
        if (tally := self._model.tally) is None:
            raise ValueError("this model holds no sums to add a batch to")
        return tally

    def _take_batch(
        self, setup: Setup, neurons: Floats, before: Tally | None, progress: Progress | None
    ) -> None:
        sums = _measure(neurons, setup, progress)
        rng = np.random.default_rng([setup.seed, int(before.sums.rows) if before else 0])
        problem = setup.problem
        sample = sample_of(problem, sample_rows(problem, np.asarray(problem.weight), rng))
        sample = sample._replace(weight=sample.weight * setup.mean_weight)
        if before is not None:
            if (kept := getattr(self, "_sample", None)) is not None:  # a loaded model has none
                counts = int(before.sums.rows), int(sums.rows)
                sample = _merge(kept, sample, counts, sample_size(problem), rng)
            sums = jax.tree.map(np.add, before.sums, sums)
        training = _read_out(setup, neurons, sums, sample)
        fitted, rows = assemble(setup, training), len(sample.x)
        if before is not None and rows < before.calibration_rows:
            old, rows = self._model, before.calibration_rows
            fitted = replace(fitted, intervals=old.intervals, softmaxes=old.softmaxes)
        else:
            fitted = self._calibrated(fitted, training)
        fitted = replace(fitted, tally=Tally(sums, float(self.scale), rows))
        self._adopt(fitted, Importance.of(sample, fitted), self.metadata_ if before else {})
        self._sample = sample


class _Summing(NamedTuple):
    """Passes for a method, so that the host sums a long batch in bursts that can be stopped."""

    neurons: Any

    def solve(self, key: Key, problem: Problem, driver: Driver) -> Moments:
        return fixed.layer_moments(sigmoid, self.neurons, problem, driver)


def _measure(neurons: Floats, setup: Setup, progress: Progress | None) -> Moments:
    summing: Any = _Summing(neurons.astype(float_type()))
    no_key: Any = None
    (sums,) = solve_on_host(summing, [(no_key, setup.problem)], progress, workers=1)
    return _reweighted(
        jax.tree.map(lambda part: np.asarray(part, np.float64), sums), setup.mean_weight
    )


def _reweighted(sums: Moments, factor: float) -> Moments:
    scaled: Moments = jax.tree.map(lambda part: part * factor, sums)
    return scaled._replace(rows=sums.rows)


def _read_out(setup: Setup, neurons: Floats, sums: Moments, sample: Sample) -> Training:
    method: Any = setup.plan.method
    dtype, unit = float_type(), float(sums.rows) / float(sums.weight)
    narrowed = jax.tree.map(
        lambda part: np.asarray(part, dtype), (neurons, _reweighted(sums, unit))
    )
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(sample.x), _BLOCK_ROWS)]
    with jax.default_matmul_precision("highest"):
        linear, info = method.read_out(*narrowed)
        answers = [
            _held_out(linear, padded_problem(x, y, unit * weight, _BLOCK_ROWS))
            for x, y, weight in ([part[block] for part in sample] for block in blocks)
        ]
    mean = bounded(np.concatenate(answers, dtype=np.float64)[: len(sample.x)], setup.scale)
    ensemble = Ensemble(stack([linear.network]), np.ones(1, dtype))
    return Training(ensemble, stack([info]), sample, Estimate(mean, np.zeros_like(mean)))


@jax.jit
def _held_out(linear: fixed.LinearFit, problem: Problem) -> jax.Array:
    return fixed.held_out(linear, problem, Driver())


def _merge(
    old: Sample, new: Sample, seen: tuple[int, int], size: int, rng: np.random.Generator
) -> Sample:
    """An even, shuffled sample of two runs of rows, from such a sample of each."""
    size = min(size, len(old.x) + len(new.x))
    fresh = np.clip(rng.binomial(size, seen[1] / sum(seen)), size - len(old.x), len(new.x))
    order = rng.permutation(size)
    pairs = zip(old, new, strict=True)
    return Sample(*(np.concatenate([a[: size - fresh], b[:fresh]])[order] for a, b in pairs))
