import re

import numpy as np
import pandas as pd
import pytest

from jelm.cli.options import ColumnRoles
from jelm.cli.training import read_training
from jelm.evaluation.suspects import warn_of_missing_codes
from jelm.tables import Hints

RNG = np.random.default_rng(0)
AGE, SCALE = RNG.uniform(18, 90, 500).round(1), RNG.integers(1, 6, 500)
INCOME = RNG.lognormal(10, 1, 500).round()


def having(values, *codes, rows=45):
    return np.concatenate([values, np.repeat(codes, rows)]).astype(float)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (having(AGE, 8888), ["8888"]),
        (having(AGE, 999, rows=2), ["999"]),
        (having(AGE, 12345), ["12345"]),
        (having(AGE, -999, 999), ["-999", "999"]),
        (having(AGE, 997, 998, 999), ["997", "998", "999"]),
        (having([*AGE, 50_000, np.nan], 8888), ["8888"]),
        (having(AGE, 999.9, rows=5000), ["999.9"]),
        (having(SCALE, 99), ["99"]),
        (having(INCOME, -999), ["-999"]),
        (having(AGE + 5000, 0), []),
        (having(AGE, 99), []),
        (having(AGE, 8888, rows=1), []),
        (np.minimum(INCOME, 99_999), []),
        (np.minimum(INCOME, np.sort(INCOME)[-6]), []),
        (having(SCALE, 1000), []),
        (having([], 0, 9999), []),
        (having([], np.nan), []),
    ],
)
def test_a_code_is_named_but_not_a_pile_at_zero_or_at_a_cap(caplog, values, codes):
    warn_of_missing_codes(pd.DataFrame({"x": values}))
    assert re.findall(r"--missing (\S+)", caplog.text) == codes


@pytest.mark.parametrize("unit", ["", " kg"])
@pytest.mark.parametrize("target", ["coded", "other"])
def test_the_flag_that_is_named_mends_a_target_or_an_input(csv, caplog, target, unit):
    coded = [f"{value}{unit}" for value in having(AGE, 8888)]
    path = csv(pd.DataFrame({"coded": coded, "other": np.sin(np.arange(545))}))
    read_training(path, Hints(), ColumnRoles(target, None))
    assert "'coded' has 8888 in 45 rows, far from its other values (18" in caplog.text
    caplog.clear()
    rows = read_training(path, Hints(missing=["8888"]), ColumnRoles(target, None)).rows
    assert "far from" not in caplog.text
    assert max(rows.target.max(), rows.inputs.max(axis=None)) <= 90
