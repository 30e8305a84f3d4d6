"""The pool's two ELMs: layers that are never trained, under a ridge readout."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jelm.core.driver import Block, Driver
from jelm.core.hashing import hashed
from jelm.core.indexing import ceil_div, positions, take
from jelm.core.lstsq import moments, spectrum
from jelm.core.model import Network
from jelm.core.pool.folds import SMALL_TABLE, LayerFit, Shuffled
from jelm.core.settings import pytree, static
from jelm.core.types import PyTree

_LINEAR_ROWS, _RADIAL_ROWS = 65_536, 16_384  # that a readout is solved on
_JUDGES = 1024  # held-out rows of each fold, which choose the penalty
_JITTER = 1e-3


@pytree
class FoldMean:
    """A network for each fold. The prediction is their mean."""

    networks: Network  # every leaf has a leading axis of folds

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n k"]:
        return self.by_fold(x).mean(axis=0)

    def by_fold(self, x: Float[Array, "n d"]) -> Float[Array, "folds n k"]:
        return jax.lax.map(lambda network: network(x), self.networks)  # type: ignore[no-any-return]


class _Readouts(NamedTuple):
    """One fold's readouts, for a range of penalties."""

    neurons: PyTree
    readouts: Float[Array, "m p k"]
    intercepts: Float[Array, "p k"]
    errors: Float[Array, " p"]  # summed over held-out rows


@pytree
class Linear:
    """The inputs themselves. Past `max_neurons` of them, their products with that many rows."""

    max_neurons: int = static(default=1024)
    reads_warped = False

    def fit_fold(self, rows: Shuffled, plain: Array, fold: Array, driver: Driver) -> _Readouts:
        return driver.run(_fit_linear, self, rows, plain, fold)

    def join(self, rows: Shuffled, fitted: _Readouts) -> LayerFit:
        return _at_best_penalty(linear, fitted)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        width = min(rows, inputs, self.max_neurons)
        return _working_bytes(min(rows, _LINEAR_ROWS), width, inputs, outputs)


def linear(span: Float[Array, "d m"] | None, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return x if span is None else x @ span


def _fit_linear(layer: Linear, rows: Shuffled, plain: Array, fold: Array) -> _Readouts:
    x = take(plain, rows.order[:_LINEAR_ROWS])
    wide = x.shape[1] > min(len(x), layer.max_neurons)
    span = jnp.linalg.qr(x[: layer.max_neurons].T).Q if wide else None
    return _ridge_path(span, linear(span, x), rows, fold)


@pytree
class Centres:
    """Matérn neurons."""

    points: Float[Array, "m d"]
    sharpness: Float[Array, " d"]
    whitener: Float[Array, "m m"] | None = None  # None if the readout has taken it in


@pytree
class Radial:
    """Matérn bumps centred on training rows: kernel ridge, exact if every row is a centre."""

    width: Array | float = 0.5  # as a share of the typical distance between rows
    max_centres: int = static(default=1024)
    reads_warped = True

    def fit_fold(self, rows: Shuffled, plain: Array, fold: Array, driver: Driver) -> _Readouts:
        return driver.run(_fit_radial, self, rows, fold, hot=True)

    def join(self, rows: Shuffled, fitted: _Readouts) -> LayerFit:
        return _at_best_penalty(radial, fitted)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        return _working_bytes(min(rows, _RADIAL_ROWS), self.size(rows), inputs, outputs)

    def size(self, rows: int) -> int:
        """A larger table gets fewer neurons: there they cost most, and other layers do better."""
        return min(rows, int(ceil_div(self.max_centres, 2 if rows <= SMALL_TABLE else 4)))


def radial(centres: Centres, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    h = matern(x, centres.points, centres.sharpness)
    return h if centres.whitener is None else h @ centres.whitener


def matern(
    a: Float[Array, "n d"], b: Float[Array, "m d"], sharpness: Float[Array, " d"]
) -> Float[Array, "n m"]:
    """The Matérn 5/2 kernel."""
    a, b = sharpness[None] * (a - b[:1]), sharpness[None] * (b - b[:1])
    squares = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1)[None] - 2 * a @ b.T
    distance = jnp.sqrt(jnp.maximum(squares, 1e-12))
    return (1 + distance + distance**2 / 3) * jnp.exp(-distance)


def _fit_radial(layer: Radial, rows: Shuffled, fold: Array) -> _Readouts:
    x, size = rows.columns[:, :_RADIAL_ROWS].T, layer.size(len(rows.y))
    learnt, count = positions(((rows.fold != fold) & (rows.weight > 0))[: len(x)])
    slots, start = jnp.arange(size, dtype=jnp.int32), hashed(rows.seed, fold) >> 2
    chosen, exists = take(learnt, (start.astype(jnp.int32) + slots) % count), slots < count
    points = take(x, chosen)
    spread = jnp.sqrt(2 * points.var(axis=0).sum())
    width = jnp.asarray(layer.width, x.dtype) * jnp.maximum(spread, 1e-3)
    centres = Centres(points, jnp.full(x.shape[1], 1 / width))

    # Whitened, so that a plain ridge penalises roughness and HᵀH is sound in float32.
    h, identity = radial(centres, x), jnp.eye(size, dtype=x.dtype)
    kernel = jnp.where(exists[:, None] & exists[None], take(h, chosen), 0)
    factor = jnp.linalg.cholesky(kernel + _JITTER * identity)
    whitener = solve_triangular(factor, jnp.where(exists[None], identity, 0), lower=True).T
    path = _ridge_path(centres, h @ whitener, rows, fold)
    return path._replace(readouts=jnp.tensordot(whitener, path.readouts, axes=1))


def _ridge_path(neurons: PyTree, h: Float[Array, "n m"], rows: Shuffled, fold: Array) -> _Readouts:
    """Solve on the leading rows, whose hidden layer is `h`."""
    y, weight, held = rows.y[: len(h)], rows.weight[: len(h)], rows.fold[: len(h)] == fold
    sums = moments.centred(moments.measure(lambda h: h, Block(h, y, jnp.where(held, 0, weight))))
    found = spectrum.decompose(sums.hh, sums.hy, sums.size.sum())
    filtered = found.filters()[:, :, None] * found.loadings[:, None]
    readouts = jnp.tensordot(found.vectors, filtered, axes=1)
    intercepts = sums.mean_y[None] - jnp.tensordot(sums.mean_h, readouts, axes=1)

    judges, count = positions(held)
    h, y, weight = (take(part, judges[:_JUDGES]) for part in (h, y, weight))
    weight = jnp.where(jnp.arange(len(h), dtype=jnp.int32) < count, weight, 0)
    errors = jnp.tensordot(h, readouts, axes=1) + intercepts[None] - y[:, None]
    return _Readouts(neurons, readouts, intercepts, weight @ jnp.sum(errors**2, axis=2))


def _at_best_penalty(activate: PyTree, paths: _Readouts) -> LayerFit:
    """The folds choose together, since one fold's rows alone would flatter their own choice."""
    best = jnp.argmin(paths.errors.sum(axis=0))
    readouts, intercepts = paths.readouts[:, :, best], paths.intercepts[:, best]
    networks = Network(activate, paths.neurons, readouts, intercepts, sparse=False)
    return LayerFit(FoldMean(networks), jnp.int32(readouts.shape[0] * readouts.shape[1]))


def _working_bytes(rows: int, width: int, inputs: int, outputs: int) -> int:
    return 4 * (rows * (3 * width + inputs) + 8 * width**2 + 128 * (_JUDGES + width) * outputs)
