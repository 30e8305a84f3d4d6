"""What must hold on every backend, float width and supported JAX version."""

import functools
import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jelm
from jelm.core import draws
from jelm.core.scaling import checked, prepare
from tests.samples import METHODS, table

KEY = jax.random.key(2013)
DATA = jelm.Data(*table())
PINNED = json.loads(Path(__file__).with_name("pinned_draws.json").read_text())
EVERY_METHOD = {**METHODS, "pool_elm": jelm.pool_elm}


def current_draws():
    problem, family = prepare(checked(DATA)).problem, jelm.sigmoids()
    weight = np.arange(150.0) % 3
    mixed = jelm.fit(KEY, DATA, jelm.op_elm(num_neurons=4))[0].network.neurons
    grown, _ = jelm.fit(KEY, DATA, jelm.dt_elm(patience=400))
    return {
        "unit": draws.unit(KEY, (4,), problem.x.dtype),
        "rows": draws.rows(KEY, (6,), weight),
        "subsample": draws.subsample(KEY, 6, weight)[0],
        "sigmoids": family.draw(KEY, 2, problem, family.settings),
        "tanh": mixed.tanh,
        "centres": mixed.centres,
        "widths": mixed.widths,
        "accepted": grown.network.neurons[:4],
    }


def test_a_key_draws_the_pinned_neurons(both_widths):
    drawn = current_draws()
    assert drawn.keys() == PINNED.keys()
    for name in ("unit", "rows", "subsample"):
        assert_array_equal(drawn[name], PINNED[name])
    for name, values in drawn.items():
        assert_allclose(values, PINNED[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("make", EVERY_METHOD.values(), ids=EVERY_METHOD)
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators(make, platform):
    def fit_and_predict(key, data, method):
        # Two members in lockstep, as on an accelerator.
        model, info = jelm.fit_ensemble(key, data, method, 2, chunk_size=2, weighting=nnls)
        return jelm.predict(model, data.x), info.status

    nnls = jelm.nnls_weights
    # Enough rows for the subsample, the sorted window and several blocks.
    data = checked(jelm.Data(*table(rows=9000)))
    flat, tree = jax.tree.flatten((KEY, data, make()))
    program = jax.jit(lambda *leaves: fit_and_predict(*jax.tree.unflatten(tree, leaves)))
    text = jax.export.export(program, platforms=[platform])(*flat).mlir_module()
    assert not re.search(r"[<x]f64>", text)
    assert not re.search(r"custom_call @\w*(callback|lapack)", text)
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert [line for line in products if "HIGHEST" not in line] == []


@pytest.mark.parametrize("lockstep", [False, True])
def test_the_schedule_follows_the_backend(monkeypatch, lockstep):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu" if lockstep else "cpu")
    fit = functools.partial(jelm.fit, data=DATA, method=jelm.dt_elm())
    batched = jax.jit(jax.vmap(fit)).lower(jax.random.split(KEY, 7))
    ensemble = jax.jit(lambda key: jelm.fit_ensemble(key, DATA, jelm.dt_elm(), 7)).lower(KEY)
    for lowered in (batched, ensemble):  # seven bases at once, or one at a time
        assert ("7x272x150xf32" in lowered.as_text()) == lockstep


def test_the_functions_load_no_table_library_and_change_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jelm
jelm.fit, jelm.dt_elm(), jelm.pool_elm(), jelm.save
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"sklearn", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_exists():
    assert all(getattr(jelm, name).__name__ == name for name in jelm.__all__)
