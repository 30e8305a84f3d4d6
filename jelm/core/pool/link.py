"""Tell classes from numbers, so that learnt neurons can fit classes by their log-odds."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jelm.core.scaling import Scaler
from jelm.core.settings import pytree
from jelm.core.types import Problem

_RAREST = 1e-6


@pytree
class Link:
    """From scores to targets: the identity for numbers, and probabilities for classes.

    For either, the gradient of the loss in the scores is the prediction less the target.
    """

    classes: Bool[Array, ""]
    origin: Float[Array, " k"]  # the scores that predict the mean

    def __call__(self, scores: Float[Array, "... k"]) -> Float[Array, "... k"]:
        scores += jnp.broadcast_to(self.origin, scores.shape)
        squash = jax.nn.sigmoid if len(self.origin) == 1 else jax.nn.softmax
        return jnp.where(self.classes, squash(scores), scores)

    def curvature(self, predicted: Float[Array, "... k"]) -> Float[Array, "... k"]:
        """The second derivative of the loss in each score."""
        return jnp.where(self.classes, predicted * (1 - predicted), 1)


def find_link(problem: Problem, log_odds: Array) -> tuple[Link, Scaler]:
    """The link, and the scaler that turns standardised classes back into zeros and ones.

    Targets are classes if each takes two values and, of several, one is high in every row.
    """
    y, exists = problem.y, problem.weight[:, None] > 0
    low, high = y.min(0, where=exists, initial=jnp.inf), y.max(0, where=exists, initial=-jnp.inf)
    is_high = (y == high[None]) & (high > low)[None]
    valid = is_high | (y == low[None])
    if y.shape[1] > 1:
        valid &= is_high.sum(axis=1, keepdims=True) == 1
    classes = log_odds & valid.all(where=exists) & (high > low).any()

    share = problem.weight / problem.num_rows
    prior = jnp.clip(share @ is_high.astype(y.dtype), _RAREST, 1 - _RAREST)
    odds = prior / (1 - prior) if y.shape[1] == 1 else prior
    link = Link(classes, jnp.where(classes, jnp.log(odds), share @ y))
    return link, Scaler(jnp.where(classes, low, 0), jnp.where(classes, high - low, 1))
