import numpy as np
import pytest
from sklearn.metrics import r2_score

import jelm
from jelm.training.scorecard import chances_goal, numbers_goal
from tests import samples
from tests.estimators.settings import SMALL


def test_a_few_rules_follow_the_ensemble_and_say_how_closely(regressor, table, tmp_path):
    x, before = table[0], regressor.predict(table[0])
    jelm.save(tmp_path / "short.jelm", regressor.simplify(x, max_rules=5))
    short = jelm.load(tmp_path / "short.jelm")
    assert (short.num_members, short.n_neurons_.tolist()) == (1, [5])
    assert short.fidelity_ == pytest.approx(r2_score(before, short.predict(x)))
    assert regressor.simplify(x, max_rules=1).fidelity_ < 0.9 < 0.97 < short.fidelity_
    assert short.rules_["rule"].str.contains("area above 1[12].* centre|centre.*area above").any()
    np.testing.assert_allclose(short.contributions(x).sum(axis=1), short.predict(x))
    with pytest.raises(ValueError, match="simplified model has no intervals"):
        short.predict_interval(x)
    assert not hasattr(regressor, "fidelity_")
    np.testing.assert_array_equal(regressor.predict(x), before)


@pytest.mark.parametrize("name", ["classifier", "three_classes"])
def test_probabilities_are_followed(name, table, request):
    x, model = table[0], request.getfixturevalue(name)
    short = model.simplify(x, max_rules=12)
    pair = model.predict_proba(x), short.predict_proba(x)
    assert short.fidelity_ == pytest.approx(r2_score(*pair, multioutput="variance_weighted"))
    assert short.fidelity_ > 0.97
    assert np.sum(short.rules_["coverage"] > 0) <= 12
    np.testing.assert_array_equal(short.classes_, model.classes_)


def test_constraints_survive(table):
    x, y = table
    wavy = y + 10 * np.sin(x["area"] / 10)
    model = jelm.RuleELMRegressor(**SMALL["rule-elm"], monotonic_cst={"area": 1}).fit(x, wavy)
    short = model.simplify(x, max_rules=8)
    steps = np.diff([short.predict(x.assign(area=area)) for area in np.arange(41, 200, 4)], axis=0)
    assert steps.min() > -1e-4
    assert steps.max() > 1


@pytest.mark.parametrize("most", [0, 1001, 2.5])
def test_a_bad_size_is_refused(regressor, table, most):
    with pytest.raises((TypeError, ValueError), match="max_rules"):
        regressor.simplify(table[0], most)


def test_each_goals_slope_is_that_of_its_loss():
    rng = np.random.default_rng(0)
    outputs, change, share = *rng.normal(size=(2, 4, 9)), rng.random(9)
    chances = chances_goal([rng.dirichlet(np.ones(classes), 9).T for classes in (2, 3)], share)
    for goal in (chances, numbers_goal(rng.normal(size=(4, 9)).clip(-1), -np.ones((4, 1)), share)):
        fall = goal(outputs - 1e-6 * change)[0] - goal(outputs + 1e-6 * change)[0]
        assert fall / 2e-6 == pytest.approx(np.sum(goal(outputs)[1] * change))


def test_with_targets_it_has_intervals():
    (x, y), (new, truth) = samples.table(rows=250, noise=0.3), samples.table(1, 4000, noise=0.3)
    short = jelm.RuleELMRegressor(**SMALL["rule-elm"]).fit(x, y).simplify(x, max_rules=8, y=y)
    lower, upper = short.predict_interval(new)
    assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(0.9, abs=0.05)
