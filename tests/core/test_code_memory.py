import gc
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from jelm.core.code_memory import release_if_crowded


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_compiled_code_is_unmapped_only_when_crowded():
    def mappings():
        gc.collect()
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    function = jax.jit(lambda x: jax.numpy.sin(x) + 1)
    for length in range(1, 31):
        function(np.ones(length)).block_until_ready()
    before = mappings()
    assert not release_if_crowded(share=1)
    assert release_if_crowded(share=0)
    assert mappings() < before - 30
