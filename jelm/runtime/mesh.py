"""Spread a fit over several devices: its rows, or an ensemble's members."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, ManualAxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jelm.core.driver import Block, Driver, Result
from jelm.core.indexing import ceil_div, pad_rows, round_up
from jelm.core.types import Key

AnyMesh = Mesh | AbstractMesh
# Each device loops for as long as its own members need, which `check_vma` would refuse.
_shard_map: Any = partial(jax.shard_map, check_vma=False)


def mesh_in_use(arrays: Any) -> AnyMesh | None:
    """The mesh of `jax.set_mesh`, or else the one that some of `arrays` are placed on."""
    ambient = jax.sharding.get_abstract_mesh()
    if not ambient.empty:
        return None if ambient.manual_axes else ambient
    for leaf in jax.tree.leaves(arrays):
        if isinstance(leaf, jax.core.Tracer):
            if (mesh := jax.typeof(leaf).sharding.mesh).explicit_axes:
                return mesh  # type: ignore[no-any-return]
        elif isinstance(getattr(leaf, "sharding", None), NamedSharding):
            return leaf.sharding.mesh  # type: ignore[no-any-return]
    return None


def on_devices(mesh: AnyMesh | None, program: Callable[..., Result], *arguments: Any) -> Result:
    """Run `program(mesh, *arguments)` on every device. All get the arguments, and one result.

    Where the caller's `vmap` or `shard_map` has shared out the devices, the program gets no mesh.
    """
    whole = PartitionSpec()
    if mesh is None:
        return _on_own_device(partial(program, None), arguments)
    if mesh.explicit_axes:
        arguments = jax.sharding.reshard(arguments, NamedSharding(mesh, whole))
    if _taken_by_vmap(mesh):
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):  # so that constants are on it too
            return sweep(partial(program, None))(*arguments)  # type: ignore[no-any-return]
    spread = _shard_map(partial(program, mesh), mesh=mesh, in_specs=whole, out_specs=whole)
    return spread(*arguments)  # type: ignore[no-any-return]


def sweep(function: Any, lockstep: bool = True, refusal: str | None = None) -> Any:
    """`function`, whose calls under `vmap` go in turn unless in `lockstep`.

    If the batch is sharded over explicit axes, each device takes the calls that it holds. Given
    a `refusal`, asking for a derivative raises it.
    """
    function = jax.jit(function)  # so that it is traced only once
    swept, each = custom_vmap(function), function if lockstep else sequential_vmap(function)

    @swept.def_vmap
    def of_batch(size: int, batched: Any, *arguments: Any) -> Any:
        mapped = jax.vmap(each, jax.tree.map(lambda flag: 0 if flag else None, tuple(batched)))
        leaves = compress(jax.tree.leaves(arguments), jax.tree.leaves(batched))
        sharding = jax.typeof(next(leaves)).sharding
        if sharding.spec[0] is not None:
            own = PartitionSpec(sharding.spec[0])
            specs = jax.tree.map(lambda flag: own if flag else PartitionSpec(), tuple(batched))
            mapped = _shard_map(mapped, mesh=sharding.mesh, in_specs=specs, out_specs=own)
        results = sweep(mapped, lockstep)(*arguments)  # there may be a further `vmap` around this
        return results, jax.tree.map(lambda _: True, results)

    def derivative(primals: Any, tangents: Any) -> Any:  # `custom_vmap` has none in reverse
        if refusal:
            raise TypeError(refusal)
        # Under `vmap`, every result must be batched here as it is above, even a constant one.
        batched = sweep(lambda *_: jnp.array(True))(*lax.stop_gradient(primals))
        results, slopes = jax.jvp(function, primals, tangents)
        return jax.tree.map(lambda a: jnp.where(batched, a, a), results), slopes

    guarded = jax.custom_jvp(swept)
    guarded.defjvp(derivative)
    return guarded


def _taken_by_vmap(mesh: AnyMesh) -> bool:
    """JAX tells this only by refusing a `shard_map` over the same axes."""
    options: dict[str, Any] = {"in_specs": (), "out_specs": (), "axis_names": set(mesh.axis_names)}
    try:
        jax.eval_shape(jax.shard_map(lambda: (), mesh=mesh, **options))
    except ValueError:
        return True
    return False


def _on_own_device(function: Callable[..., Result], arguments: Any) -> Result:
    """Under `shard_map`, a loop that starts from a constant must not come to vary by device.

    Nearly all of jelm's do, and so may a user's. `function` never talks to other devices, so we
    hide from it which arguments vary, and mark all of its results as varying.
    """
    axes = frozenset().union(*(jax.typeof(leaf).mat.varying for leaf in jax.tree.leaves(arguments)))
    if not axes:
        return function(*arguments)

    def hide(leaf: Array) -> Any:  # `pcast` makes a gradient add up over the devices
        leaf = lax.pcast(leaf, tuple(axes - jax.typeof(leaf).mat.varying), to="varying")
        return _retype.bind(leaf, axes=frozenset())

    results = function(*jax.tree.map(hide, arguments))
    return jax.tree.map(partial(_retype.bind, axes=axes), results)  # type: ignore[no-any-return]


def _retyped(aval: Any, axes: frozenset[str]) -> Any:
    sharding = aval.sharding.update(mesh=jax.sharding.get_abstract_mesh())  # a constant has none
    return aval.update(sharding=sharding, manual_axis_type=ManualAxisType(varying=axes))


# The identity, whose result has the type of a value that varies over `axes`.
_retype = Primitive("retype")
_retype.def_abstract_eval(_retyped)
mlir.register_lowering(_retype, lambda _, array, axes: [array])
batching.defvectorized(_retype)
ad.deflinear2(_retype, lambda out, a, axes: [_retype.bind(out, axes=a.aval.mat.varying)])


class MeshDriver(Driver):
    """Inside `on_devices`, gives each device an equal share of the rows, or of the jobs."""

    def __init__(self, mesh: AnyMesh) -> None:
        self.mesh = mesh

    def sum_rows(self, measure: Any, shared: Any, rows: Block) -> Any:
        part = super().sum_rows(measure, shared, self._own_share(rows))
        return lax.psum(part, self.mesh.axis_names)

    def map_rows(self, transform: Any, shared: Any, rows: Block) -> Any:
        part = super().map_rows(transform, shared, self._own_share(rows))
        return lax.all_gather(part, self.mesh.axis_names, tiled=True)[: len(rows.x)]

    def map(self, jobs: Sequence[Callable[[Array, Driver], Any]], count: int) -> list[Any]:
        solve = partial(lax.map, lambda index: [job(index, Driver()) for job in jobs])
        return list(over_members(self.mesh, solve, jnp.arange(count, dtype="int32")))

    def _own_share(self, rows: Block) -> Block:
        padded = pad_rows(rows, round_up(len(rows.x), self.mesh.size))
        shares = jax.tree.map(lambda a: a.reshape(self.mesh.size, -1, *a.shape[1:]), padded)
        return Block(*(part[lax.axis_index(self.mesh.axis_names)] for part in shares))


def over_members(mesh: AnyMesh, solve: Callable[[Key], Result], keys: Key) -> Result:
    """Inside `on_devices`, solve a share of the members on each device, and gather all."""
    own = keys[split_evenly(len(keys), mesh.size)][lax.axis_index(mesh.axis_names)]
    return rejoin(lax.all_gather(solve(own), mesh.axis_names), len(keys))  # type: ignore[no-any-return]


def split_evenly(count: int, parts: int) -> Any:
    """The indices below `count`, shaped (parts, each). The last is repeated to fill them."""
    return np.minimum(np.arange(parts * ceil_div(count, parts)), count - 1).reshape(parts, -1)


def rejoin(parts: Any, count: int) -> Any:
    """Undo `split_evenly`, on the results."""
    return jax.tree.map(lambda a: a.reshape(len(a) * a.shape[1], *a.shape[2:])[:count], parts)
