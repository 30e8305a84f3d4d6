"""The pool's ELM: the inputs themselves, under a ridge readout."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.driver import Block, Driver
from jelm.core.indexing import positions, take
from jelm.core.lstsq import moments, ridge
from jelm.core.model import Network
from jelm.core.pool.folds import LayerFit, Shuffled, out_of_fold
from jelm.core.settings import pytree

_MOST_ROWS = 65_536  # that a readout is solved on
_MOST_NEURONS = 1024
_JUDGES = 1024  # held-out rows of each fold, which choose the penalty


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

    span: Float[Array, "d m"] | None  # of some rows. It would give them away, so no model keeps it.
    readouts: Float[Array, "m p k"]
    intercepts: Float[Array, "p k"]
    errors: Float[Array, " p"]  # summed over held-out rows


@pytree
class Linear:
    """The inputs themselves. Past 1,024 of them, their products with that many rows."""

    reads_warped = False

    def fit_fold(self, rows: Shuffled, plain: Array, fold: Array, driver: Driver) -> _Readouts:
        return driver.run(_ridge_path, rows, plain, fold)

    def join(self, rows: Shuffled, plain: Array, fitted: _Readouts) -> LayerFit:
        """The folds choose a penalty together, since one fold's rows would flatter their choice."""
        best = jnp.argmin(fitted.errors.sum(axis=0))
        readouts, intercepts = fitted.readouts[:, :, best], fitted.intercepts[:, best]
        slopes = readouts if fitted.span is None else fitted.span @ readouts
        mean = FoldMean(Network(linear, None, slopes, intercepts, sparse=False))
        held_out = out_of_fold(rows, lambda at: mean.by_fold(take(plain, take(rows.order, at))))
        return LayerFit(mean, jnp.int32(slopes.shape[0] * slopes.shape[1]), held_out)

    def working_bytes(self, rows: int, inputs: int, outputs: int) -> int:
        rows, width = min(rows, _MOST_ROWS), min(rows, inputs, _MOST_NEURONS)
        return 4 * (rows * (3 * width + inputs) + 8 * width**2 + 128 * (_JUDGES + width) * outputs)


def linear(span: Float[Array, "d m"] | None, x: Float[Array, "n d"]) -> Float[Array, "n m"]:
    return x if span is None else x @ span


def _ridge_path(rows: Shuffled, plain: Float[Array, "n d"], fold: Array) -> _Readouts:
    order, y, weight, folds = (a[:_MOST_ROWS] for a in (rows.order, rows.y, rows.weight, rows.fold))
    x, held = take(plain, order), folds == fold
    wide = x.shape[1] > min(len(x), _MOST_NEURONS)
    span = jnp.linalg.qr(x[:_MOST_NEURONS].T).Q if wide else None
    h = linear(span, x)
    sums = moments.centred(moments.measure(lambda h: h, Block(h, y, jnp.where(held, 0, weight))))
    found = ridge.decompose(sums.hh, sums.hy, sums.size.sum())
    filtered = found.filters()[:, :, None] * found.loadings[:, None]
    readouts = jnp.tensordot(found.vectors, filtered, axes=1)
    intercepts = sums.mean_y[None] - jnp.tensordot(sums.mean_h, readouts, axes=1)

    judges, count = positions(held)
    h, y, weight = (take(part, judges[:_JUDGES]) for part in (h, y, weight))
    weight = jnp.where(jnp.arange(len(h), dtype=jnp.int32) < count, weight, 0)
    errors = jnp.tensordot(h, readouts, axes=1) + intercepts[None] - y[:, None]
    return _Readouts(span, readouts, intercepts, weight @ jnp.sum(errors**2, axis=2))
