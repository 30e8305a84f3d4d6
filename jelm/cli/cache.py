"""Each command is a new process, so it keeps every program that it compiles."""

import os

import jax

from jelm.runtime.cache import use_compilation_cache


def keep_compiled_programs() -> None:
    """Even in a folder of the user's, where JAX would keep only those that took a second."""
    use_compilation_cache()
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
