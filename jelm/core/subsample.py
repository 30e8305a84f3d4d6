"""On a long table, each network may grow on a sample of the rows. The others then test it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jelm.core import draws
from jelm.core.driver import Block, elementwise
from jelm.core.equations import effective_rows
from jelm.core.model import network_outputs
from jelm.core.settings import pytree, static
from jelm.core.types import Key, Predictor, Problem


@pytree
class Subsample:
    max_rows: int = static()

    def __call__(self, key: Key, problem: Problem) -> tuple[Problem, Int[Array, " s"]]:
        """The smaller problem, and the place of each of its rows in the whole one."""
        key = jax.random.fold_in(key, jnp.uint32(2**32 - 2))  # no cluster has this number
        rows, filled = draws.subsample(key, self.max_rows, problem.weight)
        weight = jnp.where(filled, problem.weight[rows], 0)
        count = jnp.maximum(filled.sum(dtype=weight.dtype), 1)
        worth = problem.effective_rows * effective_rows(weight) / effective_rows(problem.weight)
        smaller = problem._replace(
            x=problem.x[rows],
            y=problem.y[rows],
            weight=weight * count / jnp.maximum(weight.sum(), 1e-30),
            num_rows=count,
            effective_rows=jnp.fmax(worth, 2),
            groups=None if problem.groups is None else problem.groups[rows],
        )
        return smaller, rows

    def unseen_rows(self, key: Key, problem: Problem) -> Bool[Array, " n"]:
        return merge(problem.weight > 0, *self(key, problem), False)


@elementwise
def predictions(network: Predictor, block: Block) -> Float[Array, "n k"]:
    return network_outputs(network, block.x)


def merge(whole: Array, smaller: Problem, rows: Array, sampled: Array | bool) -> Array:
    """`whole`, with the values `sampled` in the rows of the sample."""
    return whole.at[jnp.where(smaller.weight > 0, rows, len(whole))].set(sampled, mode="drop")
