"""The pure functions beside the estimator, and a `vmap` beside a loop."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from joblib import cpu_count

import jelm
from experiments.bench.measure import Figures, isolated, labelled, seconds
from experiments.datasets import split

SET = "bank"


def run() -> Figures:
    return {
        **labelled("one_core", isolated(_against_the_estimator, 1, one_core=True)),
        **labelled("every_core", isolated(_against_the_estimator, cpu_count())),
        **labelled("ten_scales", isolated(_against_a_loop)),
    }


def _race(contestants: dict[str, Callable[[], object]], repeats: int) -> Figures:
    """The best warm time of two, taking turns, and the first's over the second's."""
    times = [[seconds(work) for work in contestants.values()] for _ in range(1 + repeats)]
    best = np.min(times[1:], axis=0).tolist()
    figures = {f"{name}_seconds": time for name, time in zip(contestants, best, strict=True)}
    return figures | {"ratio": best[0] / best[1]}


def _against_the_estimator(devices: int) -> Figures:
    jax.config.update("jax_num_cpu_devices", devices)
    mesh = jax.make_mesh((devices,), ("members",)) if devices > 1 else None
    rows, fit = split(SET, 0), jax.jit(functools.partial(jelm.fit_ensemble, mesh=mesh))
    data = jelm.Data(rows.x_train.to_numpy(), rows.y_train)
    contestants: dict[str, Callable[[], object]] = {
        "function": lambda: jax.block_until_ready(fit(jax.random.key(0), data, jelm.dt_elm())),
        "estimator": lambda: jelm.DTELMRegressor(random_state=0).fit(data.x, data.y),
    }
    return _race(contestants, repeats=1)


def _against_a_loop() -> Figures:
    rows, scales = split(SET, 0), np.geomspace(0.5, 2, 10)
    data = jelm.Data(rows.x_train.to_numpy(), rows.y_train)

    def fit(scale: float) -> tuple[jelm.Model, jelm.Info]:
        return jelm.fit(jax.random.key(0), data, jelm.dt_elm(scale=scale))

    batched = jax.jit(jax.vmap(fit))
    contestants: dict[str, Callable[[], object]] = {
        "vmap": lambda: jax.block_until_ready(batched(scales)),
        "loop": lambda: jax.block_until_ready([fit(scale) for scale in scales]),
    }
    return _race(contestants, repeats=3)
