"""`predict` and `predict_members`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array
from numpy.typing import NDArray

from jelm.core import model as models
from jelm.core.driver import Driver
from jelm.core.model import Model, checked_model
from jelm.core.scaling import checked_rows
from jelm.runtime import cache, compiler, devices, host
from jelm.runtime import mesh as meshes

_JOB_ROWS = 2**14


def predict(model: Model, x: ArrayLike) -> Array:
    """Predict for the rows of `x`, in the units and shape of the training target.

    `x` may be a single row, so that `jax.grad` and `jax.hessian` apply directly. It works under
    `jit` and `vmap` too. A row that holds NaN or infinity gets NaN.
    """
    x = checked_rows(x, checked_model(model).units.inputs)
    return _run(models.outputs, model, x) if x.ndim == 2 else predict(model, x[None])[0]


def predict_members(model: Model, x: ArrayLike) -> Array:
    """Each member's `predict`, shaped (members, rows) or (members, rows, outputs).

    A single network counts as one member.
    """
    x = checked_rows(x, checked_model(model).units.inputs)
    if x.ndim == 1:
        return predict_members(model, x[None])[:, 0]
    return _run(models.member_outputs, model, x)


def _run(function: Callable[[Model, Array], Array], model: Model, x: Array) -> Array:
    devices.refuse_after_fork()
    placed = x, model.units.inputs.centre
    mesh = meshes.mesh_in_use(placed)
    if mesh is not None or not devices.is_plain_call():
        return _traced(function, mesh, model, x)  # type: ignore[no-any-return]
    device = devices.device_of(placed)
    with jax.default_device(device), cache.mending():
        if len(x) < 2 * _JOB_ROWS or devices.is_accelerator(device):
            program = compiler.compiled(function, vectorise=len(x) > compiler.FEW_ROWS)
            return program(model, x)  # type: ignore[no-any-return]
        return _on_every_core(function, model, np.asarray(x))


def _on_every_core(function: Any, model: Model, x: NDArray[Any]) -> Array:
    def solve(job: tuple[Model, Any], driver: Driver) -> Any:
        return driver.run(function, *job)

    starts = [*range(0, len(x) - _JOB_ROWS, _JOB_ROWS), len(x) - _JOB_ROWS]  # the last overlaps
    jobs = [(model, x[start : start + _JOB_ROWS]) for start in starts]
    parts = host.run_jobs(solve, jobs, devices.workers_for(None))
    axis = int(function is models.member_outputs)
    parts[-1] = np.split(np.asarray(parts[-1]), [-len(x) % _JOB_ROWS], axis)[1]
    return jax.device_put(np.concatenate(parts, axis))  # type: ignore[no-any-return]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _traced(function: Any, mesh: meshes.AnyMesh | None, model: Model, x: Array) -> Any:
    return meshes.on_every_device(mesh, function, model, x)
