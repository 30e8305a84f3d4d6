"""`fit` and `fit_ensemble`: any method, on one device or many."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from jelm.core.driver import Driver, ceil_div
from jelm.core.model import Model
from jelm.core.scaling import Prepared, checked, prepare, raise_if_failed
from jelm.core.settings import size
from jelm.core.types import Data, Info, Key, Method, Problem, Solution
from jelm.core.weighting import Weighting, equal_weights

MAX_MEMBERS = 10_000
_ACCELERATOR_BYTES = 2**32  # for the members that advance together


def fit(
    key: Key, data: Data, method: Method, *, mesh: Mesh | None = None, lockstep: bool | None = None
) -> tuple[Model, Info]:
    """Fit one network. Pure, and works under `jit` and `vmap`.

    Args:
        key: the only source of randomness.
        data: the training rows, in raw units. Centre offsets above about 1e4 times a column's
            spread yourself, in float64: float32 cannot hold both.
        method: such as `dt_elm()`.
        mesh: devices over which ELM, OP-ELM and Pool ELM spread their rows.
        lockstep: whether the fits of a surrounding `vmap` advance together or one after another.
            The default suits the backend: together, except on a CPU.

    Raises:
        ValueError: for bad data. While tracing, bad values cannot raise: they give a negative
            `info.status` and a model that predicts NaN.
    """
    _check_arguments(key, method)
    if lockstep is None:
        lockstep = _on_accelerator()
    model, info = _fit(key, checked(data), method, _plain(mesh), lockstep)
    raise_if_failed(info.status)
    return model, info


def fit_ensemble(
    key: Key,
    data: Data,
    method: Method,
    num_members: int = 50,
    *,
    weighting: Weighting = equal_weights,
    mesh: Mesh | None = None,
    chunk_size: int | None = None,
) -> tuple[Model, Info]:
    """Fit and combine networks. Member i is `fit` on `jax.random.split(key, num_members)[i]`.

    Args:
        key, data, method: as in `fit`.
        num_members: static.
        weighting: `equal_weights`, `nnls_weights`, or your own function like them.
        mesh: devices over which to spread the members.
        chunk_size: how many members advance together under `vmap` on each device. The default is
            one on a CPU, and as many as fit in 4 GiB elsewhere.
    """
    _check_arguments(key, method)
    data, num_members = checked(data), size("num_members", num_members, most=MAX_MEMBERS)
    chunk_size = _default_chunk_size(data, method) if chunk_size is None else chunk_size
    chunk_size = size("chunk_size", chunk_size, most=MAX_MEMBERS)
    model, info = _fit_ensemble(key, data, method, num_members, weighting, _plain(mesh), chunk_size)
    raise_if_failed(info.status)
    return model, info


def solve(key: Key, problem: Problem, method: Method, driver: Driver) -> Solution:
    """Run a method at full float32 precision, which accelerators do not use unless asked."""
    with jax.default_matmul_precision("highest"):
        return method.solve(key, problem, driver)


@functools.partial(jax.jit, static_argnames="weighting")
def combine(prepared: Prepared, members: Solution, weighting: Weighting) -> tuple[Model, Info]:
    """Make one model of stacked solutions."""
    problem = prepared.problem
    with jax.default_matmul_precision("highest"):
        weights = weighting(members.held_out, problem.y, problem.weight)
    weights = jnp.asarray(weights, problem.y.dtype)
    if weights.shape != members.info.status.shape:
        raise ValueError(f"the weighting must return one weight a member, not {weights.shape}")
    return Model(prepared.units, members.network, weights), _with_faults(members.info, prepared)


@functools.partial(jax.jit, static_argnames=("mesh", "lockstep"))
def _fit(
    key: Key, data: Data, method: Method, mesh: Mesh | None, lockstep: bool
) -> tuple[Model, Info]:
    def fit_one(key: Key, data: Data, method: Method) -> tuple[Model, Info]:
        prepared = prepare(data, method)
        solution = solve(key, prepared.problem, method, Driver(mesh))
        return Model(prepared.units, solution.network), _with_faults(solution.info, prepared)

    result: tuple[Model, Info] = (fit_one if lockstep else sequential_vmap(fit_one))(
        key, data, method
    )
    return result


@functools.partial(jax.jit, static_argnames=("num_members", "weighting", "mesh", "chunk_size"))
def _fit_ensemble(
    key: Key,
    data: Data,
    method: Method,
    num_members: int,
    weighting: Weighting,
    mesh: Mesh | None,
    chunk_size: int,
) -> tuple[Model, Info]:
    prepared, keys = prepare(data, method), jax.random.split(key, num_members)
    solve_members = functools.partial(_solve_in_chunks, chunk_size=chunk_size)
    if mesh is None:
        members = solve_members(keys, prepared.problem, method)
    else:
        members = _solve_on_mesh(mesh, solve_members, keys, prepared.problem, method)
    result: tuple[Model, Info] = combine(prepared, members, weighting)
    return result


def _solve_in_chunks(keys: Key, problem: Problem, method: Method, chunk_size: int) -> Any:
    solve_one = functools.partial(solve, driver=Driver())
    if chunk_size == 1:  # and one at a time under a surrounding vmap too
        return lax.map(lambda key: sequential_vmap(solve_one)(key, problem, method), keys)
    chunks = _deal(keys, ceil_div(len(keys), chunk_size))
    solved = lax.map(jax.vmap(lambda key: solve_one(key, problem, method)), chunks)
    return _gather(solved, len(keys))


def _solve_on_mesh(mesh: Mesh, solve_members: Any, keys: Key, *shared: Any) -> Any:
    def on_device(hand: Key, shared: Any) -> Any:
        return lax.all_gather(solve_members(hand[0], *shared), mesh.axis_names)

    specs = PartitionSpec(mesh.axis_names), PartitionSpec()
    # Each device loops for as long as its own members need, which `check_vma` would refuse.
    spread = jax.shard_map(
        on_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )
    return _gather(spread(_deal(keys, mesh.size), shared), len(keys))


def _deal(keys: Key, hands: int) -> Key:
    """Cut `keys` into equal hands, repeating the last key to fill them."""
    each = ceil_div(len(keys), hands)
    return keys[jnp.minimum(jnp.arange(hands * each), len(keys) - 1).reshape(hands, each)]


def _gather(hands: Any, count: int) -> Any:
    return jax.tree.map(lambda array: lax.collapse(array, 0, 2)[:count], hands)


def _with_faults(info: Info, prepared: Prepared) -> Info:
    return info._replace(status=jnp.where(prepared.status < 0, prepared.status, info.status))


def _on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def _default_chunk_size(data: Data, method: Method) -> int:
    if not _on_accelerator():
        return 1
    rows, inputs = jnp.shape(data.x)
    each = method.working_bytes(rows, inputs, jnp.size(data.y) // rows)
    return min(max(_ACCELERATOR_BYTES // each, 1), MAX_MEMBERS)


def _plain(mesh: Mesh | None) -> Mesh | None:
    """The same devices with automatic axes, so that no array's type has to name the mesh."""
    return None if mesh is None else Mesh(mesh.devices, mesh.axis_names)


def _check_arguments(key: Array, method: Method) -> None:
    if not hasattr(key, "dtype"):
        raise TypeError(f"the first argument must be a key such as jax.random.key(0), not {key!r}")
    if not hasattr(method, "solve"):
        raise TypeError(f"method must be a value such as jelm.dt_elm(), not {method!r}")
