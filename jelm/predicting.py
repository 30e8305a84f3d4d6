"""`predict` and `predict_members`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.typing import ArrayLike
from jaxtyping import Array

from jelm.core import model as models
from jelm.core.model import Model, checked_model
from jelm.core.scaling import checked_rows
from jelm.runtime import compiler, devices
from jelm.runtime import mesh as meshes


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
    mesh = meshes.mesh_in_use((x, model.units.inputs.centre))
    if mesh is None and devices.is_plain_call():
        return compiler.compiled(function)(model, x)  # type: ignore[no-any-return]
    return _traced(function, mesh, model, x)  # type: ignore[no-any-return]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _traced(function: Any, mesh: meshes.AnyMesh | None, model: Model, x: Array) -> Any:
    return meshes.on_every_device(mesh, function, model, x)
