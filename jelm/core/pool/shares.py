"""Each layer's share of the blend, from its errors on the held rows."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jelm.core.driver import ceil_div, pad_rows
from jelm.core.nnls import nnls

_RIDGE = 1e-5  # so that layers with equal errors, or none, share equally
_GROUPS = 32  # that the rows are dealt into
# Eight ways to part the groups into quarters. A row of this marks one quarter.
_WAYS = np.arange(1, 16, 2)[:, None] * np.arange(_GROUPS) % _GROUPS // (_GROUPS // 4)
_QUARTERS = (_WAYS[:, None] == np.arange(4)[:, None]).reshape(-1, _GROUPS)


def steady_shares(
    errors: Float[Array, "m n k"], weight: Float[Array, " n"], rest: Array | float
) -> Float[Array, " m"]:
    """The mean of the best shares on many quarters of the rows, which must be in random order.

    Few rows crown a layer by luck, so this spreads the shares where the rows leave doubt. The rows
    outside a quarter count `rest` times as much, which settles a quarter that has none.
    """
    rooted = (errors * jnp.sqrt(weight)[None, :, None]).swapaxes(0, 1)
    dealt = pad_rows(rooted, ceil_div(len(weight), _GROUPS) * _GROUPS)
    dealt = dealt.reshape(-1, _GROUPS, *rooted.shape[1:])
    grams = jnp.einsum("ngak,ngbk->gab", dealt, dealt)
    counts = jnp.where(_QUARTERS, 1, jnp.asarray(rest, grams.dtype))
    return jax.vmap(best_shares)(jnp.tensordot(counts, grams, axes=1)).mean(axis=0)


def best_shares(gram: Float[Array, "m m"]) -> Float[Array, " m"]:
    """The non-negative w, summing to 1, that minimises wᵀGw."""
    gram /= jnp.diag(gram).min() + 1e-12
    # Minimising wᵀGw − 2Σw gives the constrained minimum of wᵀGw, times a constant.
    shares = nnls(gram + _RIDGE * jnp.eye(len(gram), dtype=gram.dtype), jnp.ones_like(gram[0]))
    return shares / shares.sum()
