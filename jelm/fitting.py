"""`fit` and `fit_ensemble`: the one way in, for scripts and estimators alike.

Under `jit`, `vmap` or `grad`, or on a mesh, a fit is one pure program. In a plain call the same
stages are run from Python, so that it uses every core, reports progress and stops on Ctrl-C.

An ensemble's members are solved in turn, on threads, or in lockstep. Under `vmap`, every loop waits
for the slowest member and no branch is skipped. That suits an accelerator, which one member would
leave idle, but not a CPU.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array

from jelm.core.delta import DEFAULT_ROWS
from jelm.core.driver import Driver
from jelm.core.indexing import ceil_div
from jelm.core.loss import INVERSE_LINKS
from jelm.core.model import Model, Weighting, equal_weights, model_of, reported
from jelm.core.neighbours import MOST_QUERIES
from jelm.core.scaling import Units, checked, prepare, raise_if_failed
from jelm.core.settings import reproducible, size
from jelm.core.types import Data, Info, Key, Method, Problem, Solution, checked_method
from jelm.runtime import compiler, devices, host
from jelm.runtime import mesh as meshes
from jelm.runtime.compiler import Stacked, stack, to_numpy
from jelm.runtime.host import Progress
from jelm.runtime.mesh import AnyMesh

MAX_MEMBERS = 10_000
_NO_GRADIENT = (
    "this fit has no gradient: a growing, pruning or pooling method chooses its neurons, and a "
    "choice has no derivative. Differentiate through jelm.elm or jelm.solve_readout, or put "
    "jax.lax.stop_gradient around the fit's arguments."
)


def fit(
    key: Key,
    data: Data,
    method: Method,
    *,
    mesh: Mesh | None = None,
    lockstep: bool | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> tuple[Model, Info]:
    """Fit one network. Pure, and works under `jit` and `vmap`; for `elm`, under `grad` too.

    Args:
        key: the only source of randomness.
        data: the training rows, in raw units. Centre offsets above about 1e4 times a column's
            spread yourself, in float64: float32 cannot hold both.
        method: such as `dt_elm()`.
        mesh: devices over which ELM and OP-ELM spread their rows, and Pool ELM its folds. The
            default is the mesh of `jax.set_mesh`, or the one that the rows are placed on.
        lockstep: whether the fits of a surrounding `vmap` advance together or one after another.
            The default suits the device: together, except on a CPU.
        n_jobs: the most threads for a plain call. The default is one for each core.
        progress: called with the fraction done, about ten times a second, in a plain call.

    Raises:
        ValueError: for bad data. While tracing, bad values cannot raise: they give a negative
            `info.status` and a model that predicts NaN.
    """
    data, spread, device = _checked(key, data, method, mesh, n_jobs)
    accelerated, workers = devices.is_accelerator(device), devices.workers_for(n_jobs)
    if spread is not None or not devices.is_plain_call():
        plan = _Plan(spread, accelerated, accelerated if lockstep is None else lockstep)
        model, info, _ = _fit_traced(plan, key, data, method)
        return model, reported(info)
    with jax.default_device(device):
        problem, units = _prepare_on_host(data, method)
        job = partial(method.solve, key, problem._replace(on_accelerator=accelerated))
        ((network, info, _),) = host.run_jobs([job], workers, progress)
        return jax.device_put((Model(units, network), reported(info)))  # type: ignore[no-any-return]


def fit_ensemble(
    key: Key,
    data: Data,
    method: Method,
    num_members: int = 50,
    *,
    weighting: Weighting = equal_weights,
    mesh: Mesh | None = None,
    chunk_size: int | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    return_held_out: bool = False,
) -> tuple[Any, ...]:
    """Fit and combine networks. Member i is `fit` on `jax.random.split(key, num_members)[i]`.

    Args:
        key, data, method, n_jobs, progress: as in `fit`.
        num_members: static.
        weighting: `equal_weights`, `nnls_weights`, or your own function like them.
        mesh: devices over which to spread the members. The default is as in `fit`.
        chunk_size: how many members advance together under `vmap` on each device. The default is
            one on a CPU, and as many as fit in a quarter of the device's memory elsewhere.
        return_held_out: also return what the weighting saw: each member's leave-one-out
            predictions of the standardised target, shaped (members, rows, outputs). Under a
            link they are logarithms or log-odds, and the weighting saw the predictions.

    Example:
        model, info = jelm.fit_ensemble(key, jelm.Data(x, y), jelm.dt_elm())
    """
    data, spread, device = _checked(key, data, method, mesh, n_jobs)
    count = size("num_members", num_members, most=MAX_MEMBERS)
    if spread is None and devices.is_plain_call():
        with jax.default_device(device):
            problem, units = _prepare_on_host(data, method)
            members = fit_members(key, [problem] * count, method, chunk_size, n_jobs, progress)
            model = combine(units, members, problem, method, weighting)
            model, info, held_out = jax.device_put((model, members.info, members.held_out))
    else:
        chunk = _chunk_size(chunk_size, method, data, device)
        plan = _Plan(spread, devices.is_accelerator(device), chunk > 1, (count, chunk, weighting))
        model, info, held_out = _fit_traced(plan, key, data, method)
        info = reported(info)
    return (model, info, held_out) if return_held_out else (model, info)


def fit_members(
    key: Key,
    problems: list[Problem],
    method: Method,
    chunk_size: int | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    which: slice = slice(None),
) -> Solution:
    """Solve one member for each problem, in a plain call, and stack the results in NumPy.

    The problems differ at most in their row weights. With `which`, only those members are solved.
    """
    devices.refuse_after_fork()
    split = compiler.compiled(_split, optimise=False)
    bits, problems = np.asarray(split(key, np.zeros(len(problems), bool)))[which], problems[which]
    count, device = len(problems), devices.device_of(problems[0])
    problems = [each._replace(on_accelerator=devices.is_accelerator(device)) for each in problems]
    first, workers = problems[0], devices.workers_for(n_jobs)
    together = _chunk_size(chunk_size, method, first, device)
    wrap = partial(jax.random.wrap_key_data, impl=jax.random.key_impl(key))
    solve: Any = method.solve  # in lockstep, its key is a `Stacked`

    if min(together, count) == 1:
        if count > 1 and first.on_accelerator:
            workers = min(workers, most_on_accelerator(method, first, device))
        elif count > 1:
            workers = devices.affordable_workers(_working_bytes(method, first), workers)
        jobs = [partial(solve, wrap(bits[i]), problems[i]) for i in range(count)]
        members: Solution = stack(host.run_jobs(jobs, workers, progress))
    else:
        chunks = meshes.split_evenly(count, ceil_div(count, together))
        jobs = [partial(solve, Stacked(wrap(bits[c])), _stacked(problems, c)) for c in chunks]
        solved = host.run_jobs(jobs, 1, progress)
        members = meshes.rejoin(stack([to_numpy(each, chunks.shape[1]) for each in solved]), count)
    return members._replace(info=reported(members.info))


def combine(
    units: Units, members: Solution, problem: Problem, method: Method, weighting: Weighting
) -> Model:
    """Weigh the members by their held-out predictions, and make one model of them."""
    held_out = jax.device_put(members.held_out)
    linked = method.link != "identity" and weighting is not equal_weights
    with reproducible():
        held_out = INVERSE_LINKS[method.link](held_out) if linked else held_out
        weights = jnp.asarray(weighting(held_out, problem.y, problem.weight), problem.y.dtype)
    weights = weights / weights.sum() if linked else weights  # they average before the link
    if weights.shape != members.held_out.shape[:1]:
        raise ValueError(f"the weighting must return one weight a member, not {weights.shape}")
    return Model(units, members.network, weights)


def _chunk_size(given: int | None, method: Method, rows: Any, device: Any) -> int:
    if given is not None:
        return size("chunk_size", given, most=MAX_MEMBERS)
    accelerated = devices.is_accelerator(device)
    return most_on_accelerator(method, rows, device) if accelerated else 1


def most_on_accelerator(method: Method, rows: Any, device: Any) -> int:
    """How many members `device` has room to solve at once, on a `Data` or a `Problem`."""
    distances = 2 * MOST_QUERIES * min(len(rows.x), DEFAULT_ROWS)  # the Delta Test's large blocks
    each = _working_bytes(method, rows) + distances * rows.x.dtype.itemsize
    return max(devices.accelerator_bytes(device) // each, 1)


def _split(key: Key, members: Array) -> Array:
    return jax.random.key_data(jax.random.split(key, len(members)))


def _working_bytes(method: Method, rows: Any) -> int:
    length, inputs = rows.x.shape
    in_float32 = method.working_bytes(length, inputs, rows.y.size // length)
    return in_float32 * rows.x.dtype.itemsize // 4  # type: ignore[no-any-return]


def _stacked(problems: list[Problem], chunk: Any) -> Problem:
    """The problems of a chunk as one. They differ at most in their row weights."""
    same = all(problem.weight is problems[0].weight for problem in problems)
    names = () if same else ("weight", "num_rows", "effective_rows")
    own = {name: Stacked(stack([getattr(problems[i], name) for i in chunk])) for name in names}
    return problems[0]._replace(**jax.device_put(own))  # or each burst would send them again


def _prepare_on_host(data: Data, method: Method) -> tuple[Problem, Units]:
    devices.refuse_after_fork()
    problem, units, status = compiler.compiled_stage(prepare, data)(data, method)
    raise_if_failed(status)
    return problem, units


class _Plan(NamedTuple):
    """What is static in a traced fit."""

    mesh: AnyMesh | None
    accelerated: bool
    lockstep: bool  # under the caller's `vmap`
    ensemble: tuple[int, int, Weighting] | None = None  # the members, a chunk, and their weighting

    @reproducible()
    def run(self, mesh: AnyMesh | None, key: Key, data: Data, method: Method) -> Any:
        """The model, the info, and an ensemble's held-out predictions."""
        prepared = prepare(data, method)
        problem = prepared.problem._replace(on_accelerator=self.accelerated)
        if self.ensemble is None:
            driver = meshes.MeshDriver(mesh) if mesh else Driver()
            return *model_of(prepared, method.solve(key, problem, driver)), None
        count, chunk_size, weighting = self.ensemble
        of_key = partial(method.solve, problem=problem, driver=Driver())

        def solve(keys: Key) -> Any:
            if chunk_size == 1:
                return lax.map(of_key, keys)
            chunks = meshes.split_evenly(len(keys), ceil_div(len(keys), chunk_size))
            return meshes.rejoin(lax.map(jax.vmap(of_key), keys[chunks]), len(keys))

        keys = jax.random.split(key, count)
        members = meshes.over_members(mesh, solve, keys) if mesh else solve(keys)
        model = combine(prepared.units, members, problem, method, weighting)
        return *model_of(prepared, members, model.member_weights), members.held_out


@partial(jax.jit, static_argnums=0)
def _fit_traced(plan: _Plan, key: Key, data: Data, method: Method) -> Any:
    def program(mesh: AnyMesh | None, *arguments: Any) -> Any:
        refusal = None if method.differentiable else _NO_GRADIENT
        return meshes.sweep(partial(plan.run, mesh), plan.lockstep, refusal)(*arguments)

    return meshes.on_devices(plan.mesh, program, key, data, method)


def _checked(key: Key, data: Data, method: Method, mesh: Mesh | None, n_jobs: Any) -> Any:
    """The checked data, and the mesh and the device to fit on."""
    if not hasattr(key, "dtype"):
        raise TypeError(f"the first argument must be a key such as jax.random.key(0), not {key!r}")
    checked_method(method)
    devices.workers_for(n_jobs)  # a bad value is refused while tracing too
    data = checked(data)
    return data, mesh or meshes.mesh_in_use((data, key, method)), devices.device_of(data)
