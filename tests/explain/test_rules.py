from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import jelm
from jelm.core.model import Model, Network
from jelm.core.rules import Rules, rule
from jelm.explain.listing import Describer, constant_values, roundest
from jelm.tabular.cells import DAY, Outcomes, Schema
from jelm.tabular.encoder import Encoder
from jelm.tabular.numbers import CycleEncoder
from jelm.tabular.rule_set import rules_in_raw_units
from jelm.tabular.targets import OutputScale
from tests import samples
from tests.estimators.settings import SMALL
from tests.explain.by_hand import value_of


@pytest.fixture(scope="module")
def read(regressor):
    """Describes sigmoids given as (input, raw threshold, signed half-width, clearance)."""
    days = np.arange(1000)
    x = pd.DataFrame(
        {
            "carat": days / 300,
            "age": np.where(days % 5, days % 9, np.nan),
            "sold": np.datetime64("2020-01-01") + days,
            "boxed": days % 2 == 0,
            "colour": np.array(["D", "E", "F", "G, H", None])[days % 5],
        }
    )
    schema, rng = Schema.infer(x), np.random.default_rng(0)
    target = (days[:, None] % 5 - 2) / 2**0.5
    made = Encoder.fit(schema, schema.read(x), Outcomes(target, np.ones(1000)), rng, False, True)[0]
    encoder = Encoder(schema, made.numbers, (CycleEncoder(2, ("week", "year")),), made.texts)
    centre, spread = np.r_[made.numbers.centre, [0] * 11], np.r_[made.numbers.spread, [1] * 11]
    background = replace(regressor._fitted.background, percentiles=np.zeros((4, 101)))

    def describe(*factors):
        inputs, at, width, clear = np.array(factors, float).T
        inputs, unit = inputs.astype(int), spread[inputs.astype(int)]
        parts = inputs, (at - centre[inputs]) / unit, np.log(9) * unit / width
        neurons = Rules(*(part[None, None, ::-1] for part in parts))
        networks = Model(
            None, Network(rule, neurons, np.ones((1, 1, 1)), np.ones((1, 1))), np.ones(1)
        )
        rules = rules_in_raw_units(networks, encoder, OutputScale.identity(1))
        changes = {"encoder": encoder, "model": rules, "background": background, "stand_ins": None}
        return Describer(replace(regressor._fitted, **changes))(rules.rules[0], clear).text

    return describe


NOON = (np.datetime64("2021-03-04T12") - np.datetime64(0, "s")).astype(float)


# Inputs: 0 to 3 the numbers, 4 age's gap, 5 to 8 the date's waves, 9 to 13 flags, 14 level means.
@pytest.mark.parametrize(
    ("factors", "text"),
    [
        ([(0, 1.4531, 0.2, 0)], "carat above 1.45 (± 0.2)"),
        ([(0, 1.5, -0.1, 0), (0, 0.7, 0.05, 0)], "carat from 0.7 (± 0.05) to 1.5 (± 0.1)"),
        ([(0, 1, 0.1, 0), (0, 2, 0.1, 0)], "carat above 2 (± 0.1)"),
        ([(1, 5.5, 0.07, 0.5)], "age above 5.5"),
        ([(1, 5.5, -0.07, 0.5)], "age below 5.5 (or missing)"),
        ([(1, 5.5, -0.07, 0.5), (4, 0.6, -0.1, 1)], "age below 5.5"),
        ([(4, 0.6, 0.1, 1)], "age is missing"),
        ([(4, 0.6, -0.1, 1)], "age is not missing"),
        ([(2, NOON, 0.07 * DAY, DAY / 2)], "sold after 2021-03-04"),
        ([(2, NOON, -30 * DAY, DAY / 2)], "sold before 2021-03-05 (± 30 days)"),
        ([(7, 0.6, 0.01, 0.1)], "the weekday of sold is Friday or Saturday"),
        ([(6, 0.5, 0.001, 0)], "sold from 1 November to 2 March each year"),
        ([(3, 0.5, -0.07, 0.5)], "boxed is false"),
        ([(10, 0.6, 0.1, 1)], "colour is D"),
        ([(13, 0.6, -0.1, 1), (9, 0.6, -0.1, 1)], 'colour is not "G, H" or missing'),
        ([(14, -0.35, -0.05, 0.3)], "colour is D or E"),
        ([(14, 0, -0.2, 0)], "colour is D or E (in part: F)"),
    ],
)
def test_a_condition_is_in_the_columns_own_terms(read, factors, text):
    assert read(*factors) == text


