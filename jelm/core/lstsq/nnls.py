"""Non-negative least squares by Lawson and Hanson's active set, in traceable form."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jelm.core.equations import epsilon


class _ActiveSet(NamedTuple):
    weights: Float[Array, " m"]
    free: Bool[Array, " m"]  # not held at zero
    done: Bool[Array, ""]
    steps: Int[Array, ""]


def signed_least_squares(
    gram: Float[Array, "m m"], moments: Float[Array, "m k"], signs: Float[Array, " m"]
) -> Float[Array, "m k"]:
    """`nnls` for several outputs, with each weight of the given sign; 0 allows either.

    Weights past the end of `signs` may have either too.
    """
    signs = jnp.pad(signs, (0, len(gram) - len(signs)))
    flips = jnp.where(signs < 0, -1, 1).astype(gram.dtype)[:, None]
    solved = lax.map(lambda b: nnls(flips * gram * flips.T, b, signs == 0), (flips * moments).T)
    return flips * solved.T  # type: ignore[no-any-return]


def nnls(
    gram: Float[Array, "m m"], moment: Float[Array, " m"], unbounded: Array | bool = False
) -> Float[Array, " m"]:
    """The w ≥ 0 that minimises ‖Aw − b‖², given `gram` = AᵀA and `moment` = Aᵀb.

    The weights marked `unbounded` may be negative.
    """
    size, eps = len(moment), epsilon(moment.dtype)
    unbounded = jnp.broadcast_to(unbounded, size)
    least = jnp.where(unbounded, -jnp.inf, jnp.zeros_like(moment))
    identity = jnp.eye(size, dtype=moment.dtype)
    gram = gram * (1 + 16 * eps * identity)  # equal columns must not break the factorisation
    tolerance = 16 * eps * jnp.abs(moment).max()

    def step(state: _ActiveSet) -> _ActiveSet:
        weights, free = state.weights, state.free
        factor = cho_factor(jnp.where(free[:, None] & free[None], gram, identity))
        goal = cho_solve(factor, jnp.where(free, moment, 0))
        solved = jnp.isfinite(goal).all()

        # Walk towards the free optimum until a weight reaches zero, and hold that one there.
        blocked = free & (goal < least)
        reach = jnp.where(blocked, weights / (weights - goal), 1)
        stopped = blocked & (reach <= reach.min())
        moved = jnp.where(stopped, 0, jnp.maximum(weights + reach.min() * (goal - weights), least))

        # On arrival, free the held weight with the steepest descent.
        descent = jnp.where(free, -jnp.inf, moment - gram @ moved)
        arrived, improvable = ~blocked.any(), descent.max() > tolerance
        freed = arrived & improvable & (jnp.arange(size) == jnp.argmax(descent))
        free, done = (free & ~stopped) | freed, ~solved | (arrived & ~improvable)
        return _ActiveSet(jnp.where(solved, moved, weights), free, done, state.steps + 1)

    start = _ActiveSet(jnp.zeros_like(moment), unbounded, jnp.array(False), jnp.int32(0))
    final: _ActiveSet = lax.while_loop(lambda s: ~s.done & (s.steps < 10 * size + 10), step, start)
    return final.weights
