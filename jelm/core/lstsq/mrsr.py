"""Multiresponse sparse regression (Similä and Tikka), which for one output is LARS.

The fit moves in a straight line towards the least-squares fit of the neurons ranked so far. The
next to be ranked is the first whose correlation with the residual, as a 2-norm over the outputs,
catches up with theirs. Everything follows from the Gram matrix, by a Cholesky factor that gains a
column a step.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jelm.core.driver import Driver
from jelm.core.equations import span_tolerance
from jelm.core.lstsq.moments import CentredMoments, Moments, centred


class Ranking(NamedTuple):
    """Neurons from best to worst. Constant and redundant ones are left out."""

    order: Int[Array, " slots"]
    size: Int[Array, ""]
    orthonormaliser: Float[Array, "m slots"]  # centred H times this has orthonormal columns
    coordinates: Float[Array, "slots k"]  # of the target along those columns


class _Candidates(NamedTuple):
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


def rank(sums: Moments, most: int, driver: Driver) -> tuple[CentredMoments, Ranking]:
    """Centre a layer's moments, and rank up to `most` of its neurons."""
    order = np.zeros(min(most, sums.h.shape[0]), np.int32)
    moments, candidates, path = driver.run(_start, sums, order)
    return moments, driver.run(_finish, candidates, driver.loop(_running, _step, candidates, path))


def _start(sums: Moments, order: Array) -> tuple[CentredMoments, _Candidates, _Path]:
    moments, slots, dtype = centred(sums), len(order), sums.hh.dtype
    variance, rounding = jnp.diag(moments.hh), span_tolerance(dtype) * moments.size
    varies = variance > rounding
    scale = jnp.where(varies, jnp.where(varies, variance, 1) ** -0.5, 0)
    gram, correlation = moments.hh * jnp.outer(scale, scale), moments.hy * scale[:, None]
    # Rounding in the factor builds up from step to step, hence the wider margin.
    tolerance = 10 * jnp.maximum(rounding * scale**2, span_tolerance(dtype))
    path = _Path(
        order=jnp.zeros_like(order),
        size=jnp.int32(0),
        factor=jnp.zeros((slots, len(scale)), dtype),
        coordinates=jnp.zeros((slots, moments.hy.shape[1]), dtype),
        novelty=jnp.diag(gram),
        correlation=correlation,
        destination=correlation,
        level=jnp.linalg.norm(correlation, axis=1).max(),
    )
    return moments, _Candidates(gram, scale, tolerance, sums.rows), path


def _running(candidates: _Candidates, path: _Path) -> Bool[Array, ""]:
    # The intercept takes one row, and leaving one out needs another.
    room = jnp.minimum(len(path.order), candidates.rows.astype(jnp.int32) - 2)
    return (path.size < room) & jnp.any(path.novelty > candidates.tolerance)


def _step(candidates: _Candidates, path: _Path) -> _Path:
    # With a share t of the way left, a neuron's correlation is destination + t · offset, and the
    # ranked neurons' is t · level. Equating their norms gives a quadratic in t.
    offset = path.correlation - path.destination
    square = path.level**2 - jnp.sum(offset**2, axis=1)
    cross = jnp.sum(offset * path.destination, axis=1)
    constant = jnp.sum(path.destination**2, axis=1)
    divisor = jnp.sqrt(jnp.maximum(cross**2 + square * constant, 0)) - cross
    left = jnp.where(divisor > 0, constant / divisor, 0)
    best = jnp.argmax(jnp.where(path.novelty > candidates.tolerance, left, -1)).astype(jnp.int32)
    share = jnp.minimum(left[best], 1)

    length = jnp.sqrt(path.novelty[best])
    column = (candidates.gram[best] - path.factor[:, best] @ path.factor) / length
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


def _finish(candidates: _Candidates, path: _Path) -> Ranking:
    slots, dtype = len(path.order), path.factor.dtype
    used, identity = jnp.arange(slots, dtype=jnp.int32) < path.size, jnp.eye(slots, dtype=dtype)
    triangle = jnp.where(used[None], path.factor[:, path.order], identity)
    inverse = jnp.where(used[None], solve_triangular(triangle, identity), 0)
    by_neuron = jnp.zeros((len(candidates.scale), slots), dtype).at[path.order].add(inverse)
    return Ranking(path.order, path.size, candidates.scale[:, None] * by_neuron, path.coordinates)
