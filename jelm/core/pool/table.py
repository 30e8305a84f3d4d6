"""The training rows as every layer of the pool sees them: shuffled, and cut into folds."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jelm.core.driver import ceil_div
from jelm.core.pool.link import Link
from jelm.core.types import Key, Predictor, Problem

Count = TypeVar("Count", int, Array)

SMALL_TABLE = 1024  # rows
_LEAST_PARTS = 5  # a fold holds a fifth of the rows at most


class Table(NamedTuple):
    """The rows that exist come first, in random order, so any run of them is a fair sample."""

    problem: Problem  # inputs are warped, and classes are zeros and ones
    plain: Float[Array, "n d"]  # the inputs before the warp
    held: Bool[Array, "folds n"]  # the rows that each fold's neurons must not learn from
    link: Link

    def error(self, predicted: Float[Array, "n k"]) -> Float[Array, ""]:
        """The mean squared error over the held rows."""
        weight = self.held_weight()
        errors = jnp.mean((predicted - self.problem.y) ** 2, axis=1)
        return weight @ errors / jnp.where(weight.sum() > 0, weight.sum(), 1)

    def head(self) -> "Table":
        """The leading rows, among which are all the held ones."""
        count = len(self.held) * _most_held(len(self.plain))
        x, y, weight, plain = (part[:count] for part in (*self.problem[:3], self.plain))
        return Table(
            Problem(x, y, weight, self.problem.num_rows), plain, self.held[:, :count], self.link
        )

    def held_weight(self) -> Float[Array, " n"]:
        return jnp.where(self.held.any(axis=0), self.problem.weight, 0)

    def out_of_fold(self, predicted: Float[Array, "folds n k"]) -> Float[Array, "n k"]:
        """For each row, the prediction of the fold that held it, or else of the first."""
        fold = jnp.argmax(self.held, axis=0)
        return jnp.take_along_axis(predicted, fold[None, :, None], axis=0)[0]


class Fitted(NamedTuple):
    """One layer of the pool, with its readout."""

    network: Predictor
    held_out: Float[Array, "n k"]  # honest on the held rows
    num_neurons: Int[Array, ""] | int


def shuffled_order(key: Key, weight: Float[Array, " n"]) -> Int[Array, " n"]:
    """The rows that exist, in an order that depends on no other row; then the rest."""
    exists = weight > 0
    lots = jax.random.bits(key, weight.shape, jnp.uint32) >> 1
    lots = lots[jnp.cumsum(exists, dtype=jnp.int32) - 1]
    return jnp.argsort(jnp.where(exists, lots, jnp.uint32(2**31)))


def held_rows(problem: Problem) -> Bool[Array, "folds n"]:
    """Disjoint runs of shuffled rows. A small table needs all its rows to judge; a large, few."""
    length, count = len(problem.weight), problem.num_rows.astype(jnp.int32)
    folds = num_folds(length)
    size = jnp.minimum(ceil_div(count, max(folds, _LEAST_PARTS)), _most_held(count))
    position = jnp.arange(length, dtype=jnp.int32)[None]
    return (position // size == jnp.arange(folds, dtype=jnp.int32)[:, None]) & (position < count)


def num_folds(rows: int) -> int:
    return 10 if rows <= SMALL_TABLE else 3 if rows <= 2048 else 1


def _most_held(rows: Count) -> Count:
    return 512 + rows // 16
