import pytest


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(contents, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return write
