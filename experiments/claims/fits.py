"""The few lines of JAX that the claims have in common."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jelm
from experiments.datasets import Split
from experiments.store import Record

DEFAULTS = {name: p.default for name, p in inspect.signature(jelm.dt_elm).parameters.items()}


def dt_elm_with(rule: Sequence[Any]) -> Any:
    """DT-ELM's neurons and limits under another acceptance rule."""
    return jelm.growing_elm(
        jelm.sigmoids(),
        rule,
        patience=DEFAULTS["patience"],
        max_neurons=DEFAULTS["max_neurons"],
        cluster_size=DEFAULTS["cluster_size"],
    )


def as_arrays(split: Split) -> tuple[jelm.Data, Array, Array]:
    """Training data, test inputs and test targets. Two classes become 0 and 1."""
    y, y_test = split.y_train, split.y_test
    if split.classify:
        positive = np.unique(y)[-1]
        y, y_test = (y == positive).astype(float), (y_test == positive).astype(float)
    data = jelm.Data(jnp.asarray(split.x_train.to_numpy()), jnp.asarray(y))
    return data, jnp.asarray(split.x_test.to_numpy()), jnp.asarray(y_test)


def fit_members(
    seed: int, count: int, data: jelm.Data, method: Any, x_test: Array
) -> tuple[Array, Array]:
    """`count` networks on the same rows: their test predictions, and their numbers of neurons."""
    model, info = jelm.fit_ensemble(jax.random.key(seed), data, method, count)
    return jelm.predict_members(model, x_test), info.num_neurons


def ensemble_scores(seed: int, members: int, split: Split, method: Any) -> dict[str, float]:
    """The test MSE of an equally weighted ensemble, and its neurons a member."""
    data, x_test, y_test = as_arrays(split)
    predictions, neurons = fit_members(seed, members, data, method, x_test)
    return {"loss": float(mse(predictions.mean(axis=0), y_test)), "neurons": float(neurons.mean())}


def sweep(seed: int, members: int, split: Split, methods: Iterable[Any]) -> Record:
    """The scores of an ensemble of each method, all from the same keys."""
    scores = [ensemble_scores(seed, members, split, method) for method in methods]
    return {field: [each[field] for each in scores] for field in scores[0]}


def mse(predictions: Array, y: Array) -> Array:
    """Over the last axis, so a stack of predictions gives a stack of errors."""
    return jnp.mean((predictions - y) ** 2, axis=-1)
