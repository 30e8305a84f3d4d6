"""Each layer's share of the blend, from its errors on the held-out rows."""

import itertools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_RIDGE = 1e-5  # so that layers with equal errors, or none, share equally


def best_shares(errors: Float[Array, "m n k"], weight: Float[Array, " n"]) -> Float[Array, " m"]:
    """The non-negative shares, summing to 1, whose blend has the least squared error.

    There are few layers, so every subset is solved at once. That compiles faster than a search.
    """
    gram = jnp.einsum("ank,bnk->ab", errors * weight[None, :, None], errors)
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    gram = gram / (jnp.diag(gram).min() + 1e-12)
    gram += _RIDGE * identity * (1 + gram)
    used = np.array(list(itertools.product([False, True], repeat=len(gram)))[1:])
    grams = jnp.where(used[:, :, None] & used[:, None], gram[None], identity[None])
    # With G w = 1, w / Σw is the best blend of a subset, and its error is 1 / Σw.
    shares = jnp.linalg.solve(grams, jnp.asarray(used[..., None], gram.dtype))[..., 0]
    best: Array = shares[jnp.argmax(jnp.where((shares >= 0).all(axis=1), shares.sum(axis=1), 0))]
    return best / best.sum()
