"""Solve several members together in a plain call: each stage and each burst under its own `vmap`.

A `solve` only hands arrays from one stage to the next. So an array that differs between the members
can travel through it as a `Stacked`, and a compiled program maps over those that it is given.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jelm.core.driver import Result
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


def stack(trees: Sequence[Any]) -> Any:
    """Join pytrees along a new leading axis, in NumPy, which has nothing to compile."""

    def join(*leaves: Any) -> Any:
        if _is_stacked(leaves[0]):
            return Stacked(np.stack([leaf.array for leaf in leaves], axis=1))
        return np.stack([np.asarray(leaf) for leaf in leaves])

    return jax.tree.map(join, *trees, is_leaf=_is_stacked)


def to_numpy(tree: Any, members: int) -> Any:
    """`tree` on the host, with a leading axis of members on every array."""

    def fetch(leaf: Any) -> Any:
        return np.asarray(leaf.array) if _is_stacked(leaf) else np.stack([leaf] * members)

    return jax.tree.map(fetch, tree, is_leaf=_is_stacked)


def _is_stacked(node: Any) -> bool:
    return isinstance(node, Stacked)
