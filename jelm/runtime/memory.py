"""How much memory is at hand, so that work too large for it is refused before it starts."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import psutil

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


def require(needed: int, work: str) -> None:
    """Raise MemoryError unless `needed` bytes are at hand."""
    if needed > _ALWAYS_FITS and needed > (available := available_bytes()):
        raise MemoryError(
            f"{work} would need about {needed / 1e9:,.2f} GB of memory, and "
            f"{available / 1e9:,.2f} GB is available. Use fewer rows or columns. In Python, use "
            "fewer neurons, or feed an ELM in batches with partial_fit."
        )


def affordable(each: int, wanted: int) -> int:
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
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(), *_address_room()]))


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


def _address_room() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
