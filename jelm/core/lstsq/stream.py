"""Moments that take one batch after another, and may forget."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jelm.core.driver import Block, Driver
from jelm.core.lstsq import moments
from jelm.core.lstsq.moments import Features, Moments
from jelm.core.lstsq.ridge import LinearFit, Ridge


class StreamSums(NamedTuple):
    moments: Moments  # `rows` fades as the weights do
    squared_weight: Float[Array, ""]


class RunningSums(NamedTuple):
    """Kahan's compensated sums. Plain ones would lose the later batches to rounding."""

    total: StreamSums
    excess: StreamSums  # what rounding has added to `total`


def start(width: int, y: Float[Array, "n k"]) -> RunningSums:
    outputs = y.shape[1]
    shapes = (), (), (width,), (outputs,), (width, width), (width, outputs), (outputs,)
    *parts, squared_weight = jax.device_put([np.zeros(shape, y.dtype) for shape in (*shapes, ())])
    zeros = StreamSums(Moments(*parts), squared_weight)
    return RunningSums(zeros, zeros)


def add(
    sums: RunningSums, features: Features, rows: Block, forgetting: Array, driver: Driver
) -> RunningSums:
    """Each row that exists multiplies the weight of all earlier ones by `forgetting`."""
    rows, *counts = driver.run(_faded, rows, forgetting)
    return driver.run(_merge, sums, driver.sum_rows(moments.measure, features, rows), *counts)


def solve(ridge: Ridge, sums: StreamSums) -> tuple[LinearFit, Float[Array, " m"]]:
    weight = sums.moments.weight
    return ridge.fit_sums(sums.moments, effective_rows=weight * (weight / sums.squared_weight))


def _faded(rows: Block, forgetting: Array) -> tuple[Block, Array, Array, Array]:
    """The rows at their faded weights; their count and squared weight; and ln of the old share."""
    exists = (rows.weight > 0).astype(rows.weight.dtype)
    rate = jnp.log(jnp.asarray(forgetting, exists.dtype))
    fade = exists * jnp.exp(rate * (exists.sum() - jnp.cumsum(exists)))
    weight = fade * rows.weight
    return rows._replace(weight=weight), fade.sum(), jnp.sum(weight**2), rate * exists.sum()


def _merge(
    sums: RunningSums, measured: Moments, count: Array, squared_weight: Array, log_share: Array
) -> RunningSums:
    new = StreamSums(measured._replace(rows=count), squared_weight)
    loss = StreamSums(Moments(*[jnp.expm1(log_share)] * len(measured)), jnp.expm1(2 * log_share))

    def total(old: Array, excess: Array, new: Array, loss: Array) -> tuple[Array, Array]:
        change = new + loss * old - (1 + loss) * excess
        result = old + change
        return result, (result - old) - change

    pairs = jax.tree.map(total, sums.total, sums.excess, new, loss)
    return RunningSums(*jax.tree.transpose(jax.tree.structure(new), None, pairs))
