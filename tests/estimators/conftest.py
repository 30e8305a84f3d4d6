"""Small settings and shared shapes: every new shape compiles, and compiling is most of the cost.

The estimators pad 129 to 256 rows, and 1 to 8 numeric columns, to one shape.
"""

import numpy as np
import pytest

from jelm.estimators.named import ESTIMATORS
from tests.estimators.settings import SMALL


@pytest.fixture(params=ESTIMATORS)
def method(request):
    return request.param


@pytest.fixture
def regressor(method):
    return ESTIMATORS[method][0](**SMALL[method])


@pytest.fixture
def classifier(method):
    return ESTIMATORS[method][1](**SMALL[method])


@pytest.fixture
def wave():
    """Draws (x, y) with 4 inputs, of which the first matters most and the last two not at all."""

    def draw(rows=250, seed=0, noise=0.1):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, (rows, 4))
        return x, 2 * np.sin(x[:, 0]) + 0.5 * x[:, 1] + noise * rng.normal(size=rows)

    return draw
