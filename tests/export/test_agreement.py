"""On any small table, what is predicted, explained, printed and exported is one and the same."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import jelm
from jelm.export.onnx import to_onnx
from jelm.export.sql import to_sql
from tests.estimators.settings import SMALL
from tests.explain.by_hand import add_up
from tests.export.engines import ENGINES, assert_agrees, assert_sql_agrees, run_onnx, run_sql

LABELS = ["New York", "Málaga", "O'Neil", "a, b or c", "other", "7", '"', "%_\\", "A", "a"]
ZONES = [None, "UTC", "Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe"]


def drawn_table(rng, rows, labels, zone, gaps):
    seconds = 1.64e9 + 1800 * rng.integers(40_000, size=rows)
    at = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert(zone)
    x = pd.DataFrame(
        {
            "size": rng.normal(size=rows).round(1),
            "count": 1.0 * rng.integers(8, size=rows),
            "town": pd.Series(rng.choice(labels, rows), dtype=object),
            "member": pd.array(rng.random(rows) < 0.5, "boolean"),
            "at": at,
        }
    )
    y = (
        x["size"].clip(-1, 1) * (1 + (x["count"] > 4))
        + 2 * x["town"].isin(labels[:2])
        + x["member"]
    )
    y += 2 * (at.dt.day_of_week > 4) + 2 * (at.dt.hour > 11) + 2 * (at.dt.month > 8)
    blank = rng.random(x.shape) < gaps
    return x.mask(blank), y.to_numpy(float) + 2 * blank[:, 0] + rng.normal(0, 0.2, rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=5, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    seed=st.integers(0, 999),
    labels=st.lists(st.sampled_from(LABELS), min_size=3, max_size=5, unique=True),
    zone=st.sampled_from(ZONES),
    gaps=st.sampled_from([0.1, 0, 0.01]),
    classes=st.sampled_from([0, 2, 3]),
    code=st.sampled_from([-999.0, None]),
)
def test_every_reading_of_a_model_agrees(engine, seed, labels, zone, gaps, classes, code):
    rng = np.random.default_rng([seed, len(engine)])
    x, y = drawn_table(rng, 250, labels, zone, gaps)
    new, _ = drawn_table(rng, 40, [*labels, "never seen"], zone, 0.1)
    if not zone:  # then ONNX can hold the model too
        x, new = x.drop(columns="at"), new.drop(columns="at")
    kind = jelm.RuleELMClassifier if classes else jelm.RuleELMRegressor
    full = kind(**SMALL["rule-elm"]).fit(x, pd.qcut(y, classes, labels=False) if classes else y)
    for model in full, full.simplify(x, max_rules=10):
        written = new
        if code:  # as `jelm fit --missing` leaves it, with the cells as a file may spell them
            model._fitted = model._model.with_schema(gaps=("", "nan", "N/A"), codes=(code,))
            town = new["town"].fillna("N/A").str.normalize("NFD").str.replace(" ", "\xa0") + "\t"
            written = new.assign(size=new["size"].fillna(code), town=town.astype(object))
        answer = model.predict_proba if classes else model.predict
        np.testing.assert_array_equal(answer(written), answer(new))

        outputs = range(classes) if classes > 2 else [None]
        sums = [[model.contributions(written, each).sum(axis=1) for each in outputs]]
        sums += [add_up(model, new, labels)] if model is not full else []
        for each in map(np.transpose, sums):
            linked = {0: each[:, 0], 2: expit(each * [-1, 1] if classes == 2 else each)}
            np.testing.assert_allclose(
                linked.get(classes, softmax(each, axis=1)), answer(new), atol=1e-9
            )

        assert_sql_agrees(
            model, new, run_sql(to_sql(model._model, dialect=engine), written, engine)
        )
        if "at" not in x:
            found = run_onnx(to_onnx(model._model).SerializeToString(), written)
            assert_agrees(model, new, found["prediction"], found.get("probabilities"))
