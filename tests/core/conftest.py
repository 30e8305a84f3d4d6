import jax
import numpy as np
import pytest


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def both_widths(request):
    with jax.enable_x64(request.param):
        yield np.float64 if request.param else np.float32
