"""Ctrl-C ends the process at once, even while XLA is compiling."""

import os
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import NoReturn

from jelm.atomic import remove_drafts

INTERRUPTED = 130
_GRACE_SECONDS = 0.5  # for the main thread to exit by itself, and so not while it writes a file
_SHOW_CURSOR = b"\x1b[?25h\n"


def exit_on_interrupt() -> None:
    """From now on Ctrl-C exits, and raises no KeyboardInterrupt.

    That exception prints a traceback when it lands in a callback or a finaliser, and some
    libraries turn it into an ImportError.
    """
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # a background job
        return
    signal.signal(signal.SIGINT, lambda *_: _exit_now())
    # Python runs the handler only between the main thread's own instructions, but it writes to
    # this socket at once, where another thread can see it.
    listener, notifier = socket.socketpair()
    notifier.setblocking(False)
    signal.set_wakeup_fd(notifier.detach())
    threading.Thread(target=_watch, args=(listener,), daemon=True).start()


def _watch(listener: socket.socket) -> None:
    while received := listener.recv(1):
        if received[0] == signal.SIGINT:
            time.sleep(_GRACE_SECONDS)
            _exit_now()


def _exit_now() -> NoReturn:
    """Leave without waiting for the threads that are still computing."""
    remove_drafts()
    with suppress(OSError):  # Ctrl-C may also have ended the reader of stderr
        os.write(2, (_SHOW_CURSOR if os.isatty(2) else b"") + b"interrupted\n")
    os._exit(INTERRUPTED)
