"""Keep a long-lived process from drowning in compiled code."""

from pathlib import Path

import jax


def release_if_crowded(share: float = 0.5) -> bool:
    """Empty JAX's caches if the process holds `share` of the memory mappings that Linux allows.

    Every compiled kernel takes a few mappings, and JAX keeps them all. After some dozens of table
    shapes they run out, and the next compilation crashes the process.
    """
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_text())
        crowded = Path("/proc/self/maps").read_bytes().count(b"\n") > share * limit
    except OSError:  # another system, which has no such limit
        return False
    if crowded:
        jax.clear_caches()
    return crowded
