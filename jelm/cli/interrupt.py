"""Ctrl-C ends the process at once, even while XLA is compiling."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

INTERRUPTED = 130
_GRACE_SECONDS = 1.0  # for the main thread to remove a half-written file
_SHOW_CURSOR = b"\x1b[?25h\n"


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    # Python handles a signal only between the main thread's own instructions, but it writes to
    # this socket at once, where another thread can see it.
    listener, notifier = socket.socketpair()
    notifier.setblocking(False)
    signal.set_wakeup_fd(notifier.fileno())
    threading.Thread(target=_watch, args=(listener,), daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        _exit_now()
    except SystemExit as ending:
        if ending.code == INTERRUPTED:  # typer's answer to KeyboardInterrupt
            _exit_now()
        raise
    finally:
        signal.set_wakeup_fd(-1)
        notifier.close()


def _watch(listener: socket.socket) -> None:
    with listener:
        while received := listener.recv(1):
            if received[0] == signal.SIGINT:
                time.sleep(_GRACE_SECONDS)
                _exit_now()


def _exit_now() -> NoReturn:
    """Leave without waiting for the threads that are still computing."""
    os.write(2, (_SHOW_CURSOR if sys.stderr.isatty() else b"") + b"interrupted\n")
    os._exit(INTERRUPTED)
