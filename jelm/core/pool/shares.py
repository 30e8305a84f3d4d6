"""Each layer's share of the blend, from its errors on the held-out rows."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jelm.core.lstsq.nnls import nnls

_RIDGE = 1e-5  # so that layers with equal errors, or none, share equally


def best_shares(errors: Float[Array, "m n k"], weight: Float[Array, " n"]) -> Float[Array, " m"]:
    """The non-negative shares, summing to 1, whose blend has the least squared error."""
    gram = jnp.einsum("ank,bnk->ab", errors * weight[None, :, None], errors)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    gram = gram / (jnp.diag(gram).min() + 1e-12)
    gram += _RIDGE * identity * (1 + gram)
    # The w ≥ 0 that minimises wᵀGw − 2 Σw is a multiple of those shares.
    shares = nnls(gram, jnp.ones_like(gram[0]))
    return shares / shares.sum()
