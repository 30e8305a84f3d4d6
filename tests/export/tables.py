"""A table of awkward names, labels and values, and models fitted on it."""

import copy
import functools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import jelm
from jelm.core.model import Model, Network
from jelm.core.rules import Rules, rule
from jelm.core.scaling import Units
from jelm.estimators.named import ESTIMATORS
from jelm.tabular.cells import Outcomes, Schema
from jelm.tabular.encoder import Encoder
from jelm.tabular.rule_set import rules_in_raw_units
from jelm.tabular.targets import Labels, OutputScale
from jelm.tabular.uncertainty import Softmax
from tests.estimators.settings import SMALL

SIZE, SHOP, DATE = 'size "m²"; --', "select", "sold on"
SHOPS = ["O'Brien", 'say "hi"', "a\\b", "two\nlines", "", "Zoë", None]
CLASSES = np.array(["it's low", 'mid "x"', "high\n--"])


def table(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            SIZE: np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(-2, 2, rows)),
            "income": rng.lognormal(0, 1.5, rows),
            "prediction": rng.integers(7, size=rows),
            "garden": rng.random(rows) < 0.5,
            SHOP: rng.choice(np.array(SHOPS, object), rows),
            "zone": pd.Categorical(rng.integers(20, size=rows)),
            "constant": 1.0,
            DATE: pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(rows), "D"),
        }
    )
    y = (
        2 * np.tanh(2 * x[SIZE].fillna(3))
        + np.log(x["income"])
        + x["garden"] * x["prediction"] / 2
        + 3 * (x[SHOP].isna() | (x[SHOP] == SHOPS[0]))
        + 2 * (x["zone"].astype(int) % 2)
        + 2 * np.cos(2 * np.pi * x[DATE].dt.day_of_week / 7)
        + x[DATE].dt.day_of_year / 50
    )
    return x, y.to_numpy() + rng.normal(0, 0.1, rows)


def new_rows(far=1e30):
    """Fresh rows, some with what training never held: gaps, new labels and values far away."""
    x = table(60, seed=1)[0].astype({"garden": "boolean", "prediction": "Int64", "zone": float})
    x[DATE] += pd.to_timedelta(np.arange(60) * 36, "h")
    for row, name in enumerate(x):
        x.loc[[row, 59], name] = None
    x.loc[10:12, SHOP], x.loc[12:14, "zone"] = "never seen", 99
    x.loc[15:16, SIZE], x.loc[16:17, "income"] = [far, -far], [far, -far]
    x.loc[18:19, DATE] = pd.to_datetime(["1700-01-01", "2250-06-01"])
    return x


@functools.cache
def fitted(method, target, dates=True, **settings):
    x, y = table()
    thirds = CLASSES[np.searchsorted(np.quantile(y, [1 / 3, 2 / 3]), y)]
    targets = {
        "number": y,
        "numbers": np.column_stack([y, 100 * x["prediction"]]),
        "two classes": y > np.median(y),
        "three classes": thirds,
        "two targets": np.column_stack([thirds, np.where(x["garden"], "yes", "no")]),
    }
    model = ESTIMATORS[method][not target.startswith("number")](**SMALL[method], **settings)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(x if dates else x.drop(columns=DATE), targets[target])


def renamed(model, names):
    model, old = copy.copy(model), model._model.encoder.schema.labels
    model._fitted = model._model.with_schema(labels=tuple(names.get(name, name) for name in old))
    return model


@functools.cache
def synthetic(classes, numbers=5, texts=1, members=2, rules=64, as_rules=True):
    """A classifier of random rules, each with four factors, and rows for it. No fit is as full."""
    rng, count = np.random.default_rng(0), 20
    columns = [*rng.normal(size=(numbers, count)), *rng.choice([*"abc"], (texts, count))]
    rows = pd.DataFrame({f"column {place}": column for place, column in enumerate(columns)})
    schema, target = Schema.infer(rows), rng.normal(size=(count, 1))
    encoder, _ = Encoder.fit(
        schema, schema.read(rows), Outcomes(target, np.ones(count)), rng, False, False
    )

    labels = Labels(CLASSES if classes == 3 else np.arange(classes))
    shape, inputs = (members, rules, 4), len(encoder.sources) + 1  # with one column of zeros
    drawn = Rules(rng.integers(inputs, size=shape, dtype=np.int32), *rng.normal(size=(2, *shape)))
    readout = rng.normal(size=(members, rules, labels.width))
    network = Network(rule, drawn, readout, rng.normal(size=(members, labels.width)))
    units = Units.identity(inputs, labels.width, np.float32)
    ensemble = Model(units, network, rng.dirichlet(np.ones(members)))
    mixing = rng.normal(size=(classes, classes) if 2 < classes <= 32 else (0, 0))

    model = jelm.RuleELMClassifier()
    scale = OutputScale.of_log_odds(labels.width)
    model._fitted = replace(
        fitted("rule-elm", "number")._model,
        encoder=encoder,
        model=rules_in_raw_units(ensemble, encoder, scale) if as_rules else ensemble,
        scale=scale,
        labels=(labels,),
        softmaxes=(Softmax(4.0, rng.normal(size=classes) / 4, mixing, False),),
        intervals=(),
        stand_ins=None,
    )
    return model, rows
