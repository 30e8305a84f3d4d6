"""Hand encoded rows to `fit_ensemble`, and gather honest errors to calibrate on."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jelm.core.ensemble import Weighting, equal_weights
from jelm.core.settings import reproducible
from jelm.core.types import Info, Key, Method, Problem
from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.calibration import probes
from jelm.estimators.calibration.dependence import design_effect
from jelm.estimators.calibration.sample import Estimate, Sample, sample_rows
from jelm.estimators.encoding.encoder import Encoder, Staged, chunks
from jelm.estimators.encoding.targets import OutputScale
from jelm.estimators.fitted import BLOCK_ROWS, Ensemble
from jelm.fitting import Encoded, fit_ensemble
from jelm.runtime import compiler, memory
from jelm.runtime.host import Progress
from jelm.runtime.padding import aligned_zeros, padded, padded_length, padded_width

_LONG_TABLE = 2**16  # rows, from which more columns cost more than compiling does
_LEAST_WITH_TEXT = 24  # inputs, so that a fold that lacks a level keeps its shape


class Plan(NamedTuple):
    """What an estimator's settings ask for."""

    method: Method
    num_members: int = 1
    weighting: Weighting = equal_weights
    pad_columns: bool = True  # a user's own neurons would not know to ignore them

    @property
    def pooled(self) -> bool:
        """Pool ELM holds rows out, tames skewed inputs and gives probabilities by itself."""
        return hasattr(self.method, "unseen_rows")

    def width(self, encoder: Encoder, rows: int) -> int:
        """The number of inputs, with their padding."""
        inputs = len(encoder.sources)
        if not self.pad_columns or rows > _LONG_TABLE:
            return inputs
        return max(padded_width(inputs), _LEAST_WITH_TEXT * bool(encoder.texts))

    def require_memory(self, rows: int, inputs: int, outputs: int) -> None:
        length, size = padded_length(rows), float_type().itemsize
        table = 8 * length * (inputs + 3 * outputs + 8)  # in float64, with a column's scratch
        problem = size * length * (inputs + outputs * (1 + 3 * self.num_members))
        member = self.method.working_bytes(length, inputs, outputs) * size // 4
        work = f"fitting {rows:,} rows of {inputs:,} inputs and {outputs:,} outputs"
        memory.require(table + problem + member, work)


class Training(NamedTuple):
    """Fitted networks, and how they would do on a sample of the rows had they not seen them."""

    ensemble: Ensemble
    info: Info
    sample: Sample
    held_out: Estimate
    inflation: float = 1.0  # true errors are this many times those of `held_out`


def float_type() -> np.dtype[np.floating]:
    """float32, unless the caller has turned on JAX's 64-bit mode."""
    return np.dtype(jax.dtypes.canonicalize_dtype(float))


def key_of(seed: int) -> Key:
    """`jax.random.key(seed)` with JAX's default generator, made without compiling."""
    bits: Any = np.array([0, seed], np.uint32)
    key: Key = jax.random.wrap_key_data(bits, impl="threefry2x32")
    return key


def build_problem(
    plan: Plan,
    encoder: Encoder,
    staged: Staged,
    width: int,
    target: Floats,
    weight: Floats,
    groups: Ints | None,
) -> Problem:
    """Put rows on the device, padded so that tables of similar size compile once."""
    count, inputs, dtype = len(weight), len(encoder.sources), float_type()
    x = aligned_zeros((padded_length(count), width), dtype)
    for rows in chunks(count, inputs):
        x[rows, :inputs] = encoder.encode(staged, rows)
    alike = design_effect(groups, weight / weight.max(), x[:count], target)
    parts = _row_weights(padded(weight / weight.max(), (len(x),), np.float64), alike) | {
        "x": x,
        "y": padded(target, (len(x), target.shape[1]), dtype),
        "design_effect": np.asarray(alike, dtype),
        "groups": None if groups is None else padded(groups, (len(x),), np.int32),
        "num_inputs": np.int32(inputs) if plan.pad_columns else None,
    }
    return Problem(**jax.device_put(parts))


