"""The training rows as every layer of the pool sees them: shuffled, and dealt into folds.

Their link leads from scores to targets: log-odds for classes, and a logarithm for skewed numbers.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jelm.core.draws import hashed
from jelm.core.driver import BLOCK_ROWS, map_blocks
from jelm.core.indexing import take
from jelm.core.scaling import Scaler
from jelm.core.settings import pytree
from jelm.core.types import Predictor, Problem

SMALL_TABLE = 1024  # rows
# Up to so many rows: the folds, and the parts that the rows are dealt into.
_FOLDS = (SMALL_TABLE, 8, 8), (8192, 6, 6), (16_384, 4, 8), (65_536, 2, 8), (math.inf, 1, 16)
_LAST = 2**31  # sorts after every halved hash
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


class Shuffled(NamedTuple):
    """The rows that exist come first, in random order, so any run of them is a fair sample."""

    columns: Float[Array, "d n"]  # the warped inputs
    y: Float[Array, "n k"]  # classes are zeros and ones
    weight: Float[Array, " n"]
    fold: Int[Array, " n"]  # that must not learn from the row; past the last, all folds may
    order: Int[Array, " n"]  # each row's place in the problem
    num_rows: Int[Array, ""]  # that exist
    num_inputs: Int[Array, ""]  # that are not padding
    link: Link
    seed: UInt32[Array, ""]

    def inputs(self, places: Int[Array, " m"]) -> Float[Array, "m d"]:
        return jax.vmap(take, (0, None), 1)(self.columns, places)


class LayerFit(NamedTuple):
    """One layer of the pool, with all its folds."""

    network: Predictor
    num_neurons: Int[Array, ""]
    held_out: Float[Array, "n k"]  # in the shuffled order


def num_folds(rows: int) -> int:
    """A small table needs all its rows to judge by, and gains most from a mean of many fits."""
    return next(folds for most, folds, _ in _FOLDS if rows <= most)


def num_parts(rows: int) -> int:
    """How many parts the rows are dealt into. Each fold holds one out."""
    return next(parts for most, _, parts in _FOLDS if rows <= most)


def shuffled_order(seed: Array, weight: Float[Array, " n"]) -> Int[Array, " n"]:
    """The rows that exist, in an order that depends on no other row; then the rest."""
    keys = jnp.where(weight > 0, hashed(seed, _ranks(weight)) >> 1, jnp.uint32(_LAST))
    return jnp.argsort(keys, dtype=jnp.int32)


def deal(seed: Array, problem: Problem) -> Int[Array, " n"]:
    """Each row's part. Rows are lined up by class or by size of target, and dealt in turn.

    So the parts share rare classes and long tails evenly. A group is dealt as one card.
    """
    y, exists, length = problem.y, problem.weight > 0, len(problem.y)
    level = jnp.argmax(y, axis=1) if y.shape[1] > 1 else jnp.round(y[:, 0]).clip(-8, 8) + 8
    stratum, card = level.astype(jnp.uint32) % 256, _ranks(problem.weight)
    if problem.groups is not None:
        groups = problem.groups.astype(jnp.int32)
        several = jnp.any(exists & (groups != groups[jnp.argmax(exists)]))
        card = jnp.where(several, groups, card)  # a lone group would leave nothing to learn from
        slot = jnp.where(exists, card % length, length)
        stratum = jnp.zeros_like(stratum).at[slot].max(stratum, mode="drop")[card % length]
    place = jnp.where(exists, stratum << 23 | hashed(~seed, card) >> 9, jnp.uint32(_LAST))
    place, line = jax.lax.sort((place, jnp.arange(length, dtype=jnp.int32)), num_keys=1)
    turn = jnp.cumsum(place != jnp.roll(place, 1), dtype=jnp.int32) - 1
    part = unshuffle(line, jnp.maximum(turn, 0) % num_parts(length))
    return jnp.where(exists, part, num_parts(length))


def unshuffle(order: Int[Array, " n"], values: Array) -> Array:
    return jnp.zeros_like(values).at[order].set(values, unique_indices=True)


def out_of_fold(rows: Shuffled, by_fold: Callable[[Array], Array]) -> Float[Array, "n k"]:
    """For each row, the prediction of the fold that held it out, or else of the last.

    `by_fold(places)` gives every fold's predictions for some places of the shuffled order.
    """

    def of_block(places: Array) -> Array:
        each, own = by_fold(places), jnp.arange(len(places), dtype=jnp.int32)
        return take(each, (jnp.minimum(take(rows.fold, places), len(each) - 1), own))

    return map_blocks(of_block, jnp.arange(len(rows.y), dtype=jnp.int32), BLOCK_ROWS)


def _ranks(weight: Float[Array, " n"]) -> Int[Array, " n"]:
    return jnp.cumsum(weight > 0, dtype=jnp.int32) - 1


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
