"""Work under `ulimit -v`, or say how much it must allow.

That limit counts addresses that are reserved and never used. Once it is reached, XLA aborts the
process, so the check comes before anything is loaded.
"""

import ctypes
import os
import sys

# With a margin: a small `compare` peaks at 1.3 GB on 2 cores, and a core adds threads and buffers.
_BASE_KB, _CORE_KB = 1_500_000, 50_000
_M_ARENA_MAX = -8  # from glibc's malloc.h


def fit_in_address_space() -> None:
    """Under a limit, stop libraries from reserving gigabytes, and exit if it is still too low."""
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
