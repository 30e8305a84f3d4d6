import numpy as np
import pandas as pd
import pytest

from jelm.explain.conditions import Factors, Reader
from jelm.explain.listing import constant_values
from jelm.explain.wording import roundest
from jelm.tabular.dates import DAY, CycleEncoder
from jelm.tabular.encoder import Encoder
from jelm.tabular.schema import Schema


@pytest.fixture(scope="module")
def read():
    """Describes factors given as (input, raw threshold, signed half-width, clearance)."""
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
    made = Encoder.fit(schema, schema.read(x), target, np.ones(1000), None, rng, False, True)[0]
    encoder = Encoder(schema, made.numbers, (CycleEncoder(2, ("week", "year")),), made.texts)
    reader = Reader(encoder, np.zeros((4, 101)))
    centre, spread = np.r_[made.numbers.centre, [0] * 11], np.r_[made.numbers.spread, [1] * 11]

    def describe(*factors):
        inputs, at, width, clear = np.array(factors, float).T
        inputs, unit = inputs.astype(int), spread[inputs.astype(int)]
        given = Factors(
            inputs, (at - centre[inputs]) / unit, np.log(9) * unit / width, clear / unit
        )
        return reader(encoder.sources[inputs[0]], given).text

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
    assert len(rules) < regressor.n_neurons_.sum()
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
