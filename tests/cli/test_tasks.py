import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

from jelm.cli.tasks import Classification, fit_yardstick, folds


def test_each_row_is_held_out_once_and_every_class_is_always_trained_on():
    strata = np.array([0] * 40 + [1] * 10 + [2] * 2 + [3])
    splits = list(folds(strata, seed=0))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(52))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(53))
        assert set(strata[train]) == {0, 1, 2, 3}
        assert np.bincount(strata[test])[:2].tolist() == [8, 2]


def test_the_brier_score_is_summed_over_classes():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"x": rng.normal(size=50)})
    target = pd.Series(np.where(inputs["x"] + rng.normal(size=50) > 0, "yes", "no"))
    task = Classification()
    model = fit_yardstick(task.yardsticks()["linear"], inputs, target)
    one_class = brier_score_loss(target == "yes", model.predict_proba(inputs)[:, 1])
    assert task.score(model, inputs, target)["brier"] == pytest.approx(2 * one_class)
