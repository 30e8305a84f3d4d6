"""Tables on which a held-out error is easily not held out."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jelm
from jelm.training.odd_rows import design_effect, originals

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def signal(x):
    return x[:, 0] + 0.5 * x[:, 1] + np.sin(2 * x[:, 2])


def table(seed, rows=200):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    return x, signal(x) + 0.5 * rng.normal(size=rows)


def subjects(seed, count=25):
    (x, y), rng = table(seed, count), np.random.default_rng(seed + 1000)
    groups = np.repeat(np.arange(count), 8)
    noise = 0.02 * rng.normal(size=(len(groups), 7))
    return x[groups] + noise[:, :6], y[groups] + noise[:, 6], groups


def coverage(model, x, y):
    lower, upper = model.predict_interval(x)
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("slope", [0, 0.15])
def test_a_weak_signal_is_covered_in_every_seed(regressor, slope):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1200, 6))
        y = slope * x[:, 0] + rng.normal(size=1200)
        assert 0.82 < coverage(regressor.fit(x[:200], y[:200]), x[200:], y[200:]) < 0.97


def test_copies_give_what_their_originals_give(regressor, classifier):
    (x, y), (x_new, _) = table(0), table(1)
    twice = np.tile(np.arange(len(y)), 2)
    for model, target, answer in [
        (regressor, y, "predict_interval"),
        (classifier, y > 0, "predict_proba"),
    ]:
        expected = getattr(model.fit(x, target), answer)(x_new)
        with pytest.warns(UserWarning, match="200 of the 400 rows are copies"):
            model.fit(x[twice], target[twice])
        np.testing.assert_allclose(getattr(model, answer)(x_new), expected, atol=1e-3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_lookup_table_is_not_taken_for_copies():
    key = np.arange(240) % 60
    frame = pd.DataFrame({"key": pd.Categorical(key)})
    model = jelm.ELMRegressor(num_neurons=40, min_frequency=4)
    assert model.fit(frame, key**2 % 7).score(frame, key**2 % 7) > 0.9


def test_rounded_numbers_that_meet_by_chance_are_not_copies():
    x = pd.DataFrame(table(0, 120)[0][:, :1])
    assert originals(x.round(2), x[0] > 0, classes=True) is None
    twice = pd.concat([x, x])
    assert originals(twice, twice[0] > 0, classes=True).tolist() == 2 * list(range(120))


@pytest.mark.filterwarnings("error::UserWarning")
def test_rows_that_repeat_by_nature_are_all_evidence(classifier):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(250, 3))
    chance = np.where(x[:, 0] != x[:, 1], 0.85, 0.15)
    classifier.fit(x, rng.random(len(x)) < chance)
    assert np.mean(np.abs(classifier.predict_proba(x)[:, 1] - chance)) < 0.08


@pytest.mark.parametrize("heavy", [1e4, 1e9])
def test_two_heavy_rows_do_not_silence_the_others(regressor, heavy):
    (x, y), new = table(0, 256), table(1, 1000)
    even = regressor.fit(x, y).score(*new)
    assert regressor.fit(x, y, np.where(np.arange(256) < 2, heavy, 1)).score(*new) > even - 0.25


def test_tiny_weights_do_no_harm(regressor):
    (x, y), new, half = table(0, 256), table(1, 1000), np.arange(256) < 130
    scores = [regressor.fit(x, y, half + tiny).score(*new) for tiny in (0, 1e-12, 1e-3)]
    assert scores[1] > scores[0] - 0.05
    assert scores[2] > scores[0] - 0.15


def test_new_groups_are_covered(regressor):
    covered, scores, new = [], [], table(99, 1000)
    for seed in range(10):  # with 25 subjects, one seed's coverage is anywhere from 0.65 to 1
        x, y, groups = subjects(seed)
        regressor.fit(x, y, groups=[f"subject {number}" for number in groups])
        covered.append(coverage(regressor, *new))
        scores.append(regressor.score(*new))
    assert np.mean(covered) > 0.85
    assert np.mean(scores) > 0


def test_a_classifier_does_not_learn_its_subjects_by_heart(classifier):
    x, _, groups = subjects(0)
    labels = np.random.default_rng(0).random(25)[groups] < 0.5
    chances = classifier.fit(x, labels, groups=groups).predict_proba(table(1)[0])
    assert np.mean(np.abs(chances - 0.5)) < 0.2


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], r"shape \(200,\)"), ([7] * 200, "one group"), ([None, 1] * 100, "missing in 100")],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        jelm.ELMRegressor().fit(*table(0), groups=groups)


def test_the_design_effect_runs_from_one_to_a_groups_size():
    rng, groups, weight = np.random.default_rng(0), np.arange(8000) // 8, np.ones(8000)
    own, shared = rng.normal(size=(8000, 1)), rng.normal(size=(1000, 1))[groups]
    effects = [design_effect(groups, weight, each) for each in (own, own + shared, shared)]
    assert effects == pytest.approx([1, 4.5, 8], abs=0.2)


def test_a_blank_column_is_named_and_widens_by_what_it_mattered(regressor):
    (x, y), (x_new, y_new) = table(0), table(1, 1000)
    usual = np.ptp(regressor.fit(x, y).predict_interval(x_new), axis=0).mean()
    widths = []
    for column in (0, 5):
        blank = np.where(np.arange(6) == column, np.nan, x_new)
        with pytest.warns(UserWarning, match=f"'x{column}' is blank in 1,000 of 1,000 rows"):
            lower, upper = regressor.predict_interval(blank)
        assert np.mean((lower <= y_new) & (y_new <= upper)) > 0.85
        widths.append(np.mean(upper - lower) / usual)
    assert widths[0] > 1.25 > widths[1]


def test_a_new_level_is_named_and_lowers_confidence():
    (x, y), level = table(0), np.arange(200) % 3
    frame, y = pd.DataFrame({"a": x[:, 0], "town": np.array(list("pqr"))[level]}), y + 9 * level
    regressor = jelm.ELMRegressor(num_neurons=40).fit(frame, y)
    classifier = jelm.ELMClassifier(num_neurons=40).fit(frame, level == 1)
    with pytest.warns(UserWarning, match="'town' has a level never seen"):
        assert coverage(regressor, frame.assign(town="s"), y) > 0.85
    with pytest.warns(UserWarning, match="'town' has a level never seen"):
        chances = classifier.predict_proba(frame.assign(town="s"))
    np.testing.assert_allclose(chances[:, 1], 1 / 3, atol=0.08)


@pytest.mark.filterwarnings("error::UserWarning")
def test_gaps_like_those_of_training_pass_quietly():
    x, y = table(0)
    x[::5, 0] = np.nan
    model = jelm.ELMRegressor(num_neurons=40).fit(x, y)
    assert coverage(model, x, y) > 0.85
    assert np.isfinite(model.predict(x[:1])).all()


def test_cauchy_noise_warns_and_normal_noise_does_not(regressor):
    def warns(x, y):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            clone(regressor).fit(x, y)
        return any("wild value" in str(warning.message) for warning in caught)

    for seed in range(3):
        x, y = table(seed)
        assert not warns(x, y)
        assert warns(x, signal(x) + np.random.default_rng(seed).standard_cauchy(200))


def test_a_target_that_was_never_negative_gets_no_negative_bound(regressor):
    (x, y), (x_new, y_new) = table(0), table(1, 1000)
    lower, upper = regressor.fit(x, np.exp(y / 2)).predict_interval(x_new, 0.95)
    assert lower.min() == 0
    assert np.all(lower <= regressor.predict(x_new))
    assert np.mean((lower <= np.exp(y_new / 2)) & (np.exp(y_new / 2) <= upper)) > 0.9
