"""Rules as neurons: products of conditions, and how their conditions are drawn."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jelm.core import draws
from jelm.core.indexing import take
from jelm.core.types import Key, Problem

_QUANTILES = 512
_LAST = _QUANTILES - 1
_SOFT = 2.0  # a factor's slope, times the range of the values that it is gradual over
_HARD = 32.0  # the same, times the gap between two values, for a factor that is a step


class Rules(NamedTuple):
    """Each rule is a product of factors σ(slope · (x[input] − threshold)), the newest first.

    A factor whose slope is 0 is not in use, and counts as 1.
    """

    inputs: Int[Array, "m depth"]
    thresholds: Float[Array, "m depth"]
    slopes: Float[Array, "m depth"]


def rule(neurons: Rules, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return on_columns(neurons, jnp.transpose(x)).T


def on_columns(rules: Rules, columns: Float[Array, "d n"]) -> Float[Array, "m n"]:
    """The same with the rows last, so that a factor reads one run of memory."""
    product = jnp.ones((len(rules.inputs), columns.shape[1]), columns.dtype)
    for inputs, thresholds, slopes in zip(*(part.T for part in rules), strict=True):
        half = (take(columns, inputs) - thresholds[:, None]) * (slopes / 2)[:, None]
        product *= jnp.where(slopes == 0, 1, 0.5)[:, None] * (1 + jnp.tanh(half))
    return product


class Table(NamedTuple):
    """The training rows in the forms that drawing needs."""

    columns: Float[Array, "d n"]
    ranks: Float[Array, "d n"]  # coarse, centred, of length 1, and times the root of the weight
    quantiles: Float[Array, "d q"]  # of a sample, from the least value of all to the greatest

    @classmethod
    def of(cls, key: Key, problem: Problem) -> Self:
        columns, exists = problem.x.T, (problem.weight > 0)[None]
        rows, weight = draws.subsample(key, _QUANTILES, problem.weight)
        filled = weight > 0
        ordered = jnp.sort(jnp.where(filled[None], take(problem.x, rows).T, jnp.inf), axis=1)
        places = jnp.arange(_QUANTILES, dtype=jnp.int32) * filled.sum(dtype=jnp.int32) // _QUANTILES
        quantiles = ordered[:, places].at[:, 0].set(columns.min(1, where=exists, initial=jnp.inf))
        quantiles = quantiles.at[:, -1].set(columns.max(1, where=exists, initial=-jnp.inf))
        quantiles = jnp.where(jnp.isfinite(quantiles), quantiles, 0)  # a failed fit has no rows
        marks = quantiles[:, np.linspace(0, _LAST, 9).astype(int)]
        ranks = jnp.asarray(sum(jnp.sign(columns - mark[:, None]) for mark in marks.T))
        ranks = (ranks - (ranks @ problem.share)[:, None]) * jnp.sqrt(problem.share)[None]
        return cls(columns, ranks / (jnp.linalg.norm(ranks, axis=1)[:, None] + 1e-6), quantiles)

    @property
    def varies(self) -> Float[Array, " d"]:
        return (self.quantiles[:, -1] > self.quantiles[:, 0]).astype(self.quantiles.dtype)

    def rank(self, inputs: Int[Array, " c"], values: Array, u: Array) -> Float[Array, " c"]:
        """From 0 to 1. Among equal values, the uniform `u` picks the place."""
        start, end = self._run_of(inputs, values)
        return (start + u * (end - start) - 0.5) / _LAST

    def factors(self, inputs: Int[Array, " c"], rank: Array, width: Array, sign: Array) -> Rules:
        """A factor for each input, at `rank`, and gradual over the ranks within `width` of it.

        If those ranks hold only two different values, it is a step between them.
        """
        edge, threshold, gap = self._between(inputs, rank)
        reach = width * _QUANTILES
        spread = self._at(inputs, edge + reach) - self._at(inputs, edge - reach)
        return Rules(inputs, threshold, sign * jnp.where(spread > gap, _SOFT / spread, _HARD / gap))

    def moved(self, factors: Rules, shift: Array, stretch: Array, u: Array) -> Rules:
        """`factors` with `shift` added to their ranks, and `stretch` times as steep."""
        inputs = factors.inputs
        _, threshold, gap = self._between(inputs, self.rank(inputs, factors.thresholds, u) + shift)
        whole = take(self.quantiles[:, -1] - self.quantiles[:, 0], inputs)
        slopes = jnp.clip(jnp.abs(factors.slopes) * stretch, _SOFT / whole, _HARD / gap)
        slopes = jnp.where(whole > gap, slopes, _HARD / gap)
        return Rules(inputs, threshold, jnp.sign(factors.slopes) * slopes)

    def _between(self, inputs: Array, rank: Array) -> tuple[Array, Array, Array]:
        """The nearest place where the values change: its index, its middle and its width."""
        place = rank.clip(0, 1) * _LAST
        start, end = self._run_of(inputs, self._at(inputs, place + 0.5))
        nearer_end = (end <= _LAST) & (2 * place + 1 > start + end)
        edge = jnp.where((start == 0) | nearer_end, end, start)
        below, above = self._at(inputs, edge - 1), self._at(inputs, edge)
        return edge, (below + above) / 2, jnp.where(above - below > 1e-30, above - below, 1)

    def _at(self, inputs: Array, place: Array) -> Array:
        return take(self.quantiles, (inputs, place.astype(jnp.int32).clip(0, _LAST)))

    def _run_of(self, inputs: Array, values: Array) -> tuple[Array, Array]:
        """How many quantiles lie below each value, and how many not above it."""
        quantiles, dtype = take(self.quantiles, inputs), values.dtype
        below, up_to = quantiles < values[:, None], quantiles <= values[:, None]
        return below.sum(axis=1, dtype=dtype), up_to.sum(axis=1, dtype=dtype)
