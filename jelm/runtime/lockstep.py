"""Solve several members together in a plain call: each stage and each burst under its own `vmap`.

A `solve` only hands arrays from one stage to the next. So an array that differs between the members
can travel through it as a `Stacked`, and a compiled program maps over those that it is given.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from jelm.core.driver import Block, Driver, Result, elementwise
from jelm.core.settings import pytree


@pytree
class Stacked:
    """One array for each member, along a leading axis."""

    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one member's array."""
        return tuple(self.array.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]


def call(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, for each member if any argument holds a `Stacked`."""
    if not holds_stacked(arguments):
        return function(*arguments)
    leaves, structure = jax.tree.flatten(arguments, _is_stacked)

    def of_member(own: dict[int, Array]) -> Result:
        merged = [own.get(i, leaf) for i, leaf in enumerate(leaves)]
        return function(*jax.tree.unflatten(structure, merged))

    stacked = {i: leaf.array for i, leaf in enumerate(leaves) if _is_stacked(leaf)}
    return jax.tree.map(Stacked, jax.vmap(of_member)(stacked))  # type: ignore[no-any-return]


def holds_stacked(tree: Any) -> bool:
    return any(map(_is_stacked, jax.tree.leaves(tree, _is_stacked)))


def to_numpy(tree: Any, members: int) -> Any:
    """`tree` on the host, with a leading axis of members on every array."""

    def fetch(leaf: Any) -> Any:
        return np.asarray(leaf.array) if _is_stacked(leaf) else np.stack([leaf] * members)

    return jax.tree.map(fetch, tree, is_leaf=_is_stacked)


class LockstepDriver(Driver):
    """Passes everything on to `driver` as stages and loops, so that it stays on the device."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver

    def run(self, stage: Callable[..., Result], *arguments: Any, hot: bool = False) -> Result:
        return self.driver.run(stage, *arguments, hot=hot)

    def loop(self, running: Any, step: Any, shared: Any, state: Any, done: Any = None) -> Any:
        return self.driver.loop(running, step, shared, state, done)

    def sum_rows(self, measure: Any, shared: Any, rows: Block) -> Any:
        return self.run(_sum_rows, Partial(measure), shared, rows, hot=True)

    def map_rows(self, transform: Any, shared: Any, rows: Block) -> Any:
        return self.run(_map_rows, Partial(transform), shared, rows, hot=True)

    def map(self, jobs: Sequence[Callable[[Any, Driver], Any]], count: int) -> list[Any]:
        results: list[list[Any]] = [[] for _ in jobs]
        for job, own in zip(jobs, results, strict=True):
            for index in range(count):
                own.append(job(np.int32(index), self))
                self.driver.report(sum(map(len, results)) / (len(jobs) * count))
        return self.run(_stack, results)


def _is_stacked(node: Any) -> bool:
    return isinstance(node, Stacked)


@elementwise
def _sum_rows(measure: Partial, shared: Any, rows: Block) -> Any:
    return Driver().sum_rows(measure, shared, rows)


@elementwise
def _map_rows(transform: Partial, shared: Any, rows: Block) -> Array:
    return Driver().map_rows(transform, shared, rows)


def _stack(results: list[list[Any]]) -> list[Any]:
    return [jax.tree.map(lambda *leaves: jnp.stack(leaves), *own) for own in results]
