"""With default settings nothing private is stored, no row is bent, and no answer is a guess."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils import get_tags

import jelm
import jelm.estimators.base
from jelm.spelling import are_digit_dates
from jelm.tabular.cells import Cells, Text
from jelm.training.odd_rows import originals, tame_targets
from tests.estimators.settings import SMALL

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = 250


def rng():
    return np.random.default_rng(0)


def elm(**settings):
    return jelm.ELMRegressor(**SMALL["elm"], **settings)


def contents(model, tmp_path):
    jelm.save(tmp_path / "m.jelm", model)
    with zipfile.ZipFile(tmp_path / "m.jelm") as file:
        return b"".join(map(file.read, file.namelist()))


@pytest.mark.parametrize("method", ["elm", "rule-elm"])
@pytest.mark.parametrize("times", [1, 4])
def test_rare_labels_are_not_stored(regressor, times, tmp_path):
    people = [f"p{number // times}@example.org" for number in range(200)]
    x = pd.DataFrame(
        {"email": pd.Categorical([*people, *["desk"] * 50]), "years": rng().uniform(size=ROWS)}
    )
    model = regressor.fit(x, x["years"] + np.arange(ROWS) // times % 7)
    assert b"example.org" not in contents(model, tmp_path)
    assert b"desk" in contents(model, tmp_path)
    assert f'{200 // times} rare labels counted as "other"' in model.columns_[0].treatment
    asked = pd.DataFrame({"email": [*people[::9], "new"], "years": 0.5})
    assert np.ptp(model.predict(asked)) < 1e-5


def test_few_labels_need_two_rows_and_many_need_min_frequency(tmp_path):
    x = pd.DataFrame({"treatment": [*"aaabbbcccddd", "alone"]})
    model = elm().fit(x, np.r_[np.repeat([0, 10, 20, 30], 3), 15] + rng().normal(0, 0.1, 13))
    np.testing.assert_allclose(model.predict(x[:12:3]), [0, 10, 20, 30], atol=1)
    assert b"alone" not in contents(model, tmp_path)

    x, y = (
        pd.DataFrame({"variety": np.arange(249) // 3}, dtype=str),
        rng().normal(size=83).repeat(3),
    )
    y += rng().normal(0, 0.1, 249)
    assert elm(min_frequency=3).fit(x, y).score(x, y) > 0.9 > 0.01 > elm().fit(x, y).score(x, y)


def test_the_order_of_a_constrained_column_names_nobody(tmp_path):
    names = [f"p{number}@example.org" for number in range(ROWS)]
    x = pd.DataFrame(
        {"email": pd.Categorical(names, ordered=True), "years": rng().uniform(size=ROWS)}
    )
    model = jelm.RuleELMRegressor(**SMALL["rule-elm"], monotonic_cst={"email": 1}).fit(
        x, x["years"]
    )
    assert b"example.org" not in contents(model, tmp_path)


def test_an_unknown_value_counts_as_the_average_row(regressor):
    x = pd.DataFrame({"shop": np.resize(list("aabc"), ROWS), "size": rng().uniform(size=ROWS)})
    shop, size = x["shop"].map({"a": 4, "b": 7, "c": 25}), 10 * (x["size"] > 0.7)
    model = regressor.fit(x, shop + size + rng().normal(0, 0.3, ROWS))
    asked = pd.DataFrame({"shop": ["new", None, "b"], "size": [0.2, 0.2, np.nan]})
    lower, upper = model.predict_interval(asked)
    np.testing.assert_allclose(
        model.predict(asked), [shop.mean(), shop.mean(), 7 + size.mean()], atol=0.8
    )
    assert (upper - lower > 10).all()


@pytest.mark.parametrize("method", ["elm", "rule-elm"])
@pytest.mark.parametrize("blanks", [0, 1])
def test_a_blank_in_the_deciding_column_gets_the_average_probability(classifier, blanks):
    x = pd.DataFrame({"score": rng().permutation(ROWS), "shop": np.resize(list("abc"), ROWS)})
    y = x["score"] >= 150
    model = classifier.fit(x.assign(score=x["score"].mask(x["score"] < blanks)), y)
    assert model.predict_proba(x[:9].assign(score=np.nan))[:, 1] == pytest.approx(0.4, abs=0.08)


@pytest.mark.parametrize("told_by", ["kind", "area"])
@pytest.mark.parametrize("method", ["elm", "rule-elm"])
def test_large_targets_that_an_input_explains_are_data(regressor, told_by):
    factory = np.arange(ROWS) < 4
    x = pd.DataFrame(
        {"kind": np.resize(["flat", "house"], ROWS), "area": rng().uniform(50, 150, ROWS)}
    )
    x.loc[factory, told_by] = {"kind": "factory", "area": 9000 + np.arange(4)}[told_by]
    y = np.where(factory, 5000, 80) + np.random.default_rng(1).normal(0, 5, ROWS)
    assert regressor.fit(x, y).predict(x[:4]) == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize("typos", [{}, {0: 5e6}, {99: 5e6}, {99: 5000, 300: 4000}])
def test_a_mistyped_target_is_clipped_even_beside_large_true_ones(typos):
    factory, true = np.arange(600) < 8, rng().normal(80, 5, (600, 1))
    true[factory] += 5000
    y = true.copy()
    y[list(typos), 0] = list(typos.values())
    tame_targets(y, Cells(np.random.default_rng(1).normal(size=(600, 5)), [Text(1 * factory, [])]))
    assert np.flatnonzero(y != true).tolist() == list(typos)
    assert np.abs(y - true).max() < 40


def sales(days=290):
    t = np.arange(days)
    x = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=days).as_unit("s")})
    return x, 200 + 0.3 * t + 20 * (t % 7 < 2) + rng().normal(0, 3, days)


@pytest.mark.parametrize("year", [2202, 2024, 1922])
def test_a_mistyped_year_does_not_bend_a_forecast(year):
    x, y = sales()
    x.loc[100, "day"] = x["day"][100].replace(year=year)
    with pytest.warns(UserWarning, match=f"'day' has 1 value.* {year}-04-11"):
        model = elm(time="day").fit(x[:ROWS], y[:ROWS])
    assert np.sqrt(np.mean((model.predict(x[ROWS:]) - y[ROWS:]) ** 2)) < 4.5


@pytest.mark.parametrize(("value", "follows"), [(9999, False), (-40, False), (40, True)])
def test_a_far_value_keeps_its_link_only_if_the_target_follows(value, follows):
    x = np.linspace(0, 15, 375)[:, None]
    y = 4 * x[:, 0] + rng().normal(0, 1, 375)
    x[50], y[50] = value, 4 * value if follows else y[50]
    model = elm(direct_links=True).fit(x[:ROWS], y[:ROWS])
    assert ("1 missing" in model.columns_[0].treatment) != follows
    assert np.sqrt(np.mean((model.predict(x[ROWS:]) - y[ROWS:]) ** 2)) < 1.6


def test_a_time_typed_as_digits_is_a_date():
    x, y = sales()
    digits = x.assign(day=x["day"].dt.strftime("%Y%m%d").astype(int))
    expected = elm(time="day").fit(x[:ROWS], y[:ROWS]).predict(x)
    np.testing.assert_array_equal(
        elm(time="day").fit(digits[:ROWS], y[:ROWS]).predict(digits), expected
    )


@pytest.mark.parametrize("form", ["%d%m%Y", "%y%m%d", "%m%Y", "%G%V", "%Y.%m"])
def test_digits_in_which_time_would_jump_are_refused(form):
    times = pd.date_range("2022-01-03", periods=700).strftime(form).astype(float)
    with pytest.raises(ValueError, match="like a date or a period"):
        are_digit_dates(np.unique(times), "day")


@pytest.mark.parametrize("start", [0, 1950, 100_000, 20_220_000, 1.7e9])
def test_a_count_of_steps_stays_a_number(start):
    assert not are_digit_dates(start + np.arange(500.0), "step")
    assert not are_digit_dates(start + np.arange(500) / 12, "step")


@pytest.mark.parametrize(
    "number", [np.arange(400), 1000 + 7 * np.arange(400), [f"r{n}" for n in range(400)]]
)
def test_a_column_that_numbers_the_rows_hides_no_copies(number):
    x = pd.DataFrame(rng().normal(size=(100, 3)).repeat(4, axis=0)).assign(row=number)
    found = originals(x, pd.Series(rng().normal(size=100).repeat(4)), classes=False)
    assert found.tolist() == (np.arange(400) // 4 * 4).tolist()


def test_groups_reach_fit_in_a_search_with_metadata_routing(wave, monkeypatch):
    (x, y), groups, seen = wave(), np.arange(ROWS) // 5, []
    checked = jelm.estimators.base.Examples.checked
    spy = lambda *arguments: seen.append(arguments[3]) or checked(*arguments)  # noqa: E731
    monkeypatch.setattr(jelm.estimators.base.Examples, "checked", spy)
    with sklearn.config_context(enable_metadata_routing=True):
        model = elm().set_fit_request(groups=True)
        GridSearchCV(model, {"ridge": [0.1]}, cv=GroupKFold(3)).fit(x, y, groups=groups)
    assert [len(set(each)) for each in seen] == [33, 33, 34, 50]


def test_the_tags_say_that_text_is_taken(regressor):
    tags = get_tags(regressor).input_tags
    assert (tags.string, tags.categorical, tags.allow_nan) == (True, True, True)
