"""The link from scores to targets: log-odds for classes, and a logarithm for skewed numbers."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jelm.core.scaling import Scaler
from jelm.core.settings import pytree
from jelm.core.types import Problem

_RAREST = 1e-6
_LEAST_SKEW = 0.3
_HEADROOM = 1.5  # predictions stop at this multiple of the long tail's end


@pytree
class Link:
    """Probabilities for classes. For numbers, (exp(bend · score) − 1) / bend, or the score itself.

    For each, the gradient of the loss in the scores is the prediction less the target. So the
    prediction is of the mean, as it would not be after fitting the target's logarithm.
    """

    classes: Bool[Array, ""]
    origin: Float[Array, " k"]  # the scores that predict the mean
    bend: Float[Array, " k"] | None = None  # None in older model files
    ceiling: Float[Array, " k"] | None = None  # of bend · score

    def __call__(self, scores: Float[Array, "... k"]) -> Float[Array, "... k"]:
        scores += jnp.broadcast_to(self.origin, scores.shape)
        squash = jax.nn.sigmoid if len(self.origin) == 1 else jax.nn.softmax
        numbers = scores if self.bend is None else bent(scores, self.bend, self.ceiling)
        return jnp.where(self.classes, squash(scores), numbers)

    def curvature(self, predicted: Float[Array, "... k"]) -> Float[Array, "... k"]:
        """The second derivative of the loss in each score. Only training needs it."""
        bend = jnp.broadcast_to(self.bend, predicted.shape)  # type: ignore[arg-type]
        return jnp.where(self.classes, predicted * (1 - predicted), 1 + bend * predicted)


def bent(scores: Float[Array, "... k"], bend: Any, ceiling: Any) -> Float[Array, "... k"]:
    """(exp(bend · score) − 1) / bend, with the exponent held below `ceiling`."""
    bend, ceiling = (jnp.broadcast_to(part, scores.shape) for part in (bend, ceiling))
    curve = jnp.expm1(jnp.minimum(bend * scores, ceiling)) / jnp.where(bend == 0, 1, bend)
    return jnp.where(bend == 0, scores, curve)


def find_link(problem: Problem, curved: Array | bool) -> tuple[Link, Scaler]:
    """The link, and the scaler that turns standardised classes back into zeros and ones.

    Targets are classes if each takes two values and, of several, one is high in every row.
    Unless `curved`, the link is the identity.
    """
    y, exists = problem.y, problem.weight[:, None] > 0
    low, high = y.min(0, where=exists, initial=jnp.inf), y.max(0, where=exists, initial=-jnp.inf)
    is_high = (y == high[None]) & (high > low)[None]
    valid = is_high | (y == low[None])
    if y.shape[1] > 1:
        valid &= is_high.sum(axis=1, keepdims=True) == 1
    classes = curved & valid.all(where=exists) & (high > low).any()

    prior = jnp.clip(problem.share @ is_high.astype(y.dtype), _RAREST, 1 - _RAREST)
    odds = prior / (1 - prior) if y.shape[1] == 1 else prior
    # The curve never passes −1 / bend, so that must lie beyond the short tail.
    skew = problem.share @ y**3
    bend = jnp.clip(skew, -0.98 / jnp.maximum(high, 1e-3), 0.98 / jnp.maximum(-low, 1e-3))
    bend = jnp.where(curved & (jnp.abs(skew) > _LEAST_SKEW), bend, 0)
    ceiling = jnp.log1p(_HEADROOM * jnp.maximum(bend * low, bend * high))
    link = Link(classes, jnp.where(classes, jnp.log(odds), 0), bend, ceiling)
    return link, Scaler(jnp.where(classes, low, 0), jnp.where(classes, high - low, 1))
