import pytest


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_passes_the_checks_of_scikit_learn(classifier, run_sklearn_checks):
    run_sklearn_checks(classifier)
