import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax

import jelm
from jelm.explain.effects import Effects, Sweep
from tests.estimators.settings import SMALL


def unbounded(model):
    """Mixed rows may reach the bounds on a prediction, which no sum of rules knows of."""
    twin, fitted = type(model)(), model._fitted
    scale = replace(fitted.scale, low=-np.inf, high=np.inf, floor=-np.inf)
    twin._fitted = replace(fitted, scale=scale)
    return twin


def brute_force(answer, background, weight, row):
    """Each column's mean gain over every order of fixing the columns, and then the base."""
    names = list(background)

    def worth(fixed):
        return np.average(answer(background.assign(**row[list(fixed)])), weights=weight)

    sets = (s for size in range(len(names) + 1) for s in itertools.combinations(names, size))
    worths = {frozenset(each): worth(each) for each in sets}
    orders = list(itertools.permutations(names))
    gains = dict.fromkeys(names, 0.0)
    for order, place in itertools.product(orders, range(len(names))):
        before, after = frozenset(order[:place]), frozenset(order[: place + 1])
        gains[order[place]] += (worths[after] - worths[before]) / len(orders)
    return [*gains.values(), worths[frozenset()]]


@pytest.mark.filterwarnings("ignore:column 'age' is blank")
@pytest.mark.parametrize("settings", [{}, {"time": "listed", "direct_links": True}])
def test_parts_are_the_shapley_values_of_a_loaded_model(table, weight, settings, tmp_path):
    x, y = table
    model = jelm.RuleELMRegressor(**SMALL["rule-elm"], **settings).fit(x, y, weight)
    jelm.save(tmp_path / "m.jelm", model)
    rows = pd.concat([x[x["age"].isna()][:1], x[x["district"] == "centre"][:1]])
    parts = jelm.load(tmp_path / "m.jelm").contributions(rows)
    assert list(parts) == [*x, "base"]
    assert parts.index.equals(rows.index)
    expected = [brute_force(unbounded(model).predict, x, weight, row) for _, row in rows.iterrows()]
    np.testing.assert_allclose(parts, expected, atol=1e-4 * y.std())


def test_two_classes_are_explained_in_calibrated_log_odds(classifier, table):
    x = table[0]
    row, parts = x.dropna().iloc[0], classifier.contributions(x.dropna()[:1])
    expected = brute_force(lambda rows: logit(classifier.predict_proba(rows)[:, 1]), x, None, row)
    np.testing.assert_allclose(parts.iloc[0], expected, atol=1e-4)
    pd.testing.assert_frame_equal(classifier.contributions(x.dropna()[:1], "cheap"), -parts)


def test_each_of_more_classes_is_named(three_classes, table):
    x, model = table[0], three_classes
    sums = [model.contributions(x, output=label).sum(axis=1) for label in model.classes_]
    np.testing.assert_allclose(softmax(sums, axis=0).T, model.predict_proba(x), atol=1e-9)

    def score(rows):
        logs = np.log(model.predict_proba(rows))
        return logs[:, 1] - logs.mean(axis=1)

    expected = brute_force(score, x, None, x.dropna().iloc[0])
    np.testing.assert_allclose(model.contributions(x.dropna(), 1).iloc[0], expected, atol=1e-4)
    for output in (None, "vast", 3):
        with pytest.raises(ValueError, match="one of 'high', 'low', 'middle'"):
            model.contributions(x, output)


def test_a_bounded_prediction_keeps_its_base(regressor, table):
    x, model = table[0], unbounded(regressor)
    model._fitted = replace(
        model._fitted, scale=replace(model._fitted.scale, high=np.array([60.0]))
    )
    parts, free = model.contributions(x), regressor.contributions(x)
    assert free.sum(axis=1).max() > 70
    np.testing.assert_allclose(parts.sum(axis=1), model.predict(x), rtol=1e-9)
    assert set(parts["base"]) == set(free["base"])
    assert (np.sign(parts) == np.sign(free)).all(axis=None)


def test_the_effect_of_a_pair_is_its_partial_dependence(regressor, table, weight):
    x, predict = table[0], unbounded(regressor).predict
    effects = Effects(regressor._fitted, np.ones(1))
    areas, districts = Sweep(0, "number", np.array([60.0, 150]), np.ones(2)), effects.sweep(1)

    def change(**values):
        return np.average(predict(x.assign(**values)) - predict(x), weights=weight)

    expected = [[change(area=a, district=d) for d in districts.labels] for a in areas.values]
    expected -= np.average(expected, weights=np.outer(areas.shares, districts.shares))
    np.testing.assert_allclose(effects.of_pair(areas, districts), expected, atol=1e-3)
    _, *pair = effects.strongest_pairs([0, 1, 2, 3])[0]
    assert [sweep.column for sweep in pair] == [0, 1]


def test_another_method_says_what_it_needs(table):
    model = jelm.ELMRegressor(**SMALL["elm"]).fit(*table)
    assert not hasattr(model, "rules_")
    for ask in (lambda x: model.rules_, model.contributions, model.simplify):
        with pytest.raises(ValueError, match=r"--method rule-elm.*shap recipe"):
            ask(table[0])


@pytest.mark.filterwarnings("ignore")
def test_a_model_without_rules(table):
    x = table[0]
    model = jelm.RuleELMRegressor(**SMALL["rule-elm"]).fit(x, np.full(len(x), 7.0))
    assert model.rules_.empty
    np.testing.assert_allclose(model.contributions(x[:1]), [[0, 0, 0, 0, 7]])
    np.testing.assert_allclose(model.simplify(x).predict(x), 7)
