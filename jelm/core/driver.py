"""How a method's computations are run.

A method hands each stage and each long loop to a `Driver`. This one simply calls them, so the
whole fit is one pure program. Those in `jelm.runtime` compile and schedule the same functions one
by one. For that, each must be a module-level function whose inputs all arrive as arguments.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jelm.core.indexing import ceil_div, cut, paste

Shared = TypeVar("Shared")
State = TypeVar("State")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

OfBlock = Callable[[Shared, "Block"], Result]
BLOCK_ROWS = 4096


class Block(NamedTuple):
    """Some rows of a table."""

    x: Float[Array, "n d"]
    y: Float[Array, "n k"]
    weight: Float[Array, " n"]


def elementwise(function: Function) -> Function:
    """Mark a stage whose time goes into arithmetic on every element of a large array.

    It is then compiled with more care, which takes twice as long.
    """
    function.elementwise = True  # type: ignore[attr-defined]
    return function


class Driver:
    """Runs everything inside the program that is being traced."""

    def run(self, stage: Callable[..., Result], *arguments: Any, hot: bool = False) -> Result:
        """Call a stage. It is `hot` if it does far more work than reading its arguments."""
        return stage(*arguments)

    def loop(
        self,
        running: Callable[[Shared, State], Array],
        step: Callable[[Shared, State], State],
        shared: Shared,
        state: State,
        *,
        done: Callable[[Shared, State], Array] | None = None,
        vectorise: bool = False,
    ) -> State:
        """Repeat `state = step(shared, state)` while `running`. The first state is used up.

        A loop that is most of its solve can estimate the fraction `done`, to show progress.
        To `vectorise` a loop is to compile it as an `elementwise` stage.
        """
        return lax.while_loop(Partial(running, shared), Partial(step, shared), state)

    def sum_rows(self, measure: OfBlock[Shared, Result], shared: Shared, rows: Block) -> Result:
        """Add up `measure(shared, block)` over blocks of `rows`, to bound the memory."""
        count, _ = blocks(rows)

        def add(total: Result, index: Array) -> tuple[Result, None]:
            return jax.tree.map(jnp.add, total, on_block(measure, shared, rows, index)), None

        first: Result = on_block(measure, shared, rows, 0)
        return first if count == 1 else lax.scan(add, first, jnp.arange(1, count, dtype="int32"))[0]

    def map_rows(self, transform: OfBlock[Shared, Array], shared: Shared, rows: Block) -> Array:
        """Join `transform(shared, block)` over blocks of `rows`, along the leading axis."""
        return map_blocks(Partial(transform, shared), rows, blocks(rows)[1])

    def map(self, jobs: Sequence[Callable[[Any, "Driver"], Any]], count: int) -> list[Any]:
        """Call each `job(index, driver)` for every index below `count`, and stack its results.

        The calls are independent, so they may run side by side.
        """
        indices = jnp.arange(count, dtype="int32")
        return list(lax.map(lambda index: [job(index, self) for job in jobs], indices))


def blocks(rows: Block) -> tuple[int, int]:
    """How many equal blocks cover `rows`, and their size."""
    count = ceil_div(rows.x.shape[0], BLOCK_ROWS)
    return count, ceil_div(rows.x.shape[0], count)


def on_block(function: Callable[..., Result], shared: Any, rows: Block, index: Any) -> Result:
    """Call `function` on one block. The last may overlap the one before it, with weight 0."""
    count, size = blocks(rows)
    if count == 1:
        return function(shared, rows)
    start = jnp.minimum(jnp.int32(index) * size, len(rows.x) - size)
    x, y, weight = (lax.dynamic_slice_in_dim(part, start, size) for part in rows)
    fresh = start + jnp.arange(size, dtype=jnp.int32) >= index * size
    return function(shared, Block(x, y, jnp.where(fresh, weight, 0)))


def map_blocks(transform: Callable[[Any], Array], rows: Any, size: int) -> Array:
    """`transform(rows)`, worked out for `size` rows of each array at a time."""
    count = jax.tree.leaves(rows)[0].shape[0]
    if jax.export.is_symbolic_dim(count) or count <= size:
        return transform(rows)

    def fill(index: Array, output: Array) -> Array:
        start = index * size  # a cut past the end moves back, and so overlaps the one before it
        return paste(output, start, transform(jax.tree.map(lambda a: cut(a, start, size), rows)))

    blank = jnp.zeros_like(jax.eval_shape(transform, rows))
    return lax.fori_loop(0, ceil_div(count, size), fill, blank)  # type: ignore[no-any-return]
