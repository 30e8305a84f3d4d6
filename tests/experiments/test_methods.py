import numpy as np
import pandas as pd
import pytest

from experiments import methods
from experiments.datasets import Split
from third_party_baselines import BASELINES, Learner


def split(y_train, y_test):
    x_train, x_test = (pd.DataFrame({"x": range(len(y))}) for y in (y_train, y_test))
    return Split(x_train, np.array(y_train), x_test, np.array(y_test))


def test_regression_is_scored_by_the_mse_on_the_test_rows():
    assert methods.evaluate(BASELINES["constant"], split([1.0, 3.0], [2.0, 6.0]), 0) == {"loss": 8}


def test_classes_are_scored_by_brier_and_accuracy():
    scores = methods.evaluate(BASELINES["constant"], split(list("aaab"), list("ab")), 0)
    assert scores == pytest.approx({"loss": (0.25**2 + 0.75**2) / 2, "accuracy": 50})


def test_a_classifier_without_probabilities_gets_no_loss():
    class AlwaysA:
        n_neurons_ = np.array([2, 5])

        def fit(self, x, y):
            return self

        def predict(self, x):
            return np.full(len(x), "a")

    learner = Learner("", "", regressor=None, classifier=lambda _: AlwaysA())
    scores = methods.evaluate(learner, split(list("ab"), list("aaab")), 0)
    assert scores == {"accuracy": 75, "neurons": 3.5}


@pytest.mark.parametrize(
    ("name", "rows", "members"), [("bike", 2501, 5), ("bike", 2500, 50), ("bank", 2501, 50)]
)
def test_dt_elm_has_fewer_members_only_where_the_report_says(monkeypatch, name, rows, members):
    monkeypatch.setattr(methods, "evaluate", lambda learner, *_: learner.regressor(0).num_members)
    assert methods.job("dt-elm", name, 0).measure(split([0.0] * (rows - 1), [0.0]), 0) == members
