"""JAX settles its cache once in a process, so most of these tests start their own."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import jelm
from jelm.runtime import cache
from tests.estimators.settings import SMALL

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")

START = """
import atexit, jax, jelm, numpy as np
compiles, hits = [], []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))
jax.monitoring.register_event_duration_secs_listener(
    lambda name, *_, **__: compiles.append(name.endswith("backend_compile_duration"))
)
atexit.register(lambda: print(sum(compiles) - sum(hits)))
x = np.arange(20.0).reshape(10, 2)
"""
ESTIMATOR = """
jax.config.update("jax_persistent_cache_min_compile_time_secs", 5)
before = jax.config.values
model = jelm.ELMRegressor(num_neurons=5, random_state=0).fit(x, x[:, 0])
assert np.allclose(model.predict(x), x[:, 0], atol=0.5)
assert jax.config.values == before
"""
SCRIPT = """
jelm.use_compilation_cache()
model, _ = jelm.fit_ensemble(jax.random.key(0), jelm.Data(x, x[:, 0]), jelm.elm(num_neurons=5), 2)
assert np.allclose(jax.jit(jelm.predict)(model, x), x[:, 0], atol=0.5)
"""
CALLERS_OWN = """
def private(value):
    return value + 1
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(private)(1)
"""


def programs_compiled(home, code):
    env = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    done = subprocess.run(
        [sys.executable, "-c", START + code],
        env=env | {"XDG_CACHE_HOME": str(home)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return int(done.stdout)


def test_an_estimator_keeps_its_own_programs_and_none_of_the_callers(tmp_path):
    assert programs_compiled(tmp_path, ESTIMATOR + CALLERS_OWN) > 1
    assert not list(tmp_path.rglob("*private*"))
    later = f"jax.config.update('jax_compilation_cache_dir', {str(tmp_path / 'own')!r})"
    assert programs_compiled(tmp_path, ESTIMATOR + later + CALLERS_OWN) == 1
    assert [path.parent.name for path in tmp_path.rglob("*private*")] == ["own"]


@pytest.mark.slow
@pytest.mark.parametrize("code", [ESTIMATOR, SCRIPT], ids=["estimator", "script"])
def test_truncated_entries_are_quietly_replaced_and_then_nothing_is_compiled(tmp_path, code):
    compiled = programs_compiled(tmp_path, code)
    for entry in (tmp_path / "jelm/compiled").iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    assert programs_compiled(tmp_path, code) == compiled > 0
    assert programs_compiled(tmp_path, code) == 0


@pytest.mark.slow
def test_a_second_process_compiles_nothing_for_any_method(tmp_path):
    code = f"""
from jelm.estimators.named import ESTIMATORS
x = np.random.default_rng(0).normal(size=(150, 3))
for name, settings in {SMALL}.items():
    ESTIMATORS[name][0](**settings, random_state=0).fit(x, x[:, 0]).predict(x)
"""
    assert programs_compiled(tmp_path, code) > 0
    assert programs_compiled(tmp_path, code) == 0


def test_only_jelms_own_code_names_an_entry(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", tmp_path)
    monkeypatch.setattr(cache, "_left_to_jelm", lambda: True)

    def entry(method):
        return cache.entry_for("step", jax.tree.structure(method), jax.devices()[0])

    methods = [
        jelm.dt_elm(),
        jelm.dt_elm(max_neurons=7),
        jelm.elm(),
        jelm.elm(neurons=jelm.relus()),
    ]
    assert len({entry(method) for method in methods} - {None}) == len(methods)
    assert entry(jelm.dt_elm(scale=2.0)) == entry(jelm.dt_elm())
    for function in (os.path.join, lambda neurons, x: x, jax.jit(os.path.join)):
        assert entry(jelm.elm(neurons=jelm.NeuronFamily(jelm.relus().draw, function))) is None


def test_lapack_is_started_for_the_cpu_whatever_the_default_device(monkeypatch):
    lowered, lower = [], jax.stages.Traced.lower

    def record(*arguments, **options):
        lowered.append((options, lower(*arguments, **options).as_text()))

    monkeypatch.setattr(jax.stages.Traced, "lower", record)
    cache._start_lapack.__wrapped__()
    [(options, text)] = lowered
    assert options == {"lowering_platforms": ("cpu",)}
    assert "lapack" in text


def test_without_jaxs_private_parts_programs_are_compiled(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", tmp_path)
    monkeypatch.setattr(cache, "_left_to_jelm", lambda: True)
    monkeypatch.setattr(cache, "_environment", cache._environment.__wrapped__)
    monkeypatch.delattr("jaxlib.xla_client.get_topology_for_devices")
    monkeypatch.delattr("jax._src.compilation_cache.decompress_executable")
    assert cache.entry_for("step", (), jax.devices()[0]) is None
    cache._remove_truncated(tmp_path)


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
    (folder / "subfolder").mkdir()
    assert list(cache._private_folder().iterdir())
    folder.chmod(0o777)
    assert not list(cache._private_folder().iterdir())
    assert folder.stat().st_mode & 0o777 == 0o700


def test_the_oldest_files_go_first_wherever_they_are_and_whatever_fails(tmp_path, monkeypatch):
    names = ["0", "sub/1", "stuck", "sub/deeper/3", "4"]
    (tmp_path / "sub/deeper").mkdir(parents=True)
    (tmp_path / "dangling").symlink_to("x")
    for age, name in enumerate(names):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, 100 - age))

    def unlink(path, original=Path.unlink):
        original(path.with_name("missing") if path.name == "stuck" else path)

    monkeypatch.setattr(cache, "MAX_BYTES", 25)
    monkeypatch.setattr(Path, "unlink", unlink)
    cache._trim(tmp_path)
    assert [name for name in names if (tmp_path / name).exists()] == names[:3]
