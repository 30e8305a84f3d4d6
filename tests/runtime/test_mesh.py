import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime.mesh_worker import DIED

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


def run_together(*argument_lists):
    """Each worker's exit code and output. A hang fails the test."""
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.runtime.mesh_worker", *map(str, arguments)],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for arguments in argument_lists
    ]
    try:
        outputs = [worker.communicate(timeout=600)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    return [(worker.returncode, output) for worker, output in zip(workers, outputs, strict=True)]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_four_devices_agree_with_one():
    [(code, output)] = run_together([])
    assert code == 0, output
    assert "agreed" in output


def test_keys_may_be_spread_over_the_devices():
    [(code, output)] = run_together(["sweeps"])
    assert code == 0, output
    assert "agreed" in output


def test_two_processes_agree_with_one(port):
    for code, output in run_together([port, 0], [port, 1]):
        assert code == 0, output
        assert "agreed" in output


@pytest.mark.parametrize("victim", [0, 1])
def test_a_process_that_dies_ends_the_other(port, victim):
    ends = run_together([port, 0, "die", victim], [port, 1, "die", victim])
    assert all("fitted together" in output for _, output in ends), ends
    assert ends[victim][0] == DIED
    code, output = ends[1 - victim]
    assert code != 0, output
    assert "fitted alone" not in output
    assert "error" in output.partition("fitted together")[2].lower()
