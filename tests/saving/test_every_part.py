"""Saved models that hold, between them, every part that a model file can name.

Each is asked about ordinary rows, and about gaps, new labels and numbers out of range. Never
rewrite a fixture. Running this file writes only those that are missing, in today's format.
"""

import json
import re
import warnings
import zipfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jelm
from jelm.saving import archive
from tests.estimators.test_series import sales

HERE = Path(__file__).parent
GRADES = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)
RULES = {"num_members": 2, "max_neurons": 20}
POOL = {"max_centres": 8, "max_grids": 4, "effort": 0.2}


def table(start, stop):
    """Rows from arithmetic alone, and a target that follows every column."""
    row = np.arange(start, stop)
    hours = pd.to_timedelta(37 * row % 20_000 + 2000 * (row % 7), "h")
    frame = pd.DataFrame(
        {
            "wave": np.where(row % 7 == 0, np.nan, np.sin(row)),
            "tail": np.exp(4 * np.cos(3 * row)),
            "count": 1.0 * (row % 11),
            "few": np.array(["a", "b", None, "d", "e"])[row % 5],
            "many": [f"level {number}" for number in row % 23],
            "grade": pd.Categorical.from_codes(row % 3, dtype=GRADES),
            "flag": row % 2 == 0,
            "at": (pd.Timestamp("2020-01-01", tz="UTC") + hours).tz_convert("Europe/Berlin"),
        }
    )
    y = np.sin(row) + np.cos(3 * row) + (row % 11 > 6) * (row % 2) + row % 23 / 10 + row % 3 / 2
    y = y + (row % 5 == 1) + 1.5 * (row % 7 == 0) + hours.days / 300
    y = y + 2 * (frame["at"].dt.hour > 12) + 2 * (frame["at"].dt.day_of_week > 4)
    return frame, np.asarray(y + 0.1 * np.sin(row**2))


def questions():
    frame, _ = table(300, 340)
    frame = frame.astype({"few": object, "many": object, "grade": object, "flag": object})
    for row, name in enumerate(frame):
        frame.loc[row, name] = None
    frame.loc[10, "few"] = frame.loc[11, "many"] = frame.loc[12, "grade"] = "new"
    frame.loc[13, ["tail", "count"]] = 1e6, -50
    frame.loc[14, "at"] += pd.Timedelta(days=2000)
    return frame


def numbers(frame):
    return frame[["wave", "tail"]].fillna(0).to_numpy(float)


def months(start, stop):
    month = np.arange(start, stop)
    frame = pd.DataFrame({"month": np.datetime64("2015-01") + month, "price": 5 + np.sin(month**2)})
    return frame, 100 + month + 9 * np.cos(month * np.pi / 6) - 4 * frame["price"] + np.sin(month)


def functional(method):
    frame, y = table(0, 60)
    return jelm.fit(jax.random.key(0), jelm.Data(numbers(frame), y), method)[0]


def fitted(estimator, classes=0, targets=1):
    frame, y = table(0, 250)
    ys = [y, 50 * np.nan_to_num(frame["wave"]) + frame["count"]][:targets]
    if classes:
        ys = [pd.qcut(each, classes, labels=False) for each in ys]
    return estimator.fit(frame, np.column_stack(ys) if targets > 1 else ys[0])


def short(model):
    return model.simplify(table(0, 250)[0], max_rules=6)


MAKERS = {
    "pool-skewed": lambda: jelm.PoolELMRegressor(**POOL).fit(
        table(0, 250)[0], np.exp(table(0, 250)[1] / 2)
    ),
    "pool-classes": lambda: fitted(jelm.PoolELMClassifier(**POOL), 2),
    "relus": lambda: functional(jelm.op_elm(num_neurons=6, neurons=jelm.relus())),
    "waves": lambda: functional(jelm.elm(num_neurons=6, neurons=jelm.waves(), direct_links=True)),
    "gaussians": lambda: functional(jelm.elm(num_neurons=6, neurons=jelm.gaussians())),
    "elm-links": lambda: fitted(jelm.ELMRegressor(num_neurons=8, direct_links=True), targets=2),
    "elm-links-classes": lambda: fitted(jelm.ELMClassifier(num_neurons=8, direct_links=True), 3),
    "elm-months": lambda: jelm.ELMRegressor(num_neurons=8, time="month").fit(*months(0, 60)),
    "rules": lambda: fitted(jelm.RuleELMRegressor(**RULES)),
    "rules-months": lambda: jelm.RuleELMRegressor(**RULES, time="month").fit(*months(0, 60)),
    "rules-time": lambda: fitted(jelm.RuleELMRegressor(**RULES, time="at"), targets=2),
    "rules-monotonic": lambda: fitted(
        jelm.RuleELMClassifier(**RULES, monotonic_cst={"grade": 1, "count": 1}), 2
    ),
    "rules-classes": lambda: fitted(jelm.RuleELMClassifier(**RULES), 3, targets=2),
    "rules-least-squares": lambda: fitted(jelm.Classifier(method=jelm.rule_elm(max_neurons=20)), 3),
    "rules-series": lambda: jelm.RuleELMRegressor(**RULES, loss="poisson", time="month").fit(
        *sales(0, 72)
    ),
    "rules-short": lambda: short(fitted(jelm.RuleELMRegressor(**RULES))),
    "rules-short-classes": lambda: short(fitted(jelm.RuleELMClassifier(**RULES), 3)),
}


def answers(model):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if isinstance(model, jelm.Model):
            return {"predict": jelm.predict(model, numbers(table(300, 340)[0]))}
        frame = months(55, 75)[0] if model.n_features_in_ == 2 else questions()
        frame = sales(70, 80)[0] if model.n_features_in_ == 3 else frame
        found = {"importances": model.feature_importances_}
        if hasattr(model, "classes_"):
            found["probabilities"] = model.predict_proba(frame)
        else:
            found["predict"] = model.predict(frame)
            if not hasattr(model, "fidelity_"):
                found["interval"] = model.predict_interval(frame)
        if hasattr(model, "rules_"):
            several = np.ndim(model.predict(frame)) > 1
            output = (1, 2) if several and hasattr(model, "classes_") else 1
            one_output = "output" not in model.rules_
            found["contributions"] = model.contributions(frame, None if one_output else output)
        return found


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(HERE.glob("version-*/*.jelm")) if path.stem in MAKERS],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_an_old_file_gives_its_old_answers(path):
    expected, found = json.loads(path.with_suffix(".json").read_text()), answers(jelm.load(path))
    assert found.keys() == expected.keys()
    for what, values in expected.items():
        np.testing.assert_allclose(found[what], values, rtol=1e-4, atol=1e-3, err_msg=what)


def test_every_part_is_in_a_fixture():
    held = set()
    for path in HERE.glob("version-*/*.jelm"):
        with zipfile.ZipFile(path) as file:
            held |= set(
                re.findall(r'{"(?:part|function)":"(\w+)"', file.read("model.json").decode())
            )
    assert held == set(archive._PARTS | archive._VERSION_1)


if __name__ == "__main__":
    (folder := HERE / f"version-{archive.VERSION}").mkdir(exist_ok=True)
    for name, make in MAKERS.items():
        if not (path := folder / f"{name}.jelm").exists():
            jelm.save(path, model := make())
            lists = {what: np.asarray(each).tolist() for what, each in answers(model).items()}
            path.with_suffix(".json").write_text(json.dumps(lists) + "\n")
