"""Weighted sums over rows, from which a linear readout follows without the rows.

Sums add up across blocks, devices and batches, so memory does not grow with the table.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.driver import Block, elementwise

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
    return Moments(
        rows=jnp.sum(weight > 0, dtype=weight.dtype),
        weight=weight.sum(),
        h=weighted.sum(axis=0),
        y=weight @ y,
        hh=weighted.T @ h,
        hy=weighted.T @ y,
        yy=weight @ y**2,
    )


def centred(sums: Moments, intercept: bool = True) -> CentredMoments:
    """Take the intercept out of `sums`, if the readout is to have one."""
    total = jnp.where(sums.weight > 0, sums.weight, 1)
    unit, divisor = sums.rows / total, total if intercept else jnp.inf
    mean_h, mean_y = sums.h / divisor, sums.y / divisor
    return CentredMoments(
        mean_h=mean_h,
        mean_y=mean_y,
        hh=unit * (sums.hh - jnp.outer(sums.h, mean_h)),
        hy=unit * (sums.hy - jnp.outer(sums.h, mean_y)),
        yy=unit * (sums.yy - sums.y * mean_y),
        size=unit * jnp.diag(sums.hh),
        mean_leverage=float(intercept) / jnp.maximum(sums.rows, 1),
    )
