"""Where one core's time goes in DT-ELM, and what that core can do at best."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jelm
from experiments.bench.measure import Figures, isolated, labelled, seconds
from experiments.datasets import split

SETS = ("bank", "ailerons", "elevators")
STAGES = ("scoring", "checking_lists", "searching", "choosing_lists", "sorting")  # named scopes
MEMBERS = 2  # the profiler keeps every kernel's run in memory


def run() -> Figures:
    return isolated(_run, one_core=True)


def _run() -> Figures:
    square = jnp.ones((1024, 1024))
    flops = 2 * 1024**3 / _best(jax.jit(lambda a: a @ a), square)
    repeated = jax.jit(lambda a: jax.lax.fori_loop(0, 1000, lambda _, b: jnp.tanh(b) + 1, a))
    sigmoids = 1000 * 32 * 1024 / _best(repeated, square[:32])
    figures = {"product_gflops": flops / 1e9, "sigmoids_per_nanosecond": sigmoids / 1e9}
    for name in SETS:
        figures |= labelled(name, _profile(name, flops, sigmoids))
    return figures


def _best(function: Callable[[jax.Array], jax.Array], argument: jax.Array) -> float:
    return min(seconds(lambda: function(argument).block_until_ready()) for _ in range(10))


def _profile(name: str, flops: float, sigmoids: float) -> Figures:
    rows = split(name, 0)
    arguments = jax.random.key(0), jelm.Data(rows.x_train.to_numpy(), rows.y_train), jelm.dt_elm()
    program = jax.jit(jelm.fit_ensemble, static_argnums=3).lower(*arguments, MEMBERS).compile()
    _, info = jax.block_until_ready(program(*arguments))
    each = seconds(lambda: jax.block_until_ready(program(*arguments))) / MEMBERS
    shares = _shares(program.as_text() or "", lambda: jax.block_until_ready(program(*arguments)))

    # Each tried neuron needs a sigmoid a row, and products with the inputs and the basis.
    count, inputs = rows.x_train.shape
    basis = 0.75 * np.asarray(info.num_neurons)  # most tries come late in the growth
    cost = 1 / sigmoids + 2 * (inputs + basis + 3) / flops
    floor = float(np.mean(np.asarray(info.num_tried) * count * cost))
    return {"member_ms": 1e3 * each, "scoring_floor_ms": 1e3 * floor, **labelled("percent", shares)}


def _shares(program_text: str, call: Callable[[], object]) -> Figures:
    """Each stage's share of the time that the profiler sees inside kernels."""
    stages = {}
    for kernel, definition in re.findall(r"%([\w.\-]+) = (.*)", program_text):
        if not re.search(r" (while|conditional|call)\(", definition):
            stages[kernel] = next((stage for stage in STAGES if stage in definition), "other")
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            call()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    spent: dict[str, float] = defaultdict(float)
    for plane in trace.planes:
        for event in (event for line in plane.lines for event in line.events):
            if event.name in stages:
                spent[stages[event.name]] += event.duration_ns
    return {stage: 100 * spent[stage] / sum(spent.values()) for stage in (*STAGES, "other")}
