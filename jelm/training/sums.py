"""A plain ELM on the running sums that `jelm.online_elm` uses, solved and calibrated afresh."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.tree_util import Partial

from jelm.core.driver import Block
from jelm.core.fixed import FixedLayer, assemble
from jelm.core.indexing import round_up
from jelm.core.lstsq import ridge
from jelm.core.lstsq.moments import Moments, RunningSums, StreamSums, add_batch, no_sums
from jelm.core.model import Model
from jelm.core.scaling import Units
from jelm.core.types import Key, Problem
from jelm.runtime import compiler, devices, host
from jelm.runtime.compiler import padded
from jelm.tabular.cells import Floats, Ints
from jelm.tabular.fitted import BatchSums, Fitted
from jelm.tabular.targets import OutputScale
from jelm.tabular.uncertainty import Estimate, Sample
from jelm.training.calibration import HeldOut, calibrated, sample_rows, sample_size, usage_rows
from jelm.training.encoding import EncodedTable, Spec, float_type
from jelm.training.examples import Examples

_BLOCK_ROWS = 512  # one compiled shape, however the sample grows
BITS = 40  # a batch lighter than the sums by more would be lost in their rounding
_FORGOTTEN = 1e-3  # of its weight is left to a row when it leaves the calibration sample
_CHANCE_ROWS = 5  # of a class, that an even sample may lack


class Stream(NamedTuple):
    """A model, and the rows that it needs between batches. Those are never saved."""

    fitted: Fitted
    sample: Sample | None = None  # to calibrate on
    first_rows: Examples | None = None  # all the rows so far, while the encoding may change


def with_sums(spec: Spec, fitted: Fitted, table: EncodedTable, sample: Sample) -> Stream:
    """A model that was fitted on `table` as a whole, made ready for more batches."""
    sums = _added(spec, fitted, layer_of(fitted), table, len(sample.x))
    # Sums cannot hold a group out, so later batches are calibrated without these rows.
    kept = sample._replace(weight=sample.weight * table.mean_weight)
    return Stream(replace(fitted, sums=sums), kept if sample.groups is None else None)


def first_batch(spec: Spec, key: Key, fitted: Fitted, table: EncodedTable, seed: int) -> Stream:
    """Draw the neurons that `fit_ensemble` would, and solve their readout from the sums alone."""
    if table.problem.groups is not None:
        raise ValueError("groups and forgetting cannot be used together")
    if fitted.linear:
        raise ValueError("forgetting cannot be used with time or direct_links")
    layer = compiler.compiled(_draw, optimise=False)(spec.method, key, table.problem)
    return next_batch(spec, Stream(fitted), table, seed, layer)


@host.blas_limit(1)
def next_batch(spec: Spec, old: Stream, table: EncodedTable, seed: int, layer: Any) -> Stream:
    """Add `table` to the sums, solve the readout from them, and calibrate again."""
    fitted, before = old.fitted, old.fitted.sums
    inputs, outputs = table.problem.x.shape[1], table.problem.y.shape[1]
    sample, earlier = _next_sample(spec, table, old, seed), 0
    sums = _added(spec, fitted, layer, table, len(sample.x))
    enough = True
    if before:
        earlier = before.calibration_rows
        enough = len(sample.x) >= min(earlier, memory_rows(spec, table.problem))
        enough &= not fitted.labels or _has_every_class(sample, sums.sums, fitted.scale)
    sums = sums if enough else replace(sums, calibration_rows=earlier)
    unit = float(sums.sums.weight / sums.sums.rows)
    solve = compiler.compiled(_read_out)
    fit, network, info = solve(spec.method, layer, _running_sums(sums, unit).total)
    network, info = compiler.stack([(network, info)])
    model = Model(Units.identity(inputs, outputs, float_type()), network, np.ones(1, float_type()))  # type: ignore[arg-type]
    usage = usage_rows(sample.x, sample.weight, fitted.encoder)
    fitted = replace(fitted, model=model, info=info, sums=sums, usage=usage)
    if enough:
        mean = fitted.scale.bounded(_held_out((layer, fit), sample, unit, inputs))
        fitted = calibrated(fitted, HeldOut(sample, Estimate(mean, 0 * mean)), spec.method)
    return Stream(fitted, sample)


def memory_rows(spec: Spec, problem: Problem) -> int:
    """The most rows to calibrate on."""
    rate = min(np.log(spec.forgetting or 1), -1e-12)
    return min(sample_size(problem), int(np.log(_FORGOTTEN) / rate) + 2)


def neuron_scale(spec: Spec) -> float:
    return float(cast(FixedLayer, spec.method).family.settings[0])


def _draw(method: FixedLayer, key: Key, problem: Problem) -> Partial:
    return method.draw(jax.random.split(key, 1)[0], problem)


def _added(spec: Spec, fitted: Fitted, layer: Partial, table: EncodedTable, rows: int) -> BatchSums:
    """The model's sums, if it has any, with `table` in them. So many `rows` will calibrate it."""
    problem, unit, before = table.problem, table.mean_weight, fitted.sums
    sums = no_sums(len(layer.args[0]), problem.y)
    if before:
        sums = _running_sums(before, unit / _to_unit_of(table, before))
    add = Partial(add_batch, sums, layer, problem.block, np.asarray(spec.forgetting))
    (sums,) = host.run_jobs([add], devices.workers_for(spec.n_jobs))
    new = jax.tree.map(lambda a, b: np.asarray(a, float) - np.asarray(b, float), *sums)
    share = new.moments.weight**2 / new.squared_weight / new.moments.rows
    share, moments = float(share) / float(problem.design_effect), _reweighted(new.moments, unit)
    return BatchSums(moments, neuron_scale(spec), rows, share, table.weight_exponent)


