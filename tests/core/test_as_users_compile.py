"""The other tests switch XLA's optimisation off. Here each method is compiled as users have it.

Run this file to write the results anew, after a deliberate change to Pool ELM or Rule ELM.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jelm
from tests.samples import METHODS, signal, table

PINNED = Path(__file__).with_name("pinned_optimised.json")
ROWS = 3000  # enough for the vectorised kernels


def measure():
    """In float64 a fit does not hang on rounding. In float32 only its error is comparable."""
    data, (x, _) = jelm.Data(*table(rows=ROWS)), table(seed=1, rows=ROWS)
    results = {}
    for name, make in METHODS.items():
        with jax.enable_x64(True):
            model, info = jelm.fit(jax.random.key(0), data, make())
            exact = np.asarray(jelm.predict(model, x))[:3].tolist()
        model, _ = jelm.fit(jax.random.key(0), data, make())
        error = float(np.sqrt(np.mean((np.asarray(jelm.predict(model, x)) - signal(x)) ** 2)))
        results[name] = {"neurons": int(info.num_neurons), "float64": exact, "float32_rmse": error}
    return results


@pytest.mark.slow
def test_every_method_gives_its_pinned_result():
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0", "PYTHONPATH": "."}
    command, root = [sys.executable, __file__, "--print"], Path(__file__).parents[2]
    found = json.loads(subprocess.check_output(command, env=environment, cwd=root))
    expected = json.loads(PINNED.read_text())
    assert found.keys() == expected.keys()
    for name, pinned in expected.items():
        assert found[name]["neurons"] == pinned["neurons"], name
        assert found[name]["float64"] == pytest.approx(pinned["float64"], abs=1e-3), name
        assert found[name]["float32_rmse"] == pytest.approx(pinned["float32_rmse"], rel=0.3), name


if __name__ == "__main__":
    assert not jax.config.read("jax_disable_most_optimizations")
    text = json.dumps(measure(), indent=1) + "\n"
    print(text) if "--print" in sys.argv else PINNED.write_text(text)
