"""How much memory is at hand, so that work too large for it is refused before it starts."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_ALWAYS_FITS = 2**26
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# For each version of cgroups: the folder, the limit, the use, and the droppable page cache.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)


def require(needed: int, work: str) -> None:
    """Raise MemoryError unless `needed` bytes are at hand."""
    if needed > _ALWAYS_FITS and needed > (available := available_bytes()):
        raise MemoryError(
            f"{work} would need about {needed / 1e9:,.2f} GB of memory, and "
            f"{available / 1e9:,.2f} GB is available. Use fewer rows, columns or neurons, or feed "
            "an ELM in batches with partial_fit."
        )


def affordable(each: int, wanted: int) -> int:
    """How many of `wanted` workers fit at `each` bytes; at least one."""
    if wanted * each <= _ALWAYS_FITS:
        return wanted
    return max(min(wanted, available_bytes() // each), 1)


def available_bytes() -> int:
    """The least that the machine, a container's limit and `ulimit -v` each leave."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(), *_address_room()]))


def _cgroup_room() -> Iterator[int]:
    try:
        groups = {Path(line.split(":", 2)[2]) for line in _OWN_CGROUPS.read_text().splitlines()}
    except OSError:
        return
    for group in groups.union(*(group.parents for group in groups)):
        for root, limit, use, caches in _CGROUP_FILES:
            folder = _CGROUPS / root / group.relative_to("/")
            try:
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                counters = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # another version, or a limit of "max"
                continue
            yield room + sum(int(counters.get(cache, 0)) for cache in caches)


def _address_room() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
