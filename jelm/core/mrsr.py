"""Multiresponse sparse regression (Similä and Tikka), which for one output is LARS.

The fit moves in a straight line towards the least-squares fit of the neurons ranked so far. The
next to be ranked is the first whose correlation with the residual, as a 2-norm over the outputs,
catches up with theirs. Everything follows from the Gram matrix, by a Cholesky factor that gains a
column a step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jelm.core.driver import Driver
from jelm.core.linalg import span_tolerance
from jelm.core.moments import Covariance


class Ranking(NamedTuple):
    """Neurons from best to worst. Constant and redundant ones are left out."""

    order: Int[Array, " slots"]
    size: Int[Array, ""]
    orthonormaliser: Float[Array, "m slots"]  # centred H times this has orthonormal columns
    coordinates: Float[Array, "slots k"]  # of the target along those columns


class _Table(NamedTuple):
    gram: Float[Array, "m m"]  # of the neurons scaled to unit length
    scale: Float[Array, " m"]
    tolerance: Float[Array, " m"]
    rows: Float[Array, ""]


class _Path(NamedTuple):
    order: Int[Array, " slots"]
    size: Int[Array, ""]
    factor: Float[Array, "slots m"]
    coordinates: Float[Array, "slots k"]
    novelty: Float[Array, " m"]  # each neuron's squared length outside the ranked ones
    correlation: Float[Array, "m k"]  # with the residual here
    destination: Float[Array, "m k"]  # with the residual of the least-squares fit
    level: Float[Array, ""]  # the ranked neurons' common correlation


def rank(about: Covariance, slots: int, driver: Driver) -> Ranking:
    """Rank up to `slots` neurons."""
    table, path = _start(about, slots)
    ranking: Ranking = _finish(table, driver.loop(_running, _step, table, path))
    return ranking


@jax.jit(static_argnames="slots")
def _start(about: Covariance, slots: int) -> tuple[_Table, _Path]:
    variance, dtype = jnp.diag(about.hh), about.hh.dtype
    varies = variance > about.rounding
    scale = jnp.where(varies, jnp.where(varies, variance, 1) ** -0.5, 0)
    gram, correlation = about.hh * jnp.outer(scale, scale), about.hy * scale[:, None]
    # Rounding in the factor builds up from step to step, hence the wider margin.
    tolerance = 10 * jnp.maximum(about.rounding * scale**2, span_tolerance(dtype))
    return _Table(gram, scale, tolerance, about.rows), _Path(
        order=jnp.zeros(slots, jnp.int32),
        size=jnp.int32(0),
        factor=jnp.zeros((slots, len(scale)), dtype),
        coordinates=jnp.zeros((slots, about.hy.shape[1]), dtype),
        novelty=jnp.diag(gram),
        correlation=correlation,
        destination=correlation,
        level=jnp.linalg.norm(correlation, axis=1).max(),
    )


def _running(table: _Table, path: _Path) -> Bool[Array, ""]:
    # The intercept takes one row, and leaving one out needs another.
    room = jnp.minimum(len(path.order), table.rows.astype(jnp.int32) - 2)
    return (path.size < room) & jnp.any(path.novelty > table.tolerance)


def _step(table: _Table, path: _Path) -> _Path:
    # With a share t of the way left, a neuron's correlation is destination + t · offset, and the
    # ranked neurons' is t · level. Equating their norms gives a quadratic in t.
    offset = path.correlation - path.destination
    square = path.level**2 - jnp.sum(offset**2, axis=1)
    cross = jnp.sum(offset * path.destination, axis=1)
    constant = jnp.sum(path.destination**2, axis=1)
    divisor = jnp.sqrt(jnp.maximum(cross**2 + square * constant, 0)) - cross
    left = jnp.where(divisor > 0, constant / divisor, 0)
    best = jnp.argmax(jnp.where(path.novelty > table.tolerance, left, -1)).astype(jnp.int32)
    share = jnp.minimum(left[best], 1)

    length = jnp.sqrt(path.novelty[best])
    column = (table.gram[best] - path.factor[:, best] @ path.factor) / length
    coordinates = path.destination[best] / length
    return _Path(
        order=path.order.at[path.size].set(best),
        size=path.size + 1,
        factor=path.factor.at[path.size].set(column),
        coordinates=path.coordinates.at[path.size].set(coordinates),
        novelty=(path.novelty - column**2).at[best].set(0),
        correlation=path.destination + share * offset,
        destination=path.destination - jnp.outer(column, coordinates),
        level=share * path.level,
    )


@jax.jit
def _finish(table: _Table, path: _Path) -> Ranking:
    slots, dtype = len(path.order), path.factor.dtype
    used, identity = jnp.arange(slots, dtype=jnp.int32) < path.size, jnp.eye(slots, dtype=dtype)
    triangle = jnp.where(used[None], path.factor[:, path.order], identity)
    inverse = jnp.where(used[None], solve_triangular(triangle, identity), 0)
    by_neuron = jnp.zeros((len(table.scale), slots), dtype).at[path.order].add(inverse)
    return Ranking(path.order, path.size, table.scale[:, None] * by_neuron, path.coordinates)
