import re

import numpy as np
import pandas as pd
import pytest

from jelm.evaluation.splits import LabelledRows
from jelm.evaluation.suspects import warn_of_suspects

ROWS = 300


@pytest.fixture
def flagged(caplog):
    def find(target, has_classes, **columns):
        frame = pd.DataFrame(columns)
        frame = frame.astype(
            {k: float if frame[k].dtype.kind in "if" else "category" for k in frame}
        )
        warn_of_suspects(LabelledRows(frame, pd.Series(target, name="y")), has_classes)
        return dict(re.findall(r"column '(\w+)' (looks|gives|seems)", caplog.text))

    return find


def test_identifiers(flagged):
    rng = np.random.default_rng(0)
    assert flagged(
        rng.random(ROWS),
        has_classes=False,
        counter=rng.permutation(ROWS) + 1000,
        customerId=rng.integers(10**9, size=ROWS),
        name=[f"n{i}" for i in range(ROWS)],
        paid=rng.integers(10**9, size=ROWS),
        shop_id=rng.integers(5, size=ROWS),
        patient_id=np.arange(ROWS) // 6,
    ) == dict.fromkeys(["counter", "customerId", "name"], "looks") | {"patient_id": "seems"}


def test_leaks_into_a_quantity(flagged):
    rng = np.random.default_rng(0)
    y = np.sort(rng.lognormal(size=ROWS))  # in a sorted file, a constant is still no leak
    assert flagged(
        y,
        has_classes=False,
        logged=-np.log(y),
        band=[f"b{row // 10}" for row in range(ROWS)],
        strong=np.log(y) + rng.normal(0, 0.4, ROWS),
        constant=np.ones(ROWS),
        empty=np.full(ROWS, np.nan),
    ) == dict.fromkeys(["logged", "band"], "gives")


def test_leaks_into_classes(flagged):
    rng = np.random.default_rng(0)
    y = np.sort(rng.random(ROWS) < 0.1)
    assert flagged(
        y,
        has_classes=True,
        score=y + rng.random(ROWS),
        reason=np.where(y, rng.choice(["a", "c"], ROWS), rng.choice(["b", "d"], ROWS)),
        refund=np.where(y, rng.random(ROWS), np.nan),
        noise=rng.random(ROWS),
        strong=3 * y + rng.normal(size=ROWS),
    ) == dict.fromkeys(["score", "reason", "refund"], "gives")
