"""`predict` and `predict_members`, and the blocks of rows that they work on."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from jelm.core.driver import map_blocks
from jelm.core.model import Model, checked_model, member_outputs, outputs
from jelm.core.scaling import checked_rows
from jelm.runtime import compiler, devices, host
from jelm.runtime import mesh as meshes
from jelm.runtime.compiler import padded

_FEW_ROWS = 32  # go one by one, since a block would be mostly padding
_MANY_ROWS = 8192  # pay for compiling a larger block
_THREADED_ROWS = 2**15


def predict(model: Model, x: ArrayLike) -> Array:
    """Predict for the rows of `x`, in the units and shape of the training target.

    `x` may be a single row, so that `jax.grad` and `jax.hessian` apply directly. It works under
    `jit` and `vmap` too. A row that holds NaN or infinity gets NaN.
    """
    x = checked_rows(x, checked_model(model).units.inputs)
    return _run(outputs, model, x) if x.ndim == 2 else predict(model, x[None])[0]


def predict_members(model: Model, x: ArrayLike) -> Array:
    """Each member's `predict`, shaped (members, rows) or (members, rows, outputs).

    A single network counts as one member.
    """
    x = checked_rows(x, checked_model(model).units.inputs)
    if x.ndim == 1:
        return predict_members(model, x[None])[:, 0]
    return _run(member_outputs, model, x, rows_axis=1)


def _run(function: Callable[..., Array], model: Model, x: Array, rows_axis: int = 0) -> Array:
    """Apply `function` to blocks of rows, which bound the memory and stay in the CPU's cache."""
    devices.refuse_after_fork()
    placed = x, model.units.inputs.centre
    mesh, device = meshes.mesh_in_use(placed), devices.device_of(placed)
    accelerated = devices.is_accelerator(device)
    large = 2**14 if accelerated else 2048
    stays_on_device = accelerated and isinstance(x, jax.Array)
    if mesh is not None or stays_on_device or not devices.is_plain_call() or x.size == 0:
        return _traced(function, rows_axis, large, mesh, model, x)  # type: ignore[no-any-return]

    # Each size of block compiles, so there are only three, and the last block is padded.
    size = 1 if len(x) <= _FEW_ROWS else 256 if len(x) < _MANY_ROWS else large
    rows, program = np.asarray(x), compiler.compiled(function, vectorise=size == large)

    def of_block(start: int) -> Any:
        block = padded(rows[start : start + size], (size, rows.shape[1]), rows.dtype)
        return executable(model, block)

    starts = range(0, len(rows), size)
    with jax.default_device(device):
        executable = program.executable(model, np.empty((size, rows.shape[1]), rows.dtype))
        if len(rows) == size and rows_axis == 0:
            return executable(model, rows)  # type: ignore[no-any-return]
        if len(rows) < _THREADED_ROWS:
            parts = list(map(of_block, starts))
        else:
            parts = host.in_threads(of_block, starts, devices.workers_for(None))
        joined = np.concatenate(parts)[: len(rows)].swapaxes(0, rows_axis)
        return jax.device_put(joined, device if parts[0].committed else None)  # type: ignore[no-any-return]


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _traced(
    function: Any, rows_axis: int, size: int, mesh: meshes.AnyMesh | None, model: Model, x: Array
) -> Array:
    def program(_: Any, model: Model, x: Array) -> Array:
        return map_blocks(functools.partial(function, model), x, size).swapaxes(0, rows_axis)

    return meshes.on_devices(mesh, program, model, x)
