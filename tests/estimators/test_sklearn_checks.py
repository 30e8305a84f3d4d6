"""All of scikit-learn's checks, on every estimator."""

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import jelm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a weight of 2 is not a repeated row: a repeat is further evidence, and stays in when its "
        "twin is left out"
    )
}


def check(estimator):
    check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_skip=None)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_regressors(regressor):
    check(regressor)


def test_classifiers(classifier):
    check(classifier)


@pytest.mark.parametrize("kind", [jelm.Regressor, jelm.Classifier])
def test_any_method(kind):
    """Its columns are not padded, so each of the checks' tables compiles: take the least method."""
    check(kind(method=jelm.elm(num_neurons=40)))
