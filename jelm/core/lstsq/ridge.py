"""The ridge readout, with exact leave-one-out predictions.

    β = argmin Σ wᵢ ‖yᵢ − b − hᵢβ‖² + ridge · ‖β‖²

Solving from HᵀH alone loses half the digits. So a first pass over the rows only chooses the ridge
and finds a basis in which H is nearly orthonormal, and a second solves there. The answer does not
depend on that basis, so gradients need not pass through its eigendecomposition.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import block_diag, solve_triangular
from jaxtyping import Array, Float

from jelm.core import lockstep
from jelm.core.driver import Block, Driver, elementwise
from jelm.core.equations import epsilon, leave_one_out, span_tolerance
from jelm.core.lstsq import moments
from jelm.core.lstsq.moments import CentredMoments, Features, Moments
from jelm.core.settings import pytree, static

_PENALTIES = 40
_EMPTY = 0.98  # a direction is left out if rounding is this share of it


class LinearFit(NamedTuple):
    """A readout, and what its leave-one-out predictions need."""

    weights: Float[Array, "m k"]
    intercept: Float[Array, " k"]
    mean: Float[Array, " m"]  # of each neuron
    mean_leverage: Float[Array, ""]
    whitener: Float[Array, "m r"]  # hᵢᵢ = wᵢ · (mean_leverage + ‖(hᵢ − mean) W‖²)

    @classmethod
    def of(cls, centred: CentredMoments, weights: Array, whitener: Array) -> "LinearFit":
        """Give the weights of centred neurons their intercept."""
        intercept = centred.mean_y - centred.mean_h @ weights
        return cls(weights, intercept, centred.mean_h, centred.mean_leverage, whitener)


@elementwise
def held_out(fitted: tuple[Features, LinearFit], block: Block) -> Float[Array, "n k"]:
    """Leave-one-out predictions. A row of weight 0 gets the ordinary one."""
    (features, fit), (x, y, weight) = fitted, block
    h = features(x).astype(x.dtype)
    whitened = (h - fit.mean[None]) @ fit.whitener
    leverage = weight * (fit.mean_leverage + jnp.sum(whitened**2, axis=1))
    return y - leave_one_out(y - h @ fit.weights - fit.intercept[None], leverage[:, None])


@pytree
class Ridge:
    """How to solve a readout."""

    penalty: Array | None  # None chooses it by generalised cross-validation
    links: int = static(default=0)  # the leading columns, which carry no penalty
    intercept: bool = static(default=True)

    def fit(
        self, features: Features, rows: Block, effective_rows: Array, driver: Driver
    ) -> tuple[LinearFit, Float[Array, " m"]]:
        """The readout, and the penalty on each column."""
        sums = driver.sum_rows(moments.measure, features, rows)
        basis = driver.run(_find_basis, self, sums, effective_rows)
        sums = driver.sum_rows(_measure_in_basis, (features, basis), rows)
        return driver.run(_solve_measured, self, basis, sums), basis.penalties

    def fit_sums(self, stream: moments.StreamSums) -> tuple[LinearFit, Array]:
        """The same when the rows are gone: a penalty below the rounding of HᵀH is raised to it."""
        sums, weight = stream.moments, stream.moments.weight
        basis = _find_basis(self, sums, effective_rows=weight * (weight / stream.squared_weight))
        change, centred = basis.change, moments.centred(sums)
        penalties = jnp.maximum(basis.penalties, basis.floor).at[: self.links].set(0)
        gram = change.T @ (centred.hh + jnp.diag(penalties)) @ change
        # That is the identity, up to the rounding that the floor allows for. Only its gradient is
        # of use, since the rounding could leave it indefinite.
        gram = gram - lax.stop_gradient(gram) + jnp.eye(len(gram), dtype=gram.dtype)
        weights, whitener = _solve(gram, change.T @ centred.hy)
        return LinearFit.of(centred, change @ weights, change @ whitener), penalties


class Spectrum(NamedTuple):
    """A ridge readout for every penalty at once, from one eigendecomposition.

    It is of a centred hidden layer H, with HᵀH = V diag(values) Vᵀ.
    """

    vectors: Float[Array, "m m"]
    values: Float[Array, " m"]
    loadings: Float[Array, "m k"]  # VᵀHᵀY
    floor: Float[Array, ""]  # the least penalty that outweighs the rounding in HᵀH
    penalties: Float[Array, " p"]  # a geometric grid from next to no model to next to no shrinkage

    def weights(self, penalty: Float[Array, ""]) -> Float[Array, "m k"]:
        """The β that minimises ‖Y − Hβ‖² + penalty · ‖β‖²."""
        return self.vectors @ (self.loadings / (self.values + penalty)[:, None])

    def whitener(self, penalty: Float[Array, ""]) -> Float[Array, "m m"]:
        """The W for which a row's leverage is ‖hW‖²."""
        return self.vectors / jnp.sqrt(self.values + penalty)[None]

    def filters(self) -> Float[Array, "m p"]:
        """What each penalty multiplies each loading by."""
        return 1 / (self.values[:, None] + self.penalties[None])


