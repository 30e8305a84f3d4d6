"""The Delta Test as a tool: the noise in a target, and the inputs that leave least of it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jelm.core import equations
from jelm.core.indexing import ceil_div, pad_rows
from jelm.core.scaling import checked, prepare, raise_if_failed
from jelm.core.settings import reproducible
from jelm.core.types import Data

MAX_SELECTED_FROM = 256  # inputs; a search costs about their cube
_BLOCK_CELLS = 2**19  # of differences between rows, held at once


def delta_test(x: ArrayLike, y: ArrayLike, weight: ArrayLike | None = None) -> Array:
    """Estimate the variance of the noise in `y`, in its own units squared.

        DT = ½ · mean (yᵢ − y_NN(i))²

    NN(i) is row i's nearest other row in `x` as it is given, so standardise columns whose units
    differ. Rows that are equally near are averaged over, and so are several outputs. The search
    is exact: its time grows with the square of the rows, and its memory only in proportion.
    Under `jit`, bad values give NaN in place of an error.
    """
    noise, status = _delta_test(checked(Data(x, y, weight)))
    raise_if_failed(status)
    return jnp.asarray(noise)


def select_inputs(data: Data) -> tuple[Bool[Array, " d"], Float[Array, ""]]:
    """The inputs, standardised, whose Delta Test is least: a mask over them, and that test.

    Each step adds or removes the one input that lowers the test most, until none does. The search
    runs from no inputs, and from the best set met in removing all of them one by one: inputs that
    matter only together are found from above. It takes up to 256 inputs, and its time grows with
    the square of the rows.

    Example:
        mask, noise = jelm.select_inputs(jelm.Data(x, y))
    """
    data = checked(data)
    if (inputs := jnp.shape(data.x)[1]) > MAX_SELECTED_FROM:
        raise ValueError(f"x has {inputs:,} columns, and the limit is {MAX_SELECTED_FROM}")
    mask, noise, status = _select_inputs(data)
    raise_if_failed(status)
    return mask, noise


class _Points(NamedTuple):
    axes: Float[Array, "d n"]
    y: Float[Array, "n k"]
    share: Float[Array, " n"]

    def delta_tests(self, stretches: Float[Array, "c d"]) -> Float[Array, " c"]:
        """For each row of `stretches`, the test with each axis's squares multiplied by it."""
        (inputs, rows), outputs = self.axes.shape, self.y.shape[1]
        size = min(max(_BLOCK_CELLS // (rows * max(inputs, outputs, len(stretches))), 1), rows)
        own = jnp.arange(rows, dtype=jnp.int32)

        def of_block(block: list[Array]) -> Array:
            queries, share = block
            # Differences come first: ‖a‖² + ‖b‖² − 2ab cancels, and picks wrong neighbours.
            squares = (self.axes[:, queries, None] - self.axes[:, None]) ** 2
            gaps = jnp.mean((self.y[queries, None] - self.y[None]) ** 2, axis=2)
            barred = (queries[:, None] == own[None]) | (self.share == 0)[None]

            def of_candidate(stretch: Array) -> Array:
                distances = jnp.where(barred, jnp.inf, jnp.tensordot(stretch, squares, axes=1))
                return equations.delta_test(distances, gaps, share, self.share)

            return jax.vmap(of_candidate)(stretches)

        padded = pad_rows((own, self.share), ceil_div(rows, size) * size)
        with reproducible():
            return jnp.sum(lax.map(of_block, [part.reshape(-1, size) for part in padded]), axis=0)


def _points(data: Data, magnitude: Array, weight: Array) -> _Points:
    exists = (weight > 0)[:, None]
    x, y = (jnp.where(exists, jnp.reshape(part, (len(weight), -1)), 0) for part in data[:2])
    # A power of two keeps ties exact, and the squares clear of overflow and underflow.
    return _Points(jnp.ldexp(x, -jnp.frexp(magnitude)[1][None]).T, y, weight / weight.sum())


@jax.jit
def _delta_test(data: Data) -> tuple[Array, Array]:
    problem, units, status = prepare(data)
    points = _points(data, units.inputs.spread.max(keepdims=True), problem.weight)
    (noise,) = points.delta_tests(jnp.ones_like(units.inputs.spread)[None])
    return jnp.where(status < 0, jnp.nan, noise), status


@jax.jit
def _select_inputs(data: Data) -> tuple[Array, Array, Array]:
    problem, units, status = prepare(data)
    points, varies = _points(data, units.inputs.spread, problem.weight), units.inputs.spread > 0
    stretch = jnp.where(varies, jnp.frexp(units.inputs.spread)[0] ** -2, 0)[None]
    # The first candidate changes nothing, and so wins a tie.
    flips = jnp.eye(len(varies) + 1, len(varies), -1, dtype=bool) & varies[None]

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        mask, before, _ = state
        tests = points.delta_tests(jnp.where(mask[None] ^ flips, stretch, 0))
        best = jnp.argmin(tests)
        return mask ^ flips[best], tests[best], (best > 0) & (tests[best] < before)

    def remove_one(mask: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        tests = points.delta_tests(jnp.where(mask[None] ^ flips, stretch, 0))
        return mask.at[jnp.argmin(jnp.where(mask, tests[1:], jnp.inf))].set(False), (mask, tests[0])

    def search(start: Array) -> tuple[Array, Array]:
        state = start, jnp.array(jnp.inf, stretch.dtype), jnp.array(True)
        return lax.while_loop(lambda state: state[2], step, state)[:2]

    # Among many idle inputs the test is rough, and a search from all of them would stop too soon.
    _, (masks, tests) = lax.scan(remove_one, varies, length=len(varies))
    masks, tests = lax.map(search, jnp.stack([jnp.zeros_like(varies), masks[jnp.argmin(tests)]]))
    best = jnp.argmin(tests)
    return masks[best] & (status >= 0), jnp.where(status < 0, jnp.nan, tests[best]), status
