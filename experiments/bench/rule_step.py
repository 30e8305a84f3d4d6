"""One step of Rule ELM on one core, beside the least time for its largest matrix product."""

import jax
import jax.numpy as jnp
import numpy as np

import jelm
from experiments.bench.measure import Figures, isolated, seconds
from experiments.datasets import split
from jelm.core.rules import CLUSTER

SET = "bike"


def run() -> Figures:
    return isolated(_run, one_core=True)


def _run() -> Figures:
    square, multiply = jnp.ones((1024, 1024)), jax.jit(lambda a: a @ a)
    flops = (
        2 * 1024**3 / min(seconds(lambda: multiply(square).block_until_ready()) for _ in range(10))
    )
    rows, key, method = split(SET, 0), jax.random.key(0), jelm.rule_elm()
    data, grower = jelm.Data(rows.x_train.to_numpy(), rows.y_train), jelm.grower(method)
    state, sizes = grower.init(key, data), []
    while grower.running(state):
        sizes.append(int(state.num_neurons) + 1)
        state = grower.step(state)
    steps = int(jelm.fit(key, data, method)[1].num_tried) / CLUSTER
    step = min(seconds(jelm.fit, key, data, method) for _ in range(3)) / steps
    candidates = 3 * CLUSTER
    product = 2 * len(rows.y_train) * candidates * float(np.mean(sizes)) / flops
    return {"step_ms": 1e3 * step, "product_ms": 1e3 * product, "gflops": flops / 1e9}