def decompose(hh: Float[Array, "m m"], hy: Float[Array, "m k"], size: Array) -> Spectrum:
    """`size` is that of the uncentred sums which `hh` came from, and so sets its rounding."""
    # Eigenvectors have no gradient where eigenvalues meet. Only the penalties need one.
    values, vectors = jnp.linalg.eigh(lax.stop_gradient(hh))
    largest = jnp.maximum(vectors[:, -1] @ hh @ vectors[:, -1], 0)
    floor = jnp.maximum(epsilon(hh.dtype) * size, 1e-18)  # positive even for a layer of zeros
    steps = jnp.linspace(0, 1, _PENALTIES, dtype=hh.dtype)
    penalties = jnp.maximum((100 * largest + floor) * 1e-10**steps, floor)
    return Spectrum(vectors, jnp.maximum(values, 0), vectors.T @ hy, floor, penalties)


def penalty_by_gcv(spectrum: Spectrum, total: Array, free_rows: Array) -> Float[Array, ""]:
    """GCV = RSS / (N − df)²: PRESS with every leverage at the mean, so it needs no rows.

    `total` is the target's sum of squares, and `free_rows` is N less the unpenalised terms.
    """
    filters, energy = spectrum.filters(), jnp.sum(spectrum.loadings**2, axis=1)
    explained = energy @ (filters * (1 + spectrum.penalties[None] * filters))
    residual = jnp.maximum(total - explained, epsilon(total.dtype) * total)
    # Counting each degree of freedom 1.4 times is the usual guard against a near-exact fit.
    freedom = free_rows - 1.4 * spectrum.values @ filters
    return spectrum.penalties[jnp.argmin(jnp.where(freedom > 0, residual / freedom**2, jnp.inf))]


class _Basis(NamedTuple):
    mean: Float[Array, " m"]
    change: Float[Array, "m m"]  # (H − mean) times this is nearly orthonormal
    penalties: Float[Array, " m"]
    floor: Float[Array, ""]  # the rounding of HᵀH


def _find_basis(ridge: Ridge, sums: Moments, effective_rows: Array) -> _Basis:
    centred, links = moments.centred(sums, ridge.intercept), ridge.links
    hh, hy, total = centred.hh[links:, links:], centred.hy[links:], centred.yy.sum()
    if links:  # like the intercept, they take all that they can explain before the neurons do
        whitener = _pseudo_whitener(lax.stop_gradient(centred.hh[:links, :links]))
        on_neurons = whitener.T @ centred.hh[:links, links:]
        on_target = whitener.T @ centred.hy[:links]
        slopes = lax.stop_gradient(whitener @ on_neurons)
        rest = jnp.vstack([-slopes, jnp.eye(len(hh), dtype=hh.dtype)])
        hh, hy = rest.T @ centred.hh @ rest, rest.T @ centred.hy
        total = jnp.maximum(total - jnp.sum(on_target**2), 0)

    found = decompose(hh, hy, centred.size[links:].sum())
    if ridge.penalty is None:
        penalty = penalty_by_gcv(found, total, effective_rows - (ridge.intercept + links))
    else:
        penalty = jnp.asarray(ridge.penalty, hh.dtype)
    change = found.whitener(jnp.maximum(penalty, found.floor))
    if links:
        change = block_diag(whitener, change).at[:links, links:].set(-slopes @ change)
    penalties = jnp.pad(jnp.full(len(hh), penalty), (links, 0))
    return _Basis(centred.mean_h, lax.stop_gradient(change), penalties, found.floor)


