"""Small pieces of least squares that several methods share."""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float


def epsilon(dtype: DTypeLike) -> float:
    """The relative rounding error of a float type."""
    return float(np.finfo(jnp.dtype(dtype)).eps)


def span_tolerance(dtype: DTypeLike) -> float:
    """A column is spanned by others when they leave less than this share of its squared norm.

    That share is found by subtraction, so it must stand well clear of rounding: 1.4e-5 in float32.
    """
    return float(epsilon(dtype) ** 0.7)


def leave_one_out(residual: Float[Array, "..."], leverage: Float[Array, "..."]) -> Array:
    """The residual a row would have had if the readout had not seen it: r / (1 − h)."""
    return residual / jnp.maximum(1 - leverage, span_tolerance(residual.dtype))
