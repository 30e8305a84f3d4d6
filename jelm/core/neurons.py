"""Families of random neurons."""

from collections.abc import Callable

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jelm.core import draws
from jelm.core.settings import number, pytree, static
from jelm.core.types import Key, Problem, PyTree


@pytree
class NeuronFamily:
    """A kind of neuron, as two plain functions and the numbers they need.

    Attributes:
        draw: `draw(key, count, problem, settings)` returns `count` neurons: any pytree whose
            arrays have that leading axis.
        activate: `activate(neurons, x)` returns their outputs, shaped (rows, count).
        settings: any pytree of numbers. They are traced, so they can be vmapped.
    """

    draw: Callable[[Key, int, Problem, PyTree], PyTree] = static()
    activate: Callable[[PyTree, Array], Array] = static()
    settings: PyTree = ()


def sigmoids(scale: ArrayLike = 1.0, spread: ArrayLike = 2.0) -> NeuronFamily:
    """Sigmoid neurons whose weights and bias are uniform on (−s, s).

    Each neuron draws its own s, log-uniform from `scale / spread` to `scale * spread`.
    """
    settings = number("scale", scale, strict=True), number("spread", spread, least=1)
    return NeuronFamily(_draw_sigmoids, sigmoid, settings)


def sigmoid(neurons: Float[Array, "m d+1"], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """The logistic function less ½. The intercept absorbs the shift, and less cancels."""
    return 0.5 * jnp.tanh(0.5 * affine(neurons, x))


def affine(neurons: Float[Array, "m d+1"], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """Each neuron's weighted sum of the inputs, with its bias in the last column."""
    # A bias added afterwards would pull its whole draw into the activation's inner loop.
    return jnp.pad(x, [(0, 0), (0, 1)], constant_values=1) @ neurons.T


def _draw_sigmoids(key: Key, count: int, problem: Problem, settings: PyTree) -> Array:
    dtype = problem.x.dtype
    scale, spread = (jnp.asarray(setting, dtype) for setting in settings)
    uniform = draws.signed(key, (count, problem.x.shape[1] + 2), dtype)
    return scale * spread ** uniform[:, :1] * uniform[:, 1:]
