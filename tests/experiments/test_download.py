import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from experiments import download
from experiments.errors import StudyError

BODY = b"@relation tiny\n" * 200
SHA256 = hashlib.sha256(BODY).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path.endswith("hangs-up.arff"):
            return
        if self.path.endswith("absent.arff"):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY[:100] if self.path.endswith("cut-short.arff") else BODY)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def requests_seen(monkeypatch, cache):
    """Point the downloader at a server on loopback, and give the paths it is asked for."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("JELM_DATA_DIR")
        yield server.requests
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once(requests_seen, cache):
    first, second = (download.fetch("regression/tiny.arff", SHA256) for _ in range(2))
    assert files_in(cache) == [first] == [second]
    assert first.read_bytes() == BODY
    source = download.ARFF_DATASETS
    assert requests_seen == [f"/{source.name}/{source.commit}/regression/tiny.arff"]


def test_a_damaged_cache_is_replaced(requests_seen):
    download.fetch("tiny.arff", SHA256).write_bytes(b"damaged")
    assert download.fetch("tiny.arff", SHA256).read_bytes() == BODY
    assert len(requests_seen) == 2


@pytest.mark.usefixtures("requests_seen")
@pytest.mark.parametrize("name", ["absent.arff", "cut-short.arff", "hangs-up.arff"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(name, cache):
    with pytest.raises(StudyError, match=rf"(?s)could not download .*{name}.*JELM_DATA_DIR"):
        download.fetch(name, SHA256)
    assert files_in(cache) == []


@pytest.mark.usefixtures("requests_seen")
def test_a_wrong_checksum_is_refused_and_leaves_nothing(cache):
    with pytest.raises(StudyError, match="wrong checksum"):
        download.fetch("tiny.arff", "0" * 64)
    assert files_in(cache) == []


def test_a_local_copy_is_checked_and_never_falls_back_to_the_network(
    requests_seen, monkeypatch, tmp_path
):
    monkeypatch.setenv("JELM_DATA_DIR", str(tmp_path))
    with pytest.raises(StudyError, match=r"does not exist\. JELM_DATA_DIR"):
        download.fetch("tiny.arff", SHA256)
    (tmp_path / "tiny.arff").write_bytes(BODY)
    assert download.fetch("tiny.arff", SHA256) == tmp_path / "tiny.arff"
    with pytest.raises(StudyError, match="wrong checksum"):
        download.fetch("tiny.arff", "0" * 64)
    assert (tmp_path / "tiny.arff").read_bytes() == BODY
    assert requests_seen == []
