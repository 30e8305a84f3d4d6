"""Each command is a new process, so it keeps the programs that it compiles."""

import os

import jax

from jelm.runtime.cache import keep_own_programs


def keep_compiled_programs() -> None:
    """Even in a folder of the user's, where JAX would keep only those that took a second."""
    keep_own_programs()
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
