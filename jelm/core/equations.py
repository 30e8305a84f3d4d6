"""The criteria, each under its formula. The fast code calls these, or is tested against them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

EVEN = 0.05  # for `tempered`: a few neurons fit the heavy rows, so the others decide N


def bic(mse: Array, num_neurons: Array, num_rows: Array) -> Array:
    """BIC = N ln MSE + M ln N, for M neurons and N rows."""
    return num_rows * jnp.log(mse) + num_neurons * jnp.log(num_rows)


def leave_one_out(residual: Float[Array, "..."], leverage: Float[Array, "..."]) -> Array:
    """rᵢ / (1 − hᵢᵢ): the residual that row i would have had if the readout had not seen it."""
    return residual / jnp.maximum(1 - leverage, span_tolerance(residual.dtype))


def press(
    residual: Float[Array, "n ..."], leverage: Float[Array, "n ..."], share: Float[Array, " n"]
) -> Float[Array, "..."]:
    """PRESS = mean (rᵢ / (1 − hᵢᵢ))². Row i has `share[i]` of the mean."""
    return jnp.tensordot(share, leave_one_out(residual, leverage) ** 2, axes=1)


def delta_test(
    distances: Float[Array, "q n"],
    gaps: Float[Array, "q n"],
    share: Float[Array, " q"],
    neighbour_share: Float[Array, " n"],
) -> Float[Array, ""]:
    """DT = ½ · mean (yᵢ − y_NN(i))², where NN(i) is the row nearest to row i.

    `gaps` holds (yᵢ − yⱼ)², and a row's distance to itself is ∞. Where several rows are equally
    near, their gaps are averaged, so the order of the rows does not matter.
    """
    least = distances.min(axis=1, keepdims=True) * (1 + 16 * epsilon(distances.dtype))
    nearest = jnp.where(distances <= least, neighbour_share[None], 0)
    return share @ (jnp.sum(nearest * gaps, axis=1) / nearest.sum(axis=1)) / 2


def effective_rows(weight: Any) -> Any:
    """N = (Σ w)² / Σ w², after Kish: so many equal rows give a mean that is as precise."""
    return weight.sum() * (weight.sum() / (weight**2).sum().clip(1e-30))


def tempered(weight: Any, most: float) -> Any:
    """If a few rows outweigh many others, scale them down to `most` times the others' total.

    `weight` is NumPy's or JAX's, and its largest is about 1.
    """
    xp, count = weight.__array_namespace__(), (weight > 0).sum(dtype=weight.dtype)
    light = xp.where(weight * count < weight.sum(), weight, 0)
    heavy, rows, allowed = weight - light, effective_rows(weight), most * light.sum()
    light_rows = effective_rows(light / light.max().clip(1e-30))
    dominated = (rows < 10) & (4 * rows < light_rows) & (heavy.sum() > allowed)
    scaled = xp.maximum(heavy * (allowed / heavy.sum().clip(1e-30)), light.max())
    return xp.where(dominated & (heavy > 0), scaled, weight)


def dominance_bound(method: object, dtype: DTypeLike) -> float:
    """Past it least squares hardly changes, and rounding starts to hide the light rows."""
    eps, most = epsilon(dtype), getattr(method, "most_dominance", None)
    return float(min(most, eps ** (-1 / 3)) if most else 1 / eps)


def coarse(gains: Array) -> Array:
    """To 12 bits. Many rules part the rows alike, and rounding must not choose among them."""
    return lax.reduce_precision(gains, exponent_bits=8, mantissa_bits=12)


def epsilon(dtype: DTypeLike) -> float:
    """The relative rounding error of a float type."""
    return float(np.finfo(jnp.dtype(dtype)).eps)


def span_tolerance(dtype: DTypeLike) -> float:
    """A column is spanned by others when they leave less than this share of its squared norm.

    That share is found by subtraction, so it must stand well clear of rounding: 1.4e-5 in float32.
    """
    return float(epsilon(dtype) ** 0.7)
