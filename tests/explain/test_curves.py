"""`curve`, against predicting with the column overwritten, and its band against the truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit, softmax

import jelm
from tests.estimators.settings import SMALL
from tests.explain.test_contributions import unbounded


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("column", ["area", "district", "age", "listed"])
def test_a_curve_is_the_partial_dependence(regressor, table, weight, column):
    x, predict, curve = table[0], unbounded(regressor).predict, regressor.curve(column)

    def means(values):
        rows = pd.concat([x] * len(values)).assign(**{column: np.repeat(values.to_numpy(), len(x))})
        return np.average(predict(rows).reshape(-1, len(x)), axis=1, weights=weight)

    some = curve.iloc[:: -(1 + len(curve) // 10)]
    expected = means(some["value"]) - np.average(means(x[column]), weights=weight)
    assert_allclose(some["effect"], expected, atol=1e-6)
    assert list(curve) == ["value", "effect", "lower", "upper", "share"]
    assert ((curve["lower"] < curve["effect"]) & (curve["effect"] < curve["upper"])).all()
    assert curve["share"].sum() == pytest.approx(1)
    assert curve["value"].isna().sum() == (column == "age")


def test_one_of_three_classes_is_taken_against_the_rest(three_classes, table):
    x, curve = table[0], three_classes.curve("district", output="middle")
    scores = [np.log(three_classes.predict_proba(x.assign(district=d))) for d in curve["value"]]
    odds = logit(softmax(np.mean(scores, axis=1), axis=1)[:, 2])
    assert_allclose(curve["effect"], odds - curve["share"] @ odds, atol=1e-6)
    with pytest.raises(ValueError, match="say which output"):
        three_classes.curve("area")


def test_the_curves_of_two_classes_are_opposite(classifier):
    cheap, dear = (classifier.curve(0, output) for output in ("cheap", "dear"))
    assert_allclose(cheap[["effect", "lower"]], -dear[["effect", "upper"]], atol=1e-9)
    with pytest.raises(ValueError, match="column must be the name or the position"):
        classifier.curve("aera")


def test_one_network_has_no_band(regressor, table):
    assert regressor.simplify(table[0], 3).curve("area")[["lower", "upper"]].isna().all(axis=None)


def test_the_band_holds_the_true_curve():
    shapes, held = [np.sin, lambda v: 1.0 * (v > 0.5), lambda v: v / 10, np.zeros_like], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, (250, 4))
        y = sum(shape(v) for shape, v in zip(shapes, x.T, strict=True)) + rng.normal(0, 0.5, 250)
        settings = SMALL["rule-elm"] | {"num_members": 12, "penalty": None}
        model = jelm.RuleELMRegressor(**settings).fit(x, y)
        for column, shape in enumerate(shapes):
            curve = model.curve(column)
            truth = shape(curve["value"]) - shape(x[:, column]).mean()
            held.append(np.mean((curve["lower"] <= truth) & (truth <= curve["upper"])))
    assert 0.85 < np.mean(held) < 0.98