def _next_sample(spec: Spec, table: EncodedTable, stream: Stream, seed: int) -> Sample:
    """An even sample of all rows so far or, with forgetting, the latest of them."""
    problem, size = table.problem, memory_rows(spec, table.problem)
    forgetting, before, old = spec.forgetting or 1, stream.fitted.sums, stream.sample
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
    return 2.0 ** max(before.weight_exponent - table.weight_exponent, -2 * BITS)


def layer_of(fitted: Fitted) -> Partial:
    network: Any = cast(Model, fitted.model).network
    return Partial(network.activate, np.asarray(network.neurons[0], float_type()))


def _read_out(method: FixedLayer, layer: Partial, sums: StreamSums) -> tuple[Any, ...]:
    fit, penalties = method.ridge(inputs=0).fit_sums(sums)
    return fit, *assemble(layer, fit, penalties)


def _held_out(solved: tuple[Partial, Any], sample: Sample, unit: float, inputs: int) -> Floats:
    length, parts = round_up(len(sample.x), _BLOCK_ROWS), (sample.x, sample.y, sample.weight / unit)
    shapes = (length, inputs), (length, sample.y.shape[1]), (length,)
    rows = (padded(part, shape, float_type()) for part, shape in zip(parts, shapes, strict=True))
    blocks = zip(*(np.split(part, length // _BLOCK_ROWS) for part in rows), strict=True)
    answers = [compiler.compiled(ridge.held_out)(solved, Block(*block)) for block in blocks]
    return np.concatenate(answers, dtype=np.float64)[: len(sample.x)]


def _running_sums(sums: BatchSums, unit: float) -> RunningSums:
    """The sums for the device, with `unit` of the caller's weight as 1."""
    moments = _reweighted(sums.sums, 1 / unit)
    exact = StreamSums(moments, moments.weight**2 / (moments.rows * sums.effective_share))
    total = jax.tree.map(lambda part: np.asarray(part, float_type()), exact)
    excess = jax.tree.map(lambda near, part: np.asarray(near - part, near.dtype), total, exact)
    return RunningSums(*jax.device_put((total, excess)))


def _reweighted(sums: Moments, factor: float) -> Moments:
    scaled: Moments = jax.tree.map(lambda part: part * factor, sums)
    return scaled._replace(rows=sums.rows)


def _has_every_class(sample: Sample, sums: Moments, scale: OutputScale) -> bool:
    """Whether each class has at least half the share in `sample` that it has in all the rows.

    A loaded model's sample holds only the rows since then, which may all be of one class.
    """
    means = np.average(sample.y, axis=0, weights=sample.weight), np.asarray(sums.y / sums.weight)
    shares = np.array(means) * scale.spread + scale.centre
    in_sample, in_all = np.hstack([shares, 1 - shares])
    return bool(np.all(in_sample >= in_all / 2 - _CHANCE_ROWS / len(sample.y)))
