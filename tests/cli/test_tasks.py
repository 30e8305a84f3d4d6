import numpy as np
import pandas as pd
import pytest

from jelm.evaluation.scores import Answers, Classification, Regression, class_scores
from jelm.evaluation.splits import LabelledRows
from jelm.evaluation.yardsticks import (
    YARDSTICKS,
    LastCycle,
    missed_class,
    narrow_intervals,
    shortfalls,
)

CHANCE_OF_B = np.array([0.1, 0.6, 0.4, 0.8, 0.3])
ANSWERS = Answers.of_classes(np.array(["a", "b"]), np.c_[1 - CHANCE_OF_B, CHANCE_OF_B])


def labelled(target, weight=None):
    inputs = pd.DataFrame({"x": np.arange(len(target), dtype=float)})
    return LabelledRows(inputs, pd.Series(target), None if weight is None else pd.Series(weight))


def test_class_scores_are_those_worked_out_by_hand():
    rows = labelled(list("aabba"))
    assert Classification().score(ANSWERS, rows) == pytest.approx(
        {
            "accuracy": 3 / 5,
            "auc": 5 / 6,
            "log_loss": -np.mean(np.log([0.9, 0.4, 0.4, 0.8, 0.7])),
            "brier": 2 * np.mean(np.square([0.1, 0.6, 0.6, 0.2, 0.3])),  # summed over classes
        }
    )
    rare = class_scores(np.array(list("bbbba")), rows, ["a", "b"])[1]
    assert rare == {"label": "b", "rows": 2, "precision": 0.5, "recall": 1}


def test_a_class_that_the_model_lacks_is_a_mistake():
    scores = Classification().score(ANSWERS, labelled(list("abab0")))
    assert scores["accuracy"] == pytest.approx(0.8)
    assert scores["brier"] == pytest.approx((2 * (0.01 + 0.16 + 0.16 + 0.04) + 1.58) / 5)
    assert scores["log_loss"] > 7


@pytest.mark.parametrize("task", [Regression(), Classification()])
def test_a_weight_counts_as_repeated_rows(task):
    target, weight = np.array([0, 0, 1, 1, 0]), np.array([1, 3, 1, 2, 5])

    def scores(positions, weight):
        chance = CHANCE_OF_B[positions]
        answers = Answers(chance, interval=(chance - 0.35, chance + 0.35))
        if task.has_classes:
            answers = Answers.of_classes(np.arange(2), np.c_[1 - chance, chance])
        return task.score(answers, labelled(target[positions], weight))

    repeated = scores(np.repeat(np.arange(5), weight), None)
    assert scores(np.arange(5), weight) == pytest.approx(repeated)


@pytest.mark.parametrize("name", YARDSTICKS)
def test_the_yardsticks_heed_weights(name):
    rows = labelled([1.0, 9.0] * 10, [1, 1e-9] * 10)
    np.testing.assert_allclose(
        YARDSTICKS[name](rows, Regression()).predict(rows.inputs), 1, atol=1e-3
    )


@pytest.mark.parametrize(
    ("model", "linear", "phrase"),
    [
        ((0.90, 0.10), 0.15, None),
        ((0.90, 0.16), 0.15, "no better than a linear model (Brier score 0.1600 against 0.1500)"),
        ((0.90, 0.21), 0.15, "no better than 'always the commonest class'"),
        ((0.90, 0.1999999), 0.22, "The inputs may say little"),
        ((0.85, 0.10), 0.15, "(accuracy 85.0% against 88.8%), though its probabilities are better"),
    ],
)
def test_a_model_that_loses_is_told_so(model, linear, phrase):
    pairs = {"model": model, "linear": (0.9, linear), "trivial": (0.888, 0.2)}
    scores = {name: {"accuracy": right, "brier": loss} for name, (right, loss) in pairs.items()}
    found = " ".join(shortfalls(Classification(), scores, "it", suggest_pool=True))
    assert phrase in found and "--method pool-elm" in found if phrase else not found
    assert "pool" not in " ".join(shortfalls(Classification(), scores, "it", suggest_pool=False))


def test_a_missed_class_gets_a_flag_that_a_shell_can_take():
    common = {"label": "<=50K", "rows": 90, "recall": 1.0}
    (advice,) = missed_class([common, {"label": ">50K", "rows": 10, "recall": 0.2}])
    assert advice.endswith("--threshold '>50K=0.2'")
    assert not missed_class([common, {"label": ">50K", "rows": 0, "recall": np.nan}])


def test_the_worst_fifth_and_the_warning_show_intervals_that_are_too_narrow():
    predicted = np.arange(200.0)[::-1]
    answers = Answers(predicted, interval=(predicted - 1, predicted + 1))
    rows = labelled(predicted + np.where(predicted >= 170, 3, 0))
    scores = Regression().score(answers, rows)
    assert (scores["coverage"], scores["worst_fifth_coverage"]) == (0.85, 0.25)
    assert not narrow_intervals(answers, rows, "them")
    (warning,) = narrow_intervals(answers, labelled(predicted + 3 * (predicted >= 150)), "them")
    assert "only 75% of them, and would have to be 3.0 times as wide" in warning


@pytest.mark.parametrize(
    ("time", "cycle"),
    [
        (pd.date_range("2020-01-01", periods=90), 7),
        (pd.date_range("2020-01-01", periods=90, freq="MS"), 12),
        (pd.date_range("2020-01-01", periods=90, freq="h"), 24),
        (2000 + np.arange(90) / 4, 4),
    ],
)
def test_the_last_cycle_is_repeated(time, cycle):
    inputs, row = pd.DataFrame({"when": time}), np.arange(90)
    target = pd.Series(row + 100.0 * (row % cycle))
    rows = LabelledRows(inputs, target, time=inputs["when"]).take(row[:60])
    predicted = LastCycle(rows).predict(inputs[60:])
    np.testing.assert_allclose(predicted, np.resize(target[60 - cycle : 60], 30))
