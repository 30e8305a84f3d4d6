"""On a long table, each network may grow on a sample of the rows. The others then test it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jelm.core import draws
from jelm.core.driver import Block, elementwise
from jelm.core.equations import effective_rows
from jelm.core.model import network_outputs
from jelm.core.scaling import normalised
from jelm.core.types import Key, Predictor, Problem


def draw(key: Key, size: int, problem: Problem) -> tuple[Int[Array, " s"], Float[Array, " s"]]:
    """The sample's rows and their weights, which are 0 in the slots that no row fills."""
    key = jax.random.fold_in(key, jnp.uint32(2**32 - 2))  # no cluster has this number
    return draws.subsample(key, size, problem.weight)


def smaller(key: Key, size: int, problem: Problem) -> tuple[Problem, Int[Array, " s"]]:
    """The sample as a problem, and the place of each of its rows in the whole one."""
    rows, weight = draw(key, size, problem)
    weight, count = normalised(weight)
    worth = problem.effective_rows * effective_rows(weight) / effective_rows(problem.weight)
    return problem._replace(
        x=problem.x[rows],
        y=problem.y[rows],
        weight=weight,
        num_rows=count,
        effective_rows=jnp.fmax(jnp.minimum(worth, count), 2),
        groups=None if problem.groups is None else problem.groups[rows],
    ), rows


@elementwise
def predictions(network: Predictor, block: Block) -> Float[Array, "n k"]:
    return network_outputs(network, block.x)


def merge(whole: Array, rows: Array, weight: Array, sampled: Array | bool) -> Array:
    """`whole`, with the values `sampled` in the rows of the sample."""
    return whole.at[jnp.where(weight > 0, rows, len(whole))].set(sampled, mode="drop")
