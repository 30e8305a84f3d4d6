"""A loss as one plain function. JAX differentiates it."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.settings import pytree, remembers_call, static

Link: TypeAlias = Literal["identity", "log", "logit", "softmax"]
PerRow: TypeAlias = Callable[[Array, Array, Any], Array]

# From a network's outputs, shaped (..., outputs), to its predictions.
INVERSE_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": jnp.asarray,
    "log": jnp.exp,
    "logit": jax.nn.sigmoid,
    "softmax": jax.nn.softmax,
}


@pytree
class Loss:
    """What a readout minimises: the weighted mean of `value` over the rows.

    Attributes:
        value: `value(f, y, settings)` gives the loss of each entry of the network's output `f`
            against the target `y`, in the target's own units. Both are shaped (outputs, rows).
            It must be convex in `f`.
        settings: any pytree of numbers. They are traced, so they can be vmapped.
        link: the prediction is `f` itself, or under "log" exp(f), under "logit" its sigmoid, and
            under "softmax" its softmax over the outputs.
        curvature: `curvature(f, y, settings)` is the expected second derivative in `f`. Without
            it, jelm takes a difference of the first.

    Example:
        def expectile(f, y, level):
            return jnp.where(y > f, level, 1 - level) * (y - f) ** 2

        method = jelm.rule_elm(loss=jelm.losses.Loss(expectile, settings=0.9))
    """

    value: PerRow = static()
    settings: Any = ()
    link: Link = static(default="identity")
    curvature: PerRow | None = static(default=None)

    # The units in which `value` takes the target: its own, standardised, or typical errors.
    units: ClassVar[Literal["raw", "standard", "errors"]] = "raw"

    @property
    def of_classes(self) -> bool:
        return self.link in ("logit", "softmax")

    @property
    def level(self) -> Array | None:
        """The share of the targets that should lie below the predictions, for a quantile."""
        return None

    def refuses(self, y: Float[Array, "n k"]) -> Any:
        """The entries of a raw target that the loss is not defined for. `y` may be NumPy's."""
        if self.link == "softmax":
            return (y != 0) & (y != 1) | (y.sum(axis=1, keepdims=True) != 1)
        return (y != 0) & (y != 1) if self.of_classes else (y < 0) & (self.link == "log")


@pytree
class UnitFreeLoss(Loss):
    """A loss whose best fit does not depend on the target's units."""

    units = "standard"


def checked_loss(loss: Any) -> Loss:
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a value such as jelm.losses.poisson(), not {loss!r}")
    if loss.link not in INVERSE_LINKS:
        raise ValueError(f"a loss's link is one of {list(INVERSE_LINKS)}, not {loss.link!r}")
    return loss


@remembers_call
def logistic() -> Loss:
    """For a y of zeros and ones, each column against the rest: ln(1 + exp f) − y f."""
    return UnitFreeLoss(_logistic, (), "logit", _logistic_curvature)


def _logistic(f: Array, y: Array, settings: Any) -> Array:
    return jax.nn.softplus((1 - 2 * y) * f)


def _logistic_curvature(f: Array, y: Array, settings: Any) -> Array:
    return jax.nn.sigmoid(f) * jax.nn.sigmoid(-f)
