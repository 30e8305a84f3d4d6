"""Compiling is most of a test's time, so compile lightly, and each program only once.

The settings go in the environment, so that the commands that tests start have them too.
"""

import gc
import os
from pathlib import Path

_CACHE = Path(__file__).parents[1] / ".pytest_cache" / "compiled"

os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# Each worker has a core, and more threads would only wait for one another.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

gc.set_threshold(100_000)  # tracing makes many small objects, and few of them are garbage
