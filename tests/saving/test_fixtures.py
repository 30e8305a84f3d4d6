"""Models that were saved once, and must open and give the same answers for ever.

Never rewrite a fixture. Running this file writes only those that are missing.
"""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jelm
from jelm.estimators.named import ESTIMATORS

FOLDER = Path(__file__).with_name("version-1")
SETTINGS = {
    "dt-elm": {"max_neurons": 6},
    "elm": {"num_neurons": 8},
    "op-elm": {"num_neurons": 6, "max_neurons": 6},
    "loo-ielm": {"max_neurons": 6},
    "pool-elm": {"max_centres": 8, "max_grids": 4},
    "rule-elm": {"max_neurons": 6},
}
KINDS = ["regressor", "classifier", "functional"]
NAMES = [f"{method}-{kind}" for method in SETTINGS for kind in KINDS]


def table(start, stop):
    """Rows from arithmetic alone, with every kind of column, gaps and a long tail."""
    row = np.arange(start, stop)
    frame = pd.DataFrame(
        {
            "wave": np.where(row % 7 == 0, np.nan, np.sin(row)),
            "tail": np.exp(4 * np.cos(3 * row)),
            "few": np.array(["a", "b", None])[row % 3],
            "many": [f"level {number}" for number in row % 20],
            "flag": row % 2 == 0,
            "day": np.datetime64("2020-01-01") + 17 * row % 900,
        }
    )
    return frame, np.sin(row) + np.cos(3 * row) + row % 20 / 10 + np.cos(17 * row % 900 / 58)


def numbers(frame):
    return frame[["wave", "tail"]].fillna(0).to_numpy()


def answers(model):
    frame, _ = table(100, 108)
    if isinstance(model, jelm.Model):
        return {"predict": np.asarray(jelm.predict(model, numbers(frame))).tolist()}
    if hasattr(model, "classes_"):
        other = model.predict_proba(frame)
    else:
        other = np.array(model.predict_interval(frame))
    return {"predict": model.predict(frame).tolist(), "uncertainty": other.tolist()}


@pytest.mark.parametrize("name", NAMES)
def test_an_old_file_gives_its_old_answers(name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    found = answers(jelm.load(FOLDER / f"{name}.jelm"))
    assert found.keys() == expected.keys()
    for what, values in expected.items():
        assert np.ravel(found[what]).tolist() == pytest.approx(np.ravel(values).tolist(), abs=1e-3)


def test_an_old_elm_takes_more_batches():
    model, (frame, y) = jelm.load(FOLDER / "elm-regressor.jelm"), table(0, 60)
    before = model.predict(frame)
    moved = model.partial_fit(frame, y + 1).predict(frame) - before
    assert moved.mean() == pytest.approx(0.5, abs=0.05)


def test_every_method_has_fixtures():
    assert SETTINGS.keys() == ESTIMATORS.keys()


def fit(name):
    (frame, y), (method, kind) = table(0, 60), name.rsplit("-", 1)
    settings, members = (
        SETTINGS[method],
        {"num_members": 2} if method in ("dt-elm", "rule-elm") else {},
    )
    if kind == "functional":
        function = getattr(jelm, method.replace("-", "_"))
        arguments = jax.random.key(0), jelm.Data(numbers(frame), y), function(**settings)
        return (jelm.fit_ensemble if members else jelm.fit)(*arguments, **members)[0]
    if kind == "classifier":
        y = np.array(["low", "middle", "high"])[np.digitize(y, [0.5, 1.5])]
    return ESTIMATORS[method][KINDS.index(kind)](**settings, **members).fit(frame, y)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in NAMES:
        if not (path := FOLDER / f"{name}.jelm").exists():
            jelm.save(path, model := fit(name))
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")
