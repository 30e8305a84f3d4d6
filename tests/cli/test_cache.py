"""JAX settles its cache once in a process, so these tests start their own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")

COUNT_COMPILATIONS = """
import atexit, jax.monitoring
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name.split("/")[-1]))
atexit.register(lambda: print(*map(events.count, ["cache_hits", "compile_requests_use_cache"])))
"""
MAIN = "from jelm.cli import main; main()"
ONE_PROGRAM = """
from jelm.runtime.cache import replacing_corrupt_entries, use_compilation_cache
use_compilation_cache()
with replacing_corrupt_entries():
    assert int(jax.jit(lambda x: x + 1)(1)) == 2
"""


def hits_and_programs(home, code, *arguments):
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
    return tuple(map(int, done.stdout.splitlines()[-1].split()))


@pytest.mark.slow
def test_a_second_fit_compiles_nothing(homes_csv, tmp_path):
    fit = (
        MAIN,
        "fit",
        homes_csv,
        "--target",
        "price",
        "--method",
        "op-elm",
        "--out",
        tmp_path / "model.jelm",
    )
    hits, programs = hits_and_programs(tmp_path, *fit)
    assert hits < programs
    hits, programs = hits_and_programs(tmp_path, *fit)
    assert hits == programs > 0


@pytest.mark.slow
def test_a_prediction_is_cached_too(fitted, homes_csv, tmp_path):
    predict = (MAIN, "predict", fitted["out"], homes_csv)
    hits_and_programs(tmp_path, *predict)
    hits, programs = hits_and_programs(tmp_path, *predict)
    assert hits == programs > 0


def test_quick_compiles_are_stored_in_a_folder_of_the_users_too(tmp_path):
    code = f"""
jax.config.update("jax_compilation_cache_dir", {str(tmp_path / "own")!r})
from jelm.cli.cache import keep_compiled_programs
keep_compiled_programs()
jax.jit(lambda x: x + 1)(1)
"""
    hits_and_programs(tmp_path, code)
    assert [path.parent.name for path in tmp_path.rglob("*-cache")] == ["own"]


@pytest.mark.slow
def test_a_damaged_cache_is_quietly_replaced(tmp_path):
    assert hits_and_programs(tmp_path, ONE_PROGRAM) == (0, 1)
    (entry,) = (tmp_path / "jelm/compiled").iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert hits_and_programs(tmp_path, ONE_PROGRAM) == (0, 1)
    assert hits_and_programs(tmp_path, ONE_PROGRAM) == (1, 1)


def test_a_cache_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "jelm").write_text("a file is in the way")
    assert hits_and_programs(tmp_path, ONE_PROGRAM)[0] == 0
