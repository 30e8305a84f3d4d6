"""A ridge readout for every penalty at once, from one eigendecomposition."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.linalg import epsilon

_PENALTIES = 40


class Spectrum(NamedTuple):
    """A centred hidden layer H, with HᵀH = V diag(values) Vᵀ."""

    vectors: Float[Array, "m m"]
    values: Float[Array, " m"]
    loadings: Float[Array, "m k"]  # VᵀHᵀY
    floor: Float[Array, ""]  # the least penalty that outweighs the rounding in HᵀH

    def readout(self, penalty: Float[Array, ""]) -> Float[Array, "m k"]:
        """The β that minimises ‖Y − Hβ‖² + penalty · ‖β‖²."""
        return self.vectors @ (self.loadings / (self.values + penalty)[:, None])

    def whitener(self, penalty: Float[Array, ""]) -> Float[Array, "m m"]:
        """The W for which a row's leverage is ‖hW‖²."""
        return self.vectors / jnp.sqrt(self.values + penalty)[None]

    def penalties(self) -> Float[Array, " p"]:
        """A geometric grid from next to no shrinkage to next to no model."""
        top = 100 * self.values.max() + self.floor
        steps = jnp.linspace(0, 1, _PENALTIES, dtype=top.dtype)
        return jnp.maximum(top * 1e-10**steps, self.floor)


def decompose(hh: Float[Array, "m m"], hy: Float[Array, "m k"], size: Array) -> Spectrum:
    """`size` is that of the uncentred sums which `hh` came from, and so sets its rounding."""
    values, vectors = jnp.linalg.eigh(hh)
    floor = jnp.maximum(epsilon(hh.dtype) * size, 1e-18)  # positive even for a layer of zeros
    return Spectrum(vectors, jnp.maximum(values, 0), vectors.T @ hy, floor)


def penalty_by_gcv(spectrum: Spectrum, yy: Float[Array, " k"], rows: Array) -> Float[Array, ""]:
    """Generalised cross-validation: PRESS with every leverage at the mean, so it needs no rows."""
    penalties = spectrum.penalties()
    shrunk = spectrum.values[None] + penalties[:, None]
    energy = jnp.sum(spectrum.loadings**2, axis=1)[None]
    explained = jnp.sum(energy / shrunk * (1 + penalties[:, None] / shrunk), axis=1)
    residual = jnp.maximum(yy.sum() - explained, epsilon(yy.dtype) * yy.sum())
    # Counting each degree of freedom 1.4 times is the usual guard against a near-exact fit.
    freedom = rows - 1 - 1.4 * jnp.sum(spectrum.values[None] / shrunk, axis=1)
    return penalties[jnp.argmin(jnp.where(freedom > 0, residual / freedom**2, jnp.inf))]
