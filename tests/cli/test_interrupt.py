import signal
import subprocess
import sys

import pytest

# Each stands in for a command that would run for an hour.
COMMAND = """
import hashlib, signal, threading, time, weakref
from jelm.atomic import atomic_write
from jelm.cli import main
from jelm.cli.app import app

@app.command()
def writing():
    threading.Thread(target=time.sleep, args=(3600,)).start()
    with atomic_write("model.jelm"):
        print(flush=True)
        time.sleep(3600)

@app.command()
def compiling():
    threading.Timer(0.2, lambda: print(flush=True)).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # like XLA, it never looks for signals

@app.command()
def finalising():
    weakref.finalize(set(), lambda: (print(flush=True), time.sleep(3600)))

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
main()
"""


@pytest.mark.parametrize("activity", ["writing", "compiling", "finalising"])
def test_ctrl_c_ends_the_process_and_keeps_the_old_model(tmp_path, activity):
    (tmp_path / "model.jelm").write_text("old")
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND, activity],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, err.strip()) == (130, "interrupted")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.jelm": "old"}


STARTING = """
import os, signal, sys

class Interrupter:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
from jelm.cli import main
main()
"""


@pytest.mark.parametrize("module", ["jelm.cli.process", "typer", "jelm.cli.options"])
def test_ctrl_c_during_start_up_prints_no_traceback(module):
    done = subprocess.run([sys.executable, "-c", STARTING, module], capture_output=True, text=True)
    assert done.returncode == 130
    assert done.stderr in ("", "interrupted\n")
