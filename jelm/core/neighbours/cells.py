"""Points kept in order along the direction in which they spread most, so that far ones are skipped.

Two points are at least as far apart as they are along any one direction. So a cell, which is a run
of points in that order, has a bound: no point past its end is nearer to a query than that end is.
A new axis only lengthens distances, so an order made with fewer axes still gives true bounds.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jelm.core import lockstep
from jelm.core.indexing import paste, round_up, take
from jelm.core.settings import pytree, static

LANES = 128  # point i is in lane i mod LANES; the number of points divides by this
_CELL = 6 * LANES  # points
SORTED_AXES = 16  # more axes than these seldom turn the direction
_FEW_POINTS = 1024  # up to which one cell holds them all
_LEVELS = 2**16  # of a position, which shares a 32-bit sort key with an index


@pytree
class Cloud:
    """Points stored an axis to a row. Unused axes are zero."""

    axes: Float[Array, "slots n"]
    rows: Int[Array, " n"]  # which row of the table each point is
    barrier: Float[Array, " n"]  # ∞ for a point that is nobody's neighbour, otherwise 0
    group: Int[Array, " n"]  # points of one group are not neighbours
    position: Float[Array, " n"]  # along the direction, rounded down to a multiple of the step
    step: Float[Array, ""]
    on_accelerator: bool = static()

    @property
    def cell(self) -> int:
        """The points in a cell. An accelerator takes them all sooner than it turns a loop."""
        points = len(self.rows)
        return points if self.on_accelerator or points <= _FEW_POINTS else _CELL

    @property
    def skips(self) -> bool:
        return self.cell < len(self.rows)

    def in_order(self, values: Array) -> Array:
        """A value for each point, from one for each row."""
        return take(values, self.rows) if self.skips else values


def start(barrier: Array, group: Array, capacity: int, on_accelerator: bool) -> Cloud:
    """A cloud with no axes yet, and room for one more than `capacity`."""
    axes = jnp.zeros((round_up(capacity + 1, SORTED_AXES), len(group)), barrier.dtype)
    rows, position = jnp.arange(len(group), dtype=jnp.int32), jnp.zeros_like(barrier)
    return Cloud(axes, rows, barrier, group, position, position[0], on_accelerator)


def with_axis(cloud: Cloud, slot: Int[Array, ""], axis: Float[Array, " n"]) -> Cloud:
    """Write an axis, which has a value for each row."""
    return replace(cloud, axes=paste(cloud.axes, slot, cloud.in_order(axis)[None]))


def bounds(cloud: Cloud, queries: Int[Array, " q"], low: Array, high: Array) -> Float[Array, "2 q"]:
    """The least squared distance from each query to any point before `low`, and from `high` on."""
    own, last = take(cloud.position, queries), len(cloud.rows) - 1
    before = jnp.where(low > 0, own - take(cloud.position, jnp.maximum(low - 1, 0)), jnp.inf)
    after = jnp.where(high <= last, take(cloud.position, jnp.minimum(high, last)) - own, jnp.inf)
    # One step for rounding the positions down, and two for the arithmetic.
    return lax.square(jnp.maximum(jnp.stack([before, after]) - 3 * cloud.step, 0))


@jax.named_scope("sorting")
def sort_if(wanted: Bool[Array, ""], cloud: Cloud) -> Cloud:
    """Put the points in order anew. The cloud has at most SORTED_AXES axes in use."""
    if not cloud.skips:
        return cloud

    def sort(_: Array, cloud: Cloud) -> Cloud:
        axes, places = cloud.axes[:SORTED_AXES], jnp.arange(len(cloud.rows), dtype=jnp.uint32)
        level, step = _levels(axes)
        keys = lax.sort(jnp.where(wanted, level, 0) * _LEVELS + places, is_stable=False)
        order = (keys % _LEVELS).astype(jnp.int32)
        return replace(
            cloud,
            axes=paste(cloud.axes, 0, take(axes, (slice(None), order))),
            rows=take(cloud.rows, order),
            barrier=take(cloud.barrier, order),
            group=take(cloud.group, order),
            position=jnp.where(wanted, (keys // _LEVELS).astype(step.dtype) * step, cloud.position),
            step=jnp.where(wanted, step, cloud.step),
        )

    # Unlike `cond`, a loop of one turn or none does not copy the axes.
    return lockstep.repeat(wanted.astype(jnp.int32), sort, cloud)


def _levels(axes: Float[Array, "d n"]) -> tuple[Int[Array, " n"], Float[Array, ""]]:
    """Each point's position along the first principal direction in whole steps, and the step."""
    centred = axes - axes.mean(axis=1, keepdims=True)
    radius = jnp.sqrt((jnp.ones(len(axes), axes.dtype) @ centred**2).max())
    centred /= radius

    def power_step(_: Array, direction: Array) -> Array:
        product: Array = centred @ (direction @ centred)
        product /= jnp.linalg.norm(product)
        return product

    direction = lax.fori_loop(0, 8, power_step, jnp.ones(len(axes), axes.dtype))
    half = _LEVELS // 2 - 1
    level = (direction @ centred + 1) * half
    # Points that all coincide have no direction, and then every bound is zero.
    usable = jnp.isfinite(level).all()
    return jnp.where(usable, level, 0).astype(jnp.uint32), jnp.where(usable, radius / half, 0)