def train(
    plan: Plan,
    problem: Problem,
    scale: OutputScale,
    seed: int,
    n_jobs: int | None,
    progress: Progress | None,
) -> Training:
    key, members, rng = key_of(seed), plan.num_members, np.random.default_rng([seed, 1])
    rows = sample_rows(problem, np.asarray(_honest_rows(plan, key, problem)), rng)
    sample, folds = Sample.of(problem, rows), _probe_folds(plan, problem, rows, rng)
    problems = Encoded([problem] * members + [_without(problem, fold) for fold in folds])
    fitted = fit_ensemble(
        key, problems, plan.method, n_jobs=n_jobs, progress=progress, return_held_out=True
    )
    networks, info, held_out = jax.tree.map(np.asarray, (fitted[0].network, *fitted[1:]))

    def take(tree: Any, which: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[which], tree)

    with reproducible():
        weights = np.asarray(plan.weighting(held_out[:members], problem.y, problem.weight))
    ensemble = Ensemble(take(networks, slice(members)), weights, problem.x.shape[1])
    each = held_out[:members, rows].astype(np.float64)
    mean = scale.bounded(np.einsum("m,mnk->nk", weights, each))
    training = Training(ensemble, take(info, slice(members)), sample, Estimate(mean, each.std(0)))
    if not folds:
        return training

    sums, counts = np.zeros_like(mean), np.zeros((len(rows), 1))
    for probe, fold in enumerate(folds, start=members):
        # An ensemble of a probe's copies has the shape that predicting will compile anyway.
        copies = Ensemble(take(networks, [probe] * members), weights, ensemble.inputs)
        if (unseen := np.isin(rows, fold)).any():
            sums[unseen] += copies.each(sample.x[unseen], BLOCK_ROWS)[0]
            counts[unseen] += 1
    unseen = counts[:, 0] > 0
    answers = np.where(counts > 0, scale.bounded(sums / np.maximum(counts, 1)), mean)
    if problem.groups is not None:
        return training._replace(held_out=Estimate(answers, np.zeros_like(mean)))
    theirs, own = ((sample.y - predicted)[unseen] for predicted in (answers, mean))
    factor = probes.inflation(theirs, own, sample.weight[unseen], members)
    most = probes.most_inflation(training.info, float(problem.effective_rows))
    return training._replace(inflation=min(factor, most))


def _honest_rows(plan: Plan, key: Key, problem: Problem) -> jax.Array:
    if not plan.pooled:
        return problem.weight
    with reproducible():
        return compiler.compiled(_unseen_rows, optimise=False)(plan.method, key, problem)  # type: ignore[no-any-return]


def _unseen_rows(pool: Any, key: Key, problem: Problem) -> jax.Array:
    return pool.unseen_rows(jax.random.split(key, 1)[0], problem)  # type: ignore[no-any-return]


def _probe_folds(plan: Plan, problem: Problem, rows: Ints, rng: np.random.Generator) -> list[Ints]:
    count = int(problem.num_rows)
    if plan.pooled:
        return []
    if problem.groups is not None:
        each = min(plan.num_members, 3)  # an ensemble errs less than one probe does
        return probes.group_folds(np.asarray(problem.groups)[:count], rng) * each
    return probes.row_folds(count, rows)


def _without(problem: Problem, rows: Ints) -> Problem:
    weight = np.array(problem.weight, np.float64)
    weight[rows] = 0
    return problem._replace(**jax.device_put(_row_weights(weight, float(problem.design_effect))))


def _row_weights(weight: Floats, alike: float) -> dict[str, Any]:
    weight = np.where(weight > 0, np.maximum(weight, 1e-20), 0)  # or it could round to nothing
    count = np.count_nonzero(weight)
    effective = max(weight.sum() ** 2 / np.sum(weight**2) / alike, 2)
    parts = {
        "weight": weight / weight.sum() * count,
        "num_rows": count,
        "effective_rows": effective,
    }
    return {name: np.asarray(part, float_type()) for name, part in parts.items()}
