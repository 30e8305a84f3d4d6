"""Spread a fit over several devices: its rows, or an ensemble's members."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jelm.core.driver import Block, Driver, Result, Shared
from jelm.core.indexing import ceil_div, pad_rows, round_up
from jelm.core.types import Key

AnyMesh = Mesh | AbstractMesh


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


def on_every_device(
    mesh: AnyMesh | None, function: Callable[..., Result], *arguments: Any
) -> Result:
    """Give each device all of the arguments, and run `function` there. All must get one result."""
    if mesh is None:
        return function(*arguments)
    whole = PartitionSpec()
    if mesh.explicit_axes:
        arguments = jax.sharding.reshard(arguments, NamedSharding(mesh, whole))
    # Each device loops for as long as its own members need, which `check_vma` would refuse.
    spread = jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return spread(*arguments)


class MeshDriver(Driver):
    """Inside `on_every_device`, gives each device an equal share of the rows, or of the jobs."""

    def __init__(self, mesh: AnyMesh) -> None:
        self.mesh = mesh

    def sum_rows(
        self, measure: Callable[[Shared, Block], Result], shared: Shared, rows: Block
    ) -> Result:
        part = super().sum_rows(measure, shared, self._own_share(rows))
        return lax.psum(part, self.mesh.axis_names)  # type: ignore[no-any-return]

    def map_rows(
        self, transform: Callable[[Shared, Block], Array], shared: Shared, rows: Block
    ) -> Array:
        part = super().map_rows(transform, shared, self._own_share(rows))
        return lax.all_gather(part, self.mesh.axis_names, tiled=True)[: len(rows.x)]  # type: ignore[no-any-return]

    def map(self, jobs: Sequence[Callable[[Array, Driver], Any]], count: int) -> list[Any]:
        def solve(indices: Array) -> Any:
            return lax.map(lambda index: [job(index, Driver()) for job in jobs], indices)

        return list(over_members(self.mesh, solve, jnp.arange(count, dtype="int32")))

    def _own_share(self, rows: Block) -> Block:
        padded = pad_rows(rows, round_up(len(rows.x), self.mesh.size))
        shares = jax.tree.map(lambda a: a.reshape(self.mesh.size, -1, *a.shape[1:]), padded)
        return Block(*(part[lax.axis_index(self.mesh.axis_names)] for part in shares))


def over_members(mesh: AnyMesh, solve: Callable[[Key], Result], keys: Key) -> Result:
    """Inside `on_every_device`, solve a share of the members on each device, and gather all."""
    own = split_evenly(keys, mesh.size)[lax.axis_index(mesh.axis_names)]
    return rejoin(lax.all_gather(solve(own), mesh.axis_names), len(keys))  # type: ignore[no-any-return]


def split_evenly(keys: Key, parts: int) -> Key:
    """Reshape `keys` to (parts, each), repeating the last key to fill them."""
    each = ceil_div(len(keys), parts)
    return keys[jnp.minimum(jnp.arange(parts * each), len(keys) - 1).reshape(parts, each)]


def rejoin(parts: Any, count: int) -> Any:
    """Undo `split_evenly`, on the results."""
    return jax.tree.map(lambda array: lax.collapse(array, 0, 2)[:count], parts)
