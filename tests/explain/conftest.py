"""One table of every kind of column, with planted rules, and the models that the tests share."""

import numpy as np
import pandas as pd
import pytest

import jelm
from tests.estimators.settings import SMALL


@pytest.fixture(scope="package")
def table():
    rng, rows = np.random.default_rng(0), 240
    x = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, rows),
            "district": rng.choice(["centre", "hills", "port", "=A1, B"], rows),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(8, size=rows)),
            "listed": np.datetime64("2020-01-01") + rng.integers(1000, size=rows),
        },
        index=np.arange(rows)[::-1],
    )
    y = 50 * ((x["area"] > 120) & (x["district"] == "centre")) + 20 * x["age"].isna()
    y += 0.2 * x["area"] + 15 * ((x["listed"] > "2021-06-01") & (x["age"] > 3))
    return x, y + rng.normal(0, 2, rows)


@pytest.fixture(scope="package")
def weight(table):
    return np.random.default_rng(1).uniform(0.5, 2, len(table[1]))


@pytest.fixture(scope="package")
def regressor(table, weight):
    return jelm.RuleELMRegressor(**SMALL["rule-elm"]).fit(*table, sample_weight=weight)


@pytest.fixture(scope="package")
def classifier(table):
    x, y = table
    noisy = y + np.random.default_rng(2).normal(0, 8, len(y))
    model = jelm.RuleELMClassifier(**SMALL["rule-elm"], class_weight="balanced")
    return model.fit(x, np.where(noisy > 45, "dear", "cheap"))


@pytest.fixture(scope="package")
def three_classes(table):
    x, y = table
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [25, 45])]
    return jelm.RuleELMClassifier(**SMALL["rule-elm"]).fit(x, labels)
