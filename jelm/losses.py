"""The losses that `rule_elm` and `growing_elm` take in place of the squared error.

Below, f is the network's output and y the target. Every numeric argument is traced.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jelm.core.loss import Loss, UnitFreeLoss, logistic
from jelm.core.settings import number, pytree, remembers_call

__all__ = ["Loss", "gamma", "huber", "logistic", "poisson", "quantile", "softmax", "tweedie"]

_SMOOTHING = 0.25  # of the pinball loss, in typical errors


@pytree
class _Tweedie(UnitFreeLoss):
    def refuses(self, y: Array) -> Any:
        return (y < 0) | (y == 0) & (self.settings == 2)


@pytree
class _OfErrors(Loss):
    units = "errors"

    @property
    def level(self) -> Array | None:
        return self.settings if self.value is _pinball else None


@remembers_call
def tweedie(power: ArrayLike = 1.5) -> Loss:
    """For costs that are often zero. It predicts the mean, μ = exp f.

        μ^(2 − p) / (2 − p) − y μ^(1 − p) / (1 − p)

    Args:
        power: p, from 1 to 2. The variance of y is taken to grow as μ^p.
    """
    return _Tweedie(_tweedie, number("power", power, least=1, most=2), "log", _tweedie_curvature)


@remembers_call
def poisson() -> Loss:
    """For counts and rates: μ − y ln μ, with μ = exp f. It is `tweedie(1)`."""
    return tweedie(1.0)


@remembers_call
def gamma() -> Loss:
    """For positive amounts whose errors are relative: ln μ + y / μ. It is `tweedie(2)`."""
    return tweedie(2.0)


@remembers_call
def quantile(level: ArrayLike = 0.5) -> Loss:
    """The pinball loss, which predicts the value that a share q of the targets lie below.

        q e + b ln(1 + exp(−e / b)),    e = y − f

    The corner is rounded over b, which is a quarter of the typical |e| of the fit so far.

    Args:
        level: q, between 0 and 1.
    """
    return _OfErrors(_pinball, number("quantile", level, least=1e-4, most=1 - 1e-4))


@remembers_call
def huber(threshold: ArrayLike = 2.0) -> Loss:
    """Squared for small errors and absolute for large ones, so that outliers pull little.

    Args:
        threshold: where it changes, as a multiple of the typical absolute error of the fit so far.
            For normal noise, 2 is the usual 1.35 standard deviations.
    """
    return _OfErrors(_huber, number("threshold", threshold, strict=True))


@remembers_call
def softmax() -> Loss:
    """For classes that exclude each other, given one-hot: −ln softmax(f) of the row's class."""
    return UnitFreeLoss(_cross_entropy, (), "softmax", _softmax_curvature)


def _tweedie(f: Array, y: Array, power: Array) -> Array:
    def integral(rate: Array) -> Array:
        """Of exp(rate · f) from 0, which has a limit where the formula divides by 0."""
        rate = jnp.where(jnp.abs(rate) < 1e-7, 1e-7, rate)
        return jnp.expm1(rate * f) / rate

    return integral(2 - power) - y * integral(1 - power)


def _tweedie_curvature(f: Array, y: Array, power: Array) -> Array:
    return jnp.exp((2 - power) * f)


def _pinball(f: Array, y: Array, level: Array) -> Array:
    return level * (y - f) + _SMOOTHING * jax.nn.softplus((f - y) / _SMOOTHING)


def _huber(f: Array, y: Array, threshold: Array) -> Array:
    held = jnp.clip(y - f, -threshold, threshold)
    return held * (y - f - held / 2)


def _cross_entropy(f: Array, y: Array, settings: Any) -> Array:
    return -y * jax.nn.log_softmax(f, axis=0)


def _softmax_curvature(f: Array, y: Array, settings: Any) -> Array:
    chances = jax.nn.softmax(f, axis=0)
    return chances * (1 - chances)
