"""JAX settles its cache once in a process, so these tests start their own."""

import os
import subprocess
import sys

import pytest

from jelm.runtime import cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")

SCRIPT = """
import jax, jelm, numpy as np
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name.split("/")[-1]))
jelm.use_compilation_cache()
x = np.arange(20.0).reshape(10, 2)
model, _ = jelm.fit_ensemble(jax.random.key(0), jelm.Data(x, x[:, 0]), jelm.elm(num_neurons=5), 2)
assert np.allclose(jelm.predict(model, x), x[:, 0], atol=0.5)
print(events.count("compile_requests_use_cache") - events.count("cache_hits"))
"""
MAKING_A_KEY = "jit__threefry_seed", "jit_convert_element", "jit_stage"  # the script's own programs


def programs_compiled(home):
    env = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        env=env | {"XDG_CACHE_HOME": str(home)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return int(done.stdout)


@pytest.mark.slow
def test_a_damaged_cache_is_quietly_replaced_and_then_nothing_is_compiled(tmp_path):
    assert programs_compiled(tmp_path) > 0
    for entry in (tmp_path / "jelm/compiled").iterdir():
        if not entry.name.startswith(MAKING_A_KEY):
            entry.write_bytes(entry.read_bytes()[:100])
    assert programs_compiled(tmp_path) > 0
    assert programs_compiled(tmp_path) == 0


def test_a_cache_that_cannot_be_made_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "jelm").write_text("a file is in the way")
    assert cache._private_folder() is None


def test_a_folder_that_the_user_has_set_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.use_compilation_cache()  # tests/conftest.py has set one
    assert list(tmp_path.iterdir()) == []


def test_the_folder_is_private_and_forgets_what_others_could_write(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = cache._private_folder()
    (folder / "entry").touch()
    assert list(cache._private_folder().iterdir())
    folder.chmod(0o777)
    assert not list(cache._private_folder().iterdir())
    assert folder.stat().st_mode & 0o777 == 0o700


def test_the_oldest_entries_go_first(tmp_path, monkeypatch):
    for age in range(4):
        (tmp_path / str(age)).write_bytes(bytes(10))
        os.utime(tmp_path / str(age), (0, 100 - age))
    monkeypatch.setattr(cache, "MAX_BYTES", 25)
    cache._trim(tmp_path)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["0", "1"]
