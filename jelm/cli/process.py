"""The command as a process: Ctrl-C, a limit on address space, and output that is cut short."""

import ctypes
import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from jelm.atomic import remove_drafts

INTERRUPTED = 130
_GRACE_SECONDS = 0.5  # for the main thread to exit by itself, and so not while it writes a file
_SHOW_CURSOR = b"\x1b[?25h\n"
# With a margin: a small `compare` peaks at 1.3 GB on 2 cores, and a core adds threads and buffers.
_BASE_KB, _CORE_KB = 1_500_000, 50_000
_M_ARENA_MAX = -8  # from glibc's malloc.h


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


def fit_in_address_space() -> None:
    """Under a limit, stop libraries from reserving gigabytes, and exit if it is still too low.

    `ulimit -v` counts addresses that are reserved and never used. Once the limit is reached, XLA
    aborts the process, so the check comes before anything is loaded.
    """
    if sys.platform != "linux":
        return
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return
    needed = _BASE_KB + _CORE_KB * len(os.sched_getaffinity(0))
    if limit < needed * 1024:
        sys.exit(
            f"error: jelm needs about {needed * 1024 / 1e9:.2f} GB of address space here, and the "
            f"limit is {limit / 1e9:.2f} GB. Raise it with: ulimit -v {needed}"
        )
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each thread reserves a buffer
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves 1 GB
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 2)  # glibc reserves 64 MB for each of up to 8 arenas a core


@contextmanager
def checked_stdout() -> Iterator[None]:
    """End with one line and status 1 if any of the output is lost.

    Under PYTHONUNBUFFERED, Python's own stdout ignores a write that is cut short. Otherwise it
    reports the failure of its last write as an ignored exception.
    """
    original = sys.__stdout__
    if original is None:
        raise SystemExit("error: standard output is closed")
    if sys.stdout is not original or original.isatty():
        yield
        return
    raw = _Stdout(original.fileno(), "w", closefd=False)
    text = original.encoding, original.errors
    checked = sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), *text, line_buffering=True)
    try:
        try:
            yield
        finally:
            checked.flush()
    except OSError as error:
        if not raw.failed:
            raise
        is_quiet = isinstance(error, BrokenPipeError)  # as in `jelm predict ... | head`
        raise SystemExit(1 if is_quiet else f"error: {error.filename}: {error.strerror}") from None


class _Stdout(io.FileIO):
    """Names itself in its first error, then drops what is left, so that it is reported once."""

    failed = False

    def write(self, data: Any, /) -> int:
        if self.failed:
            return len(data)
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            self.failed, error.filename = True, "standard output"
            raise
