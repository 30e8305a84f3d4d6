import pytest

from jelm.runtime import devices

MB = 2**20


@pytest.fixture
def container(tmp_path, monkeypatch):
    (tmp_path / "own").write_text("0::/job\n")
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("folder", "limit", "use", "prefix"),
    [
        ("job", "memory.max", "memory.current", ""),
        ("", "memory.max", "memory.current", ""),
        ("memory/job", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ],
)
def test_a_containers_page_cache_is_memory_to_spare(container, folder, limit, use, prefix):
    (container / folder).mkdir(parents=True, exist_ok=True)
    (container / folder / limit).write_text(f"{200 * MB}\n")
    (container / folder / use).write_text(f"{190 * MB}\n")
    counters = f"anon {50 * MB}\n{prefix}active_file {40 * MB}\n{prefix}inactive_file {100 * MB}\n"
    (container / folder / "memory.stat").write_text(counters)
    assert devices.available_bytes() == 150 * MB
    assert devices.affordable_workers(70 * MB, wanted=8) == 2
    devices.require_memory(140 * MB, "fitting")
    with pytest.raises(MemoryError, match=r"fitting would need about 0\.17 GB"):
        devices.require_memory(160 * MB, "fitting")