@pytest.mark.parametrize(
    ("value", "tolerance", "text"),
    [
        (2005.5, 0.25, "2005.5"),
        (123456, 500, "123,000"),
        (-0.01, 0.1, "0"),
        (3.21e-9, 1e-10, "3.2e-09"),
    ],
)
def test_rounding(value, tolerance, text):
    assert roundest(value, tolerance) == text


def test_the_listing_finds_what_was_planted_and_adds_up(regressor, table, weight):
    rules, x = regressor.rules_, table[0]
    assert list(rules) == ["rule", "effect", "coverage"]
    assert rules["rule"].is_unique
    assert np.sum(rules["coverage"] > 0) <= regressor.n_neurons_.sum()
    sharp = {"age is missing": x["age"].isna(), "district is centre": x["district"] == "centre"}
    sharp |= {text.replace(" is ", " is not "): ~rows for text, rows in sharp.items()}
    found = rules[rules["rule"].isin(sharp)]
    assert len(found)
    shares = [np.average(sharp[text], weights=weight) for text in found["rule"]]
    np.testing.assert_allclose(found["coverage"], shares, atol=0.02)
    mean = constant_values(regressor._fitted) + rules["effect"] @ rules["coverage"]
    assert mean == pytest.approx(np.average(regressor.predict(x), weights=weight), rel=0.01)
    strength = rules["effect"].abs() * np.sqrt(rules["coverage"] * (1 - rules["coverage"]))
    assert strength.is_monotonic_decreasing


def test_with_more_classes_a_rule_names_the_one_that_it_favours(three_classes):
    rules = three_classes.rules_
    each = rules[[f"effect_{label}" for label in three_classes.classes_]]
    assert (each.idxmax(axis=1) == "effect_" + rules["output"]).all()
    assert (each.max(axis=1) == rules["effect"]).all()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_a_part_of_the_week_is_listed_in_local_time(zone):
    at = pd.Series(pd.date_range("2023-01-02", periods=250, freq="5h", tz=zone))
    busy = (at.dt.day_of_week == 6) & (at.dt.hour >= 12)
    x = pd.DataFrame({"at": at, "shop": np.resize(list("abc"), 250)})
    y = 50 * busy + np.random.default_rng(0).normal(0, 1, 250)
    model = jelm.RuleELMRegressor(**SMALL["rule-elm"]).fit(x, y)
    assert "Sunday" in model.rules_["rule"][0]
    top = model.simplify(x, max_rules=1).rules_.iloc[0]
    assert value_of(top["rule"], x).tolist() == busy.tolist()
    assert (top["effect"], top["coverage"]) == pytest.approx((50, busy.mean()), rel=0.03)


def test_a_model_from_fit_is_listed_in_the_same_way():
    x, _ = samples.table()
    x[:, 0] = 100 * np.round(x[:, 0])
    y = 5 * (x[:, 0] > 50) + np.random.default_rng(0).normal(0, 0.05, len(x))
    model, _ = jelm.fit(jax.random.key(3), jelm.Data(x, y), samples.METHODS["rule_elm"]())
    top = jelm.list_rules(model, pd.DataFrame(x, columns=["dose", "b", "c"])).iloc[0]
    side = 1 if top["rule"] == "dose above 50" else -1
    assert top["rule"] in ("dose above 50", "dose below 50")
    assert top["effect"] == pytest.approx(5 * side, rel=0.03)
    assert top["coverage"] == pytest.approx(np.mean(side * (x[:, 0] - 50) > 0), abs=1e-3)
    assert jelm.list_rules(model, x)["rule"][0].startswith("x0 ")
    with pytest.raises(ValueError, match="neurons are rules"):
        jelm.list_rules(jelm.fit(jax.random.key(0), jelm.Data(x, y), jelm.elm())[0], x)
