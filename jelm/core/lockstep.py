"""Loops for fits that advance together under `vmap`.

If a loop's length differs between them, `vmap` copies the loop's whole state at every turn, to hold
the finished ones still; and it takes both sides of every `cond`. So our loops run as long as the
longest, and are written so that an extra turn changes nothing.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array

Carry = TypeVar("Carry")


@custom_vmap
def greatest(value: Array) -> Array:
    """`value` itself; under `vmap`, the greatest of the batch, which all then share."""
    return value


@greatest.def_vmap
def _greatest_of_batch(size: int, batched: Any, values: Array) -> tuple[Array, bool]:
    return greatest(values.max(axis=0)), False


def repeat(turns: Array, body: Callable[[Array, Carry], Carry], carry: Carry) -> Carry:
    """Call `body(turn, carry)` at least `turns` times."""
    return lax.fori_loop(jnp.int32(0), greatest(turns), body, carry)  # type: ignore[no-any-return]
