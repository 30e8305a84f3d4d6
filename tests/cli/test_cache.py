"""JAX settles its cache once in a process, so these tests start their own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")

COUNT_COMPILATIONS = """
import atexit, jax.monitoring
compiles = []
jax.monitoring.register_event_duration_secs_listener(
    lambda name, *_, **__: compiles.append(name.endswith("backend_compile_duration"))
)
atexit.register(lambda: print(sum(compiles)))
"""
MAIN = "from jelm.cli import main; main()"
ONE_PROGRAM = """
from jelm.cli.saved import keep_compiled_programs
from jelm.core.indexing import take
from jelm.runtime.compiler import compiled
import numpy as np
keep_compiled_programs()
assert int(compiled(take)(np.arange(3), np.int32(2))) == 2
"""


def programs_compiled(home, code, *arguments):
    env = {name: value for name, value in os.environ.items() if "_CACHE" not in name}
    done = subprocess.run(
        [sys.executable, "-c", COUNT_COMPILATIONS + code, *map(str, arguments)],
        env=env | {"XDG_CACHE_HOME": str(home)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines() if not line.startswith("note:")] == []
    return int(done.stdout.splitlines()[-1])


@pytest.mark.slow
def test_a_second_fit_compiles_nothing(homes_csv, tmp_path):
    out = tmp_path / "model.jelm"
    fit = MAIN, "fit", homes_csv, "--target", "price", "--method", "op-elm", "--out", out
    assert programs_compiled(tmp_path, *fit) > 0
    assert programs_compiled(tmp_path, *fit) == 0


@pytest.mark.slow
def test_a_prediction_is_cached_too(classifier, homes_csv, tmp_path):
    predict = (MAIN, "predict", classifier["out"], homes_csv)
    assert programs_compiled(tmp_path, *predict) > 0
    assert programs_compiled(tmp_path, *predict) == 0


def test_quick_compiles_are_stored_in_a_folder_of_the_users_too(tmp_path):
    own = f"jax.config.update('jax_compilation_cache_dir', {str(tmp_path / 'own')!r})"
    programs_compiled(tmp_path, own + ONE_PROGRAM)
    assert [path.parent.name for path in tmp_path.rglob("*take*")] == ["own"]


def test_a_cache_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "jelm").write_text("a file is in the way")
    assert programs_compiled(tmp_path, ONE_PROGRAM) > 0
