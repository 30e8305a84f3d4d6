"""Where work runs, and what is at hand there: the device, its cores and its memory."""

import functools
import multiprocessing
import numbers
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import joblib
import psutil
from jax.extend.core import find_top_trace
from joblib.externals.loky.backend.process import LokyProcess

_first_process = functools.cache(os.getpid)  # the one in which jelm first ran
_ALWAYS_FITS = 2**26
_UNREPORTED_DEVICE_BYTES = 2**34
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# For each version of cgroups: the folder, the limit, the use, and the prefix of its counters.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_PAGE_CACHE = "active_file", "inactive_file"  # which can be dropped


def default_device() -> Any:
    """Unlike `jax.default_backend`, this follows `jax.default_device`."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


def device_of(arrays: Any) -> Any:
    """The device to which JAX would send a computation on `arrays`."""
    for leaf in jax.tree.leaves(arrays):
        if isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed:
            return min(leaf.devices(), key=lambda device: device.id)
    return default_device()


def is_accelerator(device: Any) -> bool:
    return bool(device.platform != "cpu")


def is_plain_call() -> bool:
    """Whether values are computed now, and not traced by `jit`, `vmap` or `grad`."""
    traced = type(find_top_trace(())).__name__ != "EvalTrace"
    return not traced and not jax.config.jax_disable_jit  # type: ignore[attr-defined]


def workers_for(n_jobs: Any) -> int:
    """As in joblib, −1 is every core and −2 all but one. None is joblib's setting, or else −1."""
    n_jobs = joblib.parallel.get_active_backend()[1] if n_jobs is None else n_jobs
    if n_jobs is None:
        return _cores()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    return min(int(n_jobs), _cores()) if int(n_jobs) > 0 else max(_cores() + 1 + int(n_jobs), 1)


@functools.cache
def _cores() -> int:
    cores = int(joblib.cpu_count())  # it honours affinity and a container's quota
    share = os.environ.get("OMP_NUM_THREADS", "")  # how joblib tells a worker its share
    if isinstance(multiprocessing.current_process(), LokyProcess) and share.isdecimal():
        return min(max(int(share), 1), cores)
    return cores


def refuse_after_fork() -> None:
    """A forked child has none of JAX's threads, and would wait for them for ever."""
    if _first_process() != os.getpid():
        fault = "this process was forked after jelm had run, and JAX cannot work in it"
        advice = 'Start workers with multiprocessing.get_context("spawn"), or with joblib.'
        raise RuntimeError(f"{fault}. {advice}")


def require_memory(needed: int, work: str) -> None:
    """Raise MemoryError unless `needed` bytes are at hand."""
    if needed > _ALWAYS_FITS and needed > (available := available_bytes()):
        raise MemoryError(
            f"{work} would need about {needed / 1e9:,.2f} GB of memory, and "
            f"{available / 1e9:,.2f} GB is available. Use fewer rows or columns. In Python, use "
            "fewer neurons, or feed an ELM in batches with partial_fit."
        )


def affordable_workers(each: int, wanted: int) -> int:
    """How many of `wanted` workers fit at `each` bytes; at least one."""
    if wanted * each <= _ALWAYS_FITS:
        return wanted
    return max(min(wanted, available_bytes() // each), 1)


def accelerator_bytes(device: Any) -> int:
    """What the members that run at once may take: a quarter of the memory that JAX has on `device`.

    The rest is for the table, XLA's temporary arrays and the caller. What is in use does not count,
    so that the same call always takes the same schedule, and so gives the same bits.
    """
    if device.process_index != jax.process_index():  # it cannot be asked, but its peers can
        device = jax.local_devices(backend=device.platform)[0]
    return int((device.memory_stats() or {}).get("bytes_limit") or _UNREPORTED_DEVICE_BYTES) // 4


def available_bytes() -> int:
    """The least that the machine, a container's limit and `ulimit -v` each leave."""
    room, process = [psutil.virtual_memory().available, *_cgroup_room()], psutil.Process()
    if sys.platform == "linux" and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        room.append(limit - process.memory_info().vms)  # no limit is −1
    return max(0, min(room))


def _cgroup_room() -> Iterator[int]:
    try:
        groups = {Path(line.split(":", 2)[2]) for line in _OWN_CGROUPS.read_text().splitlines()}
    except OSError:
        return
    for group in groups.union(*(group.parents for group in groups)):
        for root, limit, use, prefix in _CGROUP_FILES:
            folder = _CGROUPS / root / group.relative_to("/")
            try:
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                counters = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # another version, or a limit of "max"
                continue
            yield room + sum(int(counters.get(prefix + name, 0)) for name in _PAGE_CACHE)
