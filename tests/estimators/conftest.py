"""Small settings and shared shapes: every new shape compiles, and compiling is most of the cost."""

import jax
import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from jelm.estimators import ESTIMATORS

SMALL = {
    "dt-elm": {"num_members": 2, "patience": 200, "max_neurons": 48},
    "elm": {"num_neurons": 40},
    "op-elm": {"num_neurons": 20},
    "loo-ielm": {"max_neurons": 48},
    "pool-elm": {"max_centres": 64, "max_grids": 64},
}
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a weight of 2 is not a repeated row: a repeat is its own nearest neighbour, and stays in "
        "when its twin is left out"
    )
}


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


@pytest.fixture(scope="module")
def run_sklearn_checks():
    """The checks fit tiny tables of a dozen shapes, so optimising costs more than it saves.

    They are still the longest tests. Regressors and classifiers have a file each, to run at once.
    """

    def run(estimator):
        check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_skip=None)
        check_dataframe_column_names_consistency(type(estimator).__name__, estimator)

    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield run
    jax.config.update("jax_disable_most_optimizations", before)
    jax.clear_caches()  # other tests must get the programs that users get
