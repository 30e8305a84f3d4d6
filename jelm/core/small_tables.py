"""What a loop on a small table needs, to run as fast when it is not marked `elementwise`.

Without that mark, XLA's older code generator compiles it, in half the time. That generator does not
vectorise a kernel that writes its result over one of its operands, which XLA does whenever the two
match element for element. The functions here change no value, and only break that match.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jelm.core.indexing import pad_rows, take

MOST_ROWS = 512


def with_spare_row(layer: Callable[[Array], Array], x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """`layer(x)`, which is then not written over the product that it starts with."""
    return layer(pad_rows(x, len(x) + 1))[:-1]


def gathered(total: Array, turn: Int[Array, ""]) -> Array:
    """A loop's running `total`, read through indices that XLA cannot see to be 0, 1, 2 and on."""
    return take(total, jnp.arange(len(total), dtype=turn.dtype) + jnp.minimum(turn, 0))