def _pseudo_whitener(gram: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """W with WᵀGW = I, less the directions in which the columns repeat each other."""
    values, vectors = jnp.linalg.eigh(gram)
    kept = values > span_tolerance(gram.dtype) * values[-1]
    return jnp.multiply(vectors, jnp.where(kept, values**-0.5, 0)[None])


@elementwise
def _measure_in_basis(shared: tuple[Features, _Basis], block: Block) -> Moments:
    (features, basis), x = shared, block.x
    h = (features(x).astype(x.dtype) - basis.mean[None]) @ basis.change
    return moments.measure(lambda _: h, block)


def _solve_measured(ridge: Ridge, basis: _Basis, sums: Moments) -> LinearFit:
    centred, change = moments.centred(sums, ridge.intercept), basis.change
    eps = epsilon(change.dtype)
    rounding = 16 * eps * lax.stop_gradient(basis.floor)  # a penalty that outweighs that of H
    gram = centred.hh + change.T @ ((basis.penalties + rounding)[:, None] * change)
    gram += jnp.diag(lax.stop_gradient(16 * eps * jnp.diag(gram) + eps**2))

    def full_rank() -> tuple[Array, Array, Array]:
        weights, whitener = _solve(gram, centred.hy)
        return weights, change @ weights, change @ whitener

    least_norm = partial(_solve_least_norm, gram, centred.hy, change, rounding)
    if ridge.penalty is None:  # a chosen penalty is far above `rounding`
        in_basis, weights, whitener = full_rank()
    else:
        # `least_norm` suits any penalty, and a `cond` that varies under `vmap` has no gradient.
        unpenalised = lockstep.greatest(basis.penalties[-1] < rounding)
        in_basis, weights, whitener = lax.cond(unpenalised, least_norm, full_rank)
    intercept = centred.mean_y - centred.mean_h @ in_basis - basis.mean @ weights
    return LinearFit(weights, intercept, basis.mean, centred.mean_leverage, whitener)


def _solve_least_norm(
    gram: Float[Array, "m m"], moment: Float[Array, "m k"], change: Array, rounding: Array
) -> tuple[Array, Array, Array]:
    """As `lstsq` does, leave out the directions in which H holds nothing but its own rounding.

    Twin columns make such a direction, and a tiny penalty alone would give it a huge weight.
    Returns the weights in the basis, then the weights and the whitener for the columns of H.
    """
    _, whitener = _solve(lax.stop_gradient(gram), moment)
    scaled = jnp.sqrt(rounding) * (change @ whitener)
    shares, vectors = jnp.linalg.eigh(scaled.T @ scaled)  # of each direction, due to `rounding`
    empty, directions = shares > _EMPTY, whitener @ vectors
    kept = jnp.where(empty[None], 0, directions)
    null = directions * jnp.where(empty, jnp.sqrt(rounding / shares), 0)[None]

    motion = gram - lax.stop_gradient(gram)  # zero, with a gradient
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    weights, whitener = _solve(identity + kept.T @ motion @ kept, kept.T @ moment)
    # The least weights have no part in the null space, which turns as H changes.
    null, turn = change @ null, change @ kept @ (kept.T @ motion @ null)
    null -= turn - null @ (null.T @ turn)
    projector, in_basis = identity - null @ null.T, kept @ weights
    return in_basis, projector @ (change @ in_basis), projector @ (change @ (kept @ whitener))


def _solve(gram: Float[Array, "m m"], moment: Float[Array, "m k"]) -> tuple[Array, Array]:
    """The solution of the normal equations, and a W with WWᵀ = G⁻¹."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    whitener = solve_triangular(jnp.linalg.cholesky(gram), identity, lower=True).T
    return whitener @ (whitener.T @ moment), whitener
