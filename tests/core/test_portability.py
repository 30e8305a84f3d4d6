"""What must hold on every backend, and what importing jelm may do."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import jelm
from jelm.core.scaling import checked
from jelm.runtime import devices
from tests.samples import METHODS, mostly_slow, table

KEY = jax.random.key(0)


@pytest.mark.parametrize("make", mostly_slow(METHODS, quick="dt_elm"))
def test_lowers_for_accelerators(make, monkeypatch):
    monkeypatch.setattr(devices, "is_accelerator", lambda device: True)

    def fit_and_predict(key, data, method):
        # Two members in lockstep, as on an accelerator.
        model, info = jelm.fit_ensemble(key, data, method, 2, chunk_size=2, weighting=nnls)
        return jelm.predict(model, data.x), info.status

    nnls = jelm.nnls_weights
    # Enough rows for the subsample, and for several blocks.
    data = checked(jelm.Data(*table(rows=9000)))
    flat, tree = jax.tree.flatten((KEY, data, make()))
    program = jax.jit(lambda *leaves: fit_and_predict(*jax.tree.unflatten(tree, leaves)))
    text = jax.export.export(program, platforms=["cuda", "tpu"])(*flat).mlir_module()
    assert not re.search(r"[<x]f64>", text)
    assert not re.search(r"custom_call @\w*(callback|lapack)", text)
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert [line for line in products if "HIGHEST" not in line] == []


def test_the_core_has_no_threads_files_or_clocks():
    machine = {"concurrent", "threading", "os", "pathlib", "time", "psutil", "joblib"}
    for path in (Path(jelm.__file__).parent / "core").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [each.name for n in nodes if isinstance(n, ast.Import) for each in n.names]
        assert not machine & {module.split(".")[0] for module in modules}, path
        assert all(name.startswith("jelm.core") for name in modules if "jelm" in name), path


def test_the_functions_load_no_table_library_and_change_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jelm
from tests.samples import METHODS, table, unexplained
key, data = jax.random.key(0), jelm.Data(*table())
for make in METHODS.values():
    make()
single, _ = jelm.fit(key, data, jelm.elm())
ensemble, _ = jelm.fit_ensemble(key, data, jelm.elm(), 3)
assert unexplained(single) < 0.5 and unexplained(ensemble) < 0.5
jelm.online_elm(), jelm.save
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"sklearn", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("name", jelm.__all__)
def test_every_public_name_exists_and_is_explained(name):
    assert getattr(jelm, name).__name__.removeprefix("jelm.") == name
    assert getattr(jelm, name).__doc__
