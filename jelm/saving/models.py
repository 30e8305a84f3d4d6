"""`save` and `load`. A functional model needs neither scikit-learn nor pandas."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jelm import __version__
from jelm.core.model import Model
from jelm.predicting import predict
from jelm.saving import archive, codec
from jelm.saving.archive import FilePath, ModelFileError
from jelm.saving.registry import Registry

_MISFITS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def save(path: FilePath, model: Any, *, custom: Mapping[str, Any] | None = None) -> None:
    """Write a fitted estimator or a functional model to one file, atomically and without pickle.

    Args:
        path: replaced only once the new file is whole.
        model: a fitted jelm estimator, or the first result of `fit` or `fit_ensemble`.
        custom: a name for each function or dataclass of your own in the model, such as a neuron
            family's `activate`. The file holds only the names; give `load` the same mapping.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save takes the path first and then the model, not {type(path).__name__}")
    if not isinstance(model, Model):
        from jelm.saving.record import Record

        model = Record.of(model)
    arrays: list[NDArray[Any]] = []
    tree = codec.encode(model, arrays, Registry(custom))
    archive.write(path, {"written_by": f"jelm {__version__}", "model": tree}, arrays)


def load(path: FilePath, *, custom: Mapping[str, Any] | None = None) -> Any:
    """Read what `save` wrote. No code comes from the file.

    Raises:
        ModelFileError: if the file is foreign, damaged, too large or from a newer jelm.
    """
    try:
        document, arrays = archive.read(path)
        try:
            registry = Registry(custom, document["version"])
            return _restore(codec.decode(document["model"], arrays, registry))
        except ModelFileError:
            raise
        except _MISFITS as error:
            raise ModelFileError(f"it is damaged: its parts do not fit ({error!s:.200})") from error
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def _restore(content: Any) -> Any:
    if not isinstance(content, Model):
        return content.restore()
    centre = content.units.inputs.centre
    if centre.dtype != jax.dtypes.canonicalize_dtype(centre.dtype):
        warnings.warn(
            "this model was fitted in float64 and is loaded in float32; for identical predictions, "
            "load and use it under jax.enable_x64(True)",
            stacklevel=3,
        )
    model = jax.device_put(content)
    check = predict
    for _ in centre.shape[:-1]:  # a batch of models from `jax.vmap`
        check = jax.vmap(check, in_axes=(0, None))
    jax.eval_shape(check, model, np.zeros((1, centre.shape[-1]), np.float32))
    return model
