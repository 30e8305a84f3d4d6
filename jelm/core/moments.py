"""Weighted sums over rows, from which a linear readout follows without the rows.

Sums add up across blocks, devices and batches, so memory does not grow with the table.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.linalg import span_tolerance


class Moments(NamedTuple):
    """Weighted sums of a hidden layer H and a target Y. Add two with `jax.tree.map`."""

    rows: Float[Array, ""]  # of positive weight
    weight: Float[Array, ""]
    h: Float[Array, " m"]
    y: Float[Array, " k"]
    hh: Float[Array, "m m"]
    hy: Float[Array, "m k"]
    yy: Float[Array, " k"]


class Covariance(NamedTuple):
    """The same about their means, with the weights scaled to mean 1."""

    rows: Float[Array, ""]
    mean_h: Float[Array, " m"]
    mean_y: Float[Array, " k"]
    hh: Float[Array, "m m"]
    hy: Float[Array, "m k"]
    yy: Float[Array, " k"]
    rounding: Float[Array, " m"]  # a neuron whose entry in `hh` is below this is constant


def measure(h: Float[Array, "n m"], y: Float[Array, "n k"], weight: Float[Array, " n"]) -> Moments:
    """The moments of one block of rows."""
    h = jnp.where(weight[:, None] > 0, h, 0)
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


def centred(sums: Moments) -> Covariance:
    """Take the intercept out of `sums`."""
    total = jnp.where(sums.weight > 0, sums.weight, 1)
    mean_h, mean_y, unit = sums.h / total, sums.y / total, sums.rows / total
    return Covariance(
        rows=jnp.maximum(sums.rows, 1),
        mean_h=mean_h,
        mean_y=mean_y,
        hh=unit * (sums.hh - jnp.outer(sums.h, mean_h)),
        hy=unit * (sums.hy - jnp.outer(sums.h, mean_y)),
        yy=unit * (sums.yy - sums.y * mean_y),
        rounding=unit * span_tolerance(total.dtype) * jnp.diag(sums.hh),
    )
