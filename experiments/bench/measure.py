"""Clocks, memory gauges and fresh processes."""

import multiprocessing
import os
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Figures: TypeAlias = dict[str, float]
Floats: TypeAlias = NDArray[np.float64]
Result = TypeVar("Result")

SPAWN = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def isolated(work: Callable[..., Result], *arguments: Any, one_core: bool = False) -> Result:
    """Call `work` in a new process, which has compiled and allocated nothing yet."""
    pin = _pin_to_one_core if one_core else None
    with ProcessPoolExecutor(1, SPAWN, initializer=pin) as pool:
        return pool.submit(work, *arguments).result()


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    status = Path("/proc/self/status")
    # On Linux, `getrusage` would also count the parent's peak.
    if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return int(peak[1]) * 1024 / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def friedman(rows: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Friedman's first problem: 5 inputs that matter, 15 that do not, and noise of variance 1."""
    from sklearn.datasets import make_friedman1

    x, y = make_friedman1(rows, 20, noise=1.0, random_state=seed)
    return x, y


def labelled(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix}_{name}": value for name, value in figures.items()}


def _pin_to_one_core() -> None:
    if not hasattr(os, "sched_setaffinity"):
        raise OSError("this benchmark pins a process to one core, which needs Linux")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
