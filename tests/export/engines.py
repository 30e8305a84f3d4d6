"""Run exported models where they are meant to run, and compare them with the estimator."""

import contextlib
import sqlite3
import warnings

import duckdb
import numpy as np
import onnxruntime
import pandas as pd


def run_sql(query, rows, engine, table="input"):
    if engine == "sqlite":
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            rows.to_sql(table, database, index=False)
            return pd.read_sql_query(query, database)
    with duckdb.connect(config={"memory_limit": "1GB", "threads": 1}) as database:
        database.execute("SET TimeZone = 'Asia/Tokyo'")
        database.from_df(rows).create('"' + table.replace('"', '""') + '"')
        return database.execute(query).df()


def run_onnx(graph, rows):
    """The outputs by name. A missing label is fed as "nan"."""
    session = onnxruntime.InferenceSession(graph)
    feeds = {}
    for given in session.get_inputs():
        column = rows[given.name]
        if given.type == "tensor(string)":
            feeds[given.name] = np.array(["nan" if pd.isna(v) else str(v) for v in column], object)
        else:
            feeds[given.name] = column.to_numpy(np.float32, na_value=np.nan)
    outputs = session.run(None, {name: column[:, None] for name, column in feeds.items()})
    return dict(zip([output.name for output in session.get_outputs()], outputs, strict=True))


def assert_agrees(model, rows, predictions, probabilities=None):
    """To 1e-4 of the target's standard deviation, or of a probability."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        expected = model.predict(rows).reshape(len(rows), -1)
        chances = model.predict_proba(rows) if hasattr(model, "classes_") else None
    if chances is None:
        spread = model._model.scale.spread
        np.testing.assert_allclose(predictions / spread, expected / spread, rtol=1e-6, atol=1e-4)
    else:
        chances = np.hstack(chances) if isinstance(chances, list) else chances
        np.testing.assert_allclose(probabilities, chances, rtol=0, atol=1e-4)
        assert np.asarray(predictions).tolist() == expected.tolist()


def assert_sql_agrees(model, rows, results):
    predictions, probabilities = (results.filter(regex=f"^{s}") for s in ("pred", "prob"))
    assert_agrees(model, rows, predictions.to_numpy(), probabilities.to_numpy())
