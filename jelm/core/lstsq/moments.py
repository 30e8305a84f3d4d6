"""Weighted sums over rows, from which a linear readout follows without the rows.

Sums add up across blocks, devices and batches, so memory does not grow with the table.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jelm.core.driver import Block, Driver, elementwise

Features: TypeAlias = Callable[[Array], Array]  # from x to the hidden layer; a pytree


class Moments(NamedTuple):
    """Weighted sums of a hidden layer H and a target Y. Add two with `jax.tree.map`."""

    rows: Float[Array, ""]  # of positive weight
    weight: Float[Array, ""]
    h: Float[Array, " m"]
    y: Float[Array, " k"]
    hh: Float[Array, "m m"]
    hy: Float[Array, "m k"]
    yy: Float[Array, " k"]


class CentredMoments(NamedTuple):
    """The same about their means, with the weights scaled to mean 1."""

    mean_h: Float[Array, " m"]
    mean_y: Float[Array, " k"]
    hh: Float[Array, "m m"]
    hy: Float[Array, "m k"]
    yy: Float[Array, " k"]
    size: Float[Array, " m"]  # each neuron's uncentred sum of squares, which sets the rounding
    mean_leverage: Float[Array, ""]  # what the intercept gives a row of weight 1: 1 / N


@elementwise
def measure(features: Features, block: Block) -> Moments:
    """The moments of one block of rows."""
    x, y, weight = block
    h = jnp.where(weight[:, None] > 0, features(x).astype(x.dtype), 0)
    weighted = weight[:, None] * h
    rows = jnp.sum(weight > 0, dtype=weight.dtype)
    products = weighted.T @ h, weighted.T @ y, weight @ y**2
    return Moments(rows, weight.sum(), weighted.sum(axis=0), weight @ y, *products)


def centred(sums: Moments, intercept: bool = True) -> CentredMoments:
    """Take the intercept out of `sums`, if the readout is to have one."""
    total = jnp.where(sums.weight > 0, sums.weight, 1)
    unit, divisor = sums.rows / total, total if intercept else jnp.inf
    mean_h, mean_y = sums.h / divisor, sums.y / divisor
    hh = unit * (sums.hh - jnp.outer(sums.h, mean_h))
    hy = unit * (sums.hy - jnp.outer(sums.h, mean_y))
    yy, size = unit * (sums.yy - sums.y * mean_y), unit * jnp.diag(sums.hh)
    mean_leverage = float(intercept) / jnp.maximum(sums.rows, 1)
    return CentredMoments(mean_h, mean_y, hh, hy, yy, size, mean_leverage)


class StreamSums(NamedTuple):
    moments: Moments  # `rows` fades as the weights do
    squared_weight: Float[Array, ""]


class RunningSums(NamedTuple):
    """Kahan's compensated sums. Plain ones would lose the later batches to rounding."""

    total: StreamSums
    excess: StreamSums  # what rounding has added to `total`


def no_sums(width: int, y: Float[Array, "n k"]) -> RunningSums:
    outputs = y.shape[1]
    shapes = (), (), (width,), (outputs,), (width, width), (width, outputs), (outputs,)
    *parts, squared_weight = jax.device_put([np.zeros(shape, y.dtype) for shape in (*shapes, ())])
    zeros = StreamSums(Moments(*parts), squared_weight)
    return RunningSums(zeros, zeros)


def add_batch(
    sums: RunningSums, features: Features, rows: Block, forgetting: Array, driver: Driver
) -> RunningSums:
    """Each row that exists multiplies the weight of all earlier ones by `forgetting`."""
    rows, *counts = driver.run(_faded, rows, forgetting)
    return driver.run(_merge, sums, driver.sum_rows(measure, features, rows), *counts)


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
