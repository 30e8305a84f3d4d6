"""Every way out of the process: files, pipes and standard output."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from jelm.atomic import atomic_write
from jelm.cli.options import check_model_path


def write(path, contents, error=None):
    with atomic_write(path) as file:
        file.write(b"?" + contents[1:])
        file.seek(0)  # as an archive does, to fill in a size
        file.write(contents[:1])
        if error:
            raise error


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(OSError, match=r"cannot write .*model: No space"):
        write(tmp_path / "model", b"new", OSError(errno.ENOSPC, "No space"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model": "old"}


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "model")
    write(tmp_path / "link", b"new")
    assert (tmp_path / "model").read_text() == "new"


def test_the_pipe_of_a_process_substitution_gets_all_or_nothing():
    reading, writing = os.pipe()
    path = Path(f"/dev/fd/{writing}")
    check_model_path(path, Path("table.csv"))
    with pytest.raises(ValueError, match="stop"):
        write(path, b"half", ValueError("stop"))
    write(path, b"whole")
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert pipe.read() == b"whole"


def test_an_open_file_without_a_name_is_written():
    with tempfile.TemporaryFile() as file:
        write(f"/dev/fd/{file.fileno()}", b"new")
        assert file.read() == b"new"


def test_a_pipe_whose_reader_has_gone_is_an_error_worth_showing(tmp_path):
    with pytest.raises(OSError, match="model: Broken pipe") as caught:
        write(tmp_path / "model", b"new", BrokenPipeError(errno.EPIPE, "Broken pipe"))
    assert not isinstance(caught.value, BrokenPipeError)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a folder that even root cannot write")
def test_a_folder_that_takes_no_file_is_refused_before_the_fit():
    with pytest.raises(ValueError, match="cannot write there"):
        check_model_path(Path("/proc/model.jelm"), Path("table.csv"))


COMMAND = """
import resource, sys
from pathlib import Path
from jelm.cli import main
from jelm.cli.app import app
from jelm.cli.terminal import reporting
from jelm.cli.options import check_model_path

@app.command()
@reporting
def text():
    print("x" * 100_000)

@app.command()
@reporting
def unflushed():
    sys.stdout.buffer.write(b"x" * 200)

@app.command()
@reporting
def mixed():
    check_model_path(Path("/dev/stdout"), Path("table.csv"))

sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
main()
"""


def run(command, stdout, unbuffered=""):
    done = subprocess.run(
        [sys.executable, "-c", COMMAND, command],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    return done.returncode, done.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", ["text", "unflushed", "--help"])
def test_output_that_is_cut_short_is_one_error(command, unbuffered):
    with tempfile.TemporaryFile() as file:
        assert run(command, file, unbuffered) == (1, "error: standard output: File too large\n")


@pytest.mark.parametrize("command", ["text", "unflushed"])
def test_a_reader_that_stops_early_ends_the_command_quietly(command):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert run(command, pipe) == (1, "")


def test_a_model_is_not_mixed_into_the_report():
    status, error = run("mixed", subprocess.PIPE)
    assert status == 1
    assert "is where the report goes" in error
