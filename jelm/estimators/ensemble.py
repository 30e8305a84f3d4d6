"""Run fitted networks on encoded rows, in two compiled shapes however many rows there are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jelm.core.driver import ceil_div
from jelm.core.model import Network
from jelm.core.neurons import sigmoid
from jelm.core.types import Predictor
from jelm.estimators.arrays import Floats

_BLOCK_ROWS = 256
_FEW_ROWS = 32  # go one by one: a block would be mostly padding
_PAGE = 32  # slots of a hidden layer that are evaluated together


class Estimate(NamedTuple):
    """Standardised outputs, and their standard deviation over the members: each (rows, outputs)."""

    mean: Floats
    disagreement: Floats


@dataclass(frozen=True)
class Ensemble:
    """One network or many. It holds NumPy arrays, and sends them to the device on first use."""

    members: Predictor  # every leaf has a leading axis of members
    weights: Floats

    def __call__(self, x: Floats) -> Estimate:
        rows, dtype = len(x), self.weights.dtype
        size = 1 if rows <= _FEW_ROWS else _BLOCK_ROWS
        padded = np.zeros((ceil_div(rows, size), size, x.shape[1]), dtype)
        padded.reshape(-1, x.shape[1])[:rows] = x
        with jax.enable_x64(dtype == np.float64):
            answers = [_evaluate(self._structure, self._leaves, block) for block in padded]
        both = np.concatenate([np.asarray(answer) for answer in answers], 1, dtype=np.float64)
        return Estimate(both[0, :rows], both[1, :rows])

    def count_outputs(self, inputs: int) -> int:
        """Trace the networks without compiling them. Raises if their shapes do not fit."""
        row = np.zeros((1, inputs), self.weights.dtype)
        with jax.enable_x64(row.dtype == np.float64):
            return int(_evaluate.eval_shape(self._structure, self._leaves, row).shape[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {"members": self.members, "weights": self.weights}

    @cached_property
    def _structure(self) -> Any:
        return jax.tree.structure(self._arguments())

    @cached_property
    def _leaves(self) -> Any:
        """Flat and on the device, because a single row takes less time than either step."""
        return jax.device_put(jax.tree.leaves(self._arguments()))

    def _arguments(self) -> tuple[Predictor, Floats, np.int32 | None]:
        members = self.members
        if isinstance(members, Network) and members.activate is sigmoid:
            used = np.flatnonzero(np.any(np.asarray(members.readout), axis=(0, 2)))
            return members, self.weights, np.int32(used.max(initial=-1) + 1)
        return members, self.weights, None


@jax.jit(static_argnums=0)
def _evaluate(structure: Any, leaves: list[Array], x: Float[Array, "n d"]) -> Float[Array, "2 n k"]:
    members, weights, used = jax.tree.unflatten(structure, leaves)
    with jax.default_matmul_precision("highest"):
        outputs = _over_members(members, x) if used is None else _over_used_slots(members, used, x)
    return jnp.stack([jnp.sum(weights[:, None, None] * outputs, axis=0), outputs.std(axis=0)])


def _over_members(members: Any, x: Float[Array, "n d"]) -> Float[Array, "members n k"]:
    if len(jax.tree.leaves(members)[0]) == 1:
        return jax.tree.map(lambda leaf: leaf[0], members)(x)[None]  # type: ignore[no-any-return]
    return jax.vmap(lambda member: member(x))(members)  # type: ignore[no-any-return]


def _over_used_slots(members: Network, used: Int[Array, ""], x: Array) -> Array:
    """Grown networks fill few of their slots. Cutting the arrays instead would compile anew."""
    slots = members.readout.shape[1]
    width = min(_PAGE, slots)

    def add_page(page: Array, total: Array) -> Array:
        start = jnp.minimum(page * width, slots - width)  # the last page may overlap
        fresh = start + jnp.arange(width, dtype=start.dtype) >= page * width
        neurons = lax.dynamic_slice_in_dim(members.neurons, start, width, axis=1)
        readout = lax.dynamic_slice_in_dim(members.readout, start, width, axis=1)
        readout = jnp.where(fresh[None, :, None], readout, 0)
        part = replace(members, neurons=neurons, readout=readout, intercept=0 * members.intercept)
        return total + _over_members(part, x)

    intercepts = jnp.repeat(members.intercept[:, None], len(x), axis=1)
    return lax.fori_loop(0, ceil_div(used, width), add_page, intercepts)  # type: ignore[no-any-return]
