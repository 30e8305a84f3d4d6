"""Solve a problem for every member, and gather honest errors to calibrate on."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from jelm.core.host import available_cores, solve_on_host
from jelm.core.scaling import raise_if_failed
from jelm.core.types import Info, Key, Method, Problem
from jelm.core.weighting import Weighting
from jelm.estimators.arrays import Floats, Ints, Values
from jelm.estimators.ensemble import Ensemble, Estimate
from jelm.estimators.memory import affordable_workers
from jelm.estimators.optimism import MOST_PROBES, inflation, most_inflation, probe_folds
from jelm.estimators.problems import float_type, padded_length, without_rows
from jelm.estimators.targets import OutputScale

Progress: TypeAlias = Callable[[float], None]

SAMPLE_ROWS = 8192
_SAMPLE_CELLS = 2**21


class Plan(NamedTuple):
    """What an estimator's settings ask for."""

    method: Method
    num_members: int = 1
    weighting: Weighting | None = None  # None is the plain average
    optimistic: bool = True  # its held-out predictions flatter it, so probes must measure how much
    unseen_rows: Callable[[Key, Problem], jax.Array] | None = None  # or: honest on these alone
    compress_tails: bool = True  # of skewed inputs, unless the method does so itself


class Sample(NamedTuple):
    """Some training rows, encoded and standardised."""

    x: Floats
    y: Floats
    weight: Floats


class Training(NamedTuple):
    """Fitted networks, and how they would do on a sample of the rows had they not seen them."""

    ensemble: Ensemble
    info: Info
    sample: Sample
    held_out: Estimate
    inflation: float = 1.0  # true errors are this many times those of `held_out`


def train(
    plan: Plan,
    problem: Problem,
    scale: OutputScale,
    seed: int,
    workers: int,
    progress: Progress | None,
) -> Training:
    count, members = int(problem.num_rows), plan.num_members
    keys = member_keys(seed, members + MOST_PROBES)
    usable = problem.weight if plan.unseen_rows is None else plan.unseen_rows(keys[0], problem)
    rows = sample_rows(problem, np.asarray(usable), np.random.default_rng([seed, 1]))
    folds = probe_folds(count, len(rows)) if plan.optimistic else []
    problems = [problem] * members + [without_rows(problem, rows[fold]) for fold in folds]
    jobs = list(zip(keys, problems, strict=False))
    solved = solve_on_host(plan.method, jobs, progress, workers)

    info = stack([solution.info for solution in solved[:members]])
    raise_if_failed(info.status)
    sample = sample_of(problem, rows)
    weights = _member_weights(plan, problem, [solution.held_out for solution in solved[:members]])
    each = np.stack([np.asarray(solution.held_out)[rows] for solution in solved[:members]])
    mean = bounded(np.einsum("m,mnk->nk", weights, each), scale)
    ensemble = Ensemble(stack([solution.network for solution in solved[:members]]), weights)
    training = Training(ensemble, info, sample, Estimate(mean, each.std(axis=0)))
    if not folds:
        return training

    # A probe is run as an ensemble of its own copies, which has a shape that is compiled anyway.
    even = np.full_like(weights, 1 / members)
    probes = [Ensemble(stack([probe.network] * members), even) for probe in solved[members:]]
    answers = [probe(sample.x[fold]).mean for probe, fold in zip(probes, folds, strict=True)]
    unseen = np.concatenate(folds)
    factor = inflation(
        sample.y[unseen] - bounded(np.concatenate(answers), scale),
        sample.y[unseen] - mean[unseen],
        sample.weight[unseen],
        members,
    )
    return training._replace(inflation=min(factor, most_inflation(info, count)))


def workers_for(plan: Plan, rows: int, inputs: int, outputs: int) -> int:
    """How many members can be solved at once. Raises MemoryError if not even one can."""
    length, size = padded_length(rows), float_type().itemsize
    probes = len(probe_folds(rows, min(rows, SAMPLE_ROWS))) if plan.optimistic else 0
    table = 8 * length * (inputs + 3 * outputs + 8)  # in float64, with a column's scratch
    problems = size * length * (inputs + outputs) * (2 + probes)
    answers = size * length * outputs * plan.num_members * (1 if plan.weighting is None else 4)
    each = plan.method.working_bytes(length, inputs, outputs) * size // 4
    wanted = min(available_cores(), plan.num_members + probes)
    work = f"fitting {rows:,} rows of {inputs:,} inputs and {outputs:,} outputs"
    return affordable_workers(table + problems + answers, each, wanted, work)


def member_keys(seed: int, count: int) -> list[Key]:
    """The keys that `fit_ensemble(jax.random.key(seed), ...)` gives its members."""
    return [jax.random.wrap_key_data(bits) for bits in np.asarray(_split(np.uint32(seed), count))]


def sample_size(problem: Problem) -> int:
    width = problem.x.shape[1] + problem.y.shape[1]
    return min(SAMPLE_ROWS, max(_SAMPLE_CELLS // width, 2048))


def sample_rows(problem: Problem, usable: Values, rng: np.random.Generator) -> Ints:
    """The rows to calibrate on, in random order, from those where `usable` is not zero."""
    rows = np.flatnonzero(usable if usable.any() else problem.weight)
    return rng.choice(rows, min(len(rows), sample_size(problem)), replace=False)


def sample_of(problem: Problem, rows: Ints) -> Sample:
    return Sample(*(np.asarray(part)[rows].astype(np.float64) for part in problem[:3]))


def bounded(standard: Floats, scale: OutputScale) -> Floats:
    """Standardised outputs, within the bounds that predictions get."""
    return standard.clip(scale.standardise(scale.low), scale.standardise(scale.high))


def stack(trees: Sequence[Any]) -> Any:
    """Join pytrees along a new leading axis, on the host."""
    return jax.tree.map(lambda *leaves: np.stack([np.asarray(leaf) for leaf in leaves]), *trees)


def _member_weights(plan: Plan, problem: Problem, held_out: Sequence[jax.Array]) -> Floats:
    if plan.weighting is None:
        return np.full(len(held_out), 1 / len(held_out), problem.y.dtype)
    with jax.default_matmul_precision("highest"):
        return np.asarray(jax.jit(plan.weighting)(stack(held_out), problem.y, problem.weight))


@jax.jit(static_argnums=1)
def _split(seed: jax.Array, count: int) -> jax.Array:
    return jax.random.key_data(jax.random.split(jax.random.key(seed), count))
