import pytest


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch, tmp_path):
    """With an empty local copy, a test that wants a benchmark file fails instead of fetching it."""
    monkeypatch.setenv("JELM_DATA_DIR", str(tmp_path / "no-data"))
