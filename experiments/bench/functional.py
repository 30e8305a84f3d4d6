"""The pure functions beside the estimator, a `vmap` beside a loop, and the two schedules."""

from collections.abc import Callable

import jax
import numpy as np

import jelm
from experiments.bench.measure import Figures, seconds
from experiments.datasets import split

SET = "stocks"
REPEATS = 2


def run() -> Figures:
    rows, key, scales = split(SET, 0), jax.random.key(0), np.geomspace(0.5, 2, 10)
    data = jelm.Data(rows.x_train.to_numpy(), rows.y_train)

    def fit(scale: float) -> tuple[jelm.Model, jelm.Info]:
        return jelm.fit(key, data, jelm.dt_elm(scale=scale))

    batched = jax.jit(jax.vmap(fit))
    members = jax.jit(jelm.fit_ensemble, static_argnames=("num_members", "chunk_size"))

    def ten_members(chunk_size: int) -> object:
        return jax.block_until_ready(members(key, data, jelm.dt_elm(), 10, chunk_size=chunk_size))

    calls: dict[str, Callable[[], object]] = {
        "estimator": lambda: jelm.DTELMRegressor(random_state=0).fit(data.x, data.y),
        "plain": lambda: jax.block_until_ready(jelm.fit_ensemble(key, data, jelm.dt_elm())),
        "jit": lambda: jax.block_until_ready(members(key, data, jelm.dt_elm())),
        "vmap": lambda: jax.block_until_ready(batched(scales)),
        "loop": lambda: jax.block_until_ready([fit(scale) for scale in scales]),
        "lockstep": lambda: ten_members(10),
        "in_turn": lambda: ten_members(1),
    }
    # They take turns, so that a busy machine slows them all alike. The first turn compiles.
    times = [[seconds(work) for work in calls.values()] for _ in range(1 + REPEATS)]
    best = np.min(times[1:], axis=0).tolist()
    return {f"{name}_seconds": time for name, time in zip(calls, best, strict=True)}
