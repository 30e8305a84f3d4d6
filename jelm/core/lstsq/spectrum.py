"""A ridge readout for every penalty at once, from one eigendecomposition."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jelm.core.equations import epsilon

_PENALTIES = 40


class Spectrum(NamedTuple):
    """A centred hidden layer H, with HᵀH = V diag(values) Vᵀ."""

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
