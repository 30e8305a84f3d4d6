"""Matérn neurons centred on training rows: kernel ridge, exact if every row is a centre."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jelm.core.driver import Driver, ceil_div
from jelm.core.pool import drawn
from jelm.core.pool.table import SMALL_TABLE, Fitted, Table
from jelm.core.settings import pytree, static
from jelm.core.types import Key, Problem

_JITTER = 1e-3


@pytree
class Centres:
    points: Float[Array, "m d"]
    sharpness: Float[Array, " d"]
    whitener: Float[Array, "m m"]


@pytree
class Radial:
    """Bumps that are equally wide along every input."""

    width: Array | float = 0.5  # as a share of the typical distance between rows
    max_neurons: int = static(default=1024)
    reads_warped = True
    by_fold = False

    def fit(self, key: Key, table: Table, noise: Array, driver: Driver) -> Fitted:
        return self.fit_with(self.even_sharpness(table.problem), table.problem, driver)

    def fit_with(self, sharpness: Float[Array, " d"], problem: Problem, driver: Driver) -> Fitted:
        return drawn.fit(radial, self._draw(sharpness, problem), problem, driver)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        return drawn.working_bytes(self.size(rows), inputs, outputs)

    def size(self, rows: int) -> int:
        """A larger table gets fewer neurons: there they cost most, and other layers do better."""
        divisor = 1 if rows <= SMALL_TABLE else 2 if rows <= 2048 else 4
        return min(rows, int(ceil_div(self.max_neurons, divisor)))

    @jax.jit
    def even_sharpness(self, problem: Problem) -> Float[Array, " d"]:
        points, exists = self._first_rows(problem)
        spread = jnp.sqrt(2 * jnp.nansum(points.var(axis=0, where=exists[:, None])))
        width = jnp.asarray(self.width, points.dtype) * jnp.maximum(spread, 1e-3)
        return jnp.full(points.shape[1], 1 / width)

    @jax.jit
    def _draw(self, sharpness: Float[Array, " d"], problem: Problem) -> Centres:
        points, exists = self._first_rows(problem)
        identity = jnp.eye(len(points), dtype=points.dtype)
        kernel = jnp.where(exists[:, None] & exists[None], matern(points, points, sharpness), 0)
        factor = jnp.linalg.cholesky(kernel + _JITTER * identity)
        whitener = solve_triangular(factor, jnp.where(exists[None], identity, 0), lower=True).T
        return Centres(points, sharpness, whitener)

    def _first_rows(self, problem: Problem) -> tuple[Array, Array]:
        count = self.size(len(problem.x))
        return problem.x[:count], problem.weight[:count] > 0


def radial(centres: Centres, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    """Whitened, so that a plain ridge penalises roughness and HᵀH is sound in float32."""
    return matern(x, centres.points, centres.sharpness) @ centres.whitener


def matern(
    a: Float[Array, "n d"], b: Float[Array, "m d"], sharpness: Float[Array, " d"]
) -> Float[Array, "n m"]:
    """The Matérn 5/2 kernel."""
    a, b = sharpness[None] * (a - b[:1]), sharpness[None] * (b - b[:1])
    squares = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1)[None] - 2 * a @ b.T
    distance = jnp.sqrt(jnp.maximum(squares, 1e-12))
    return (1 + distance + distance**2 / 3) * jnp.exp(-distance)
