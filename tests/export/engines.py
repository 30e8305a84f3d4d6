"""Run exported models where they are meant to run, and compare them with the estimator."""

import atexit
import contextlib
import functools
import os
import shutil
import sqlite3
import subprocess
import tempfile
import warnings
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest

ENGINES = ["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)]
POSTGRES_TYPES = {"f": "numeric", "i": "bigint", "b": "boolean", "M": "timestamp"}


@functools.cache
def postgres():
    """A connection to a server of this process's own, with unusual settings."""
    import psycopg

    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if found[0] is None:
        (pytest.fail if "JELM_REQUIRE_POSTGRES" in os.environ else pytest.skip)("no PostgreSQL")
    programs, folder = Path(found[0]).resolve().parent, tempfile.mkdtemp()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)
    run = functools.partial(
        subprocess.run, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL
    )
    run(
        [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "jelm",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
    )
    control = [programs / "pg_ctl", "-D", "data", "-w"]
    run([*control, "-l", "log", "-o", f"-k {folder} -h '' -F", "start"])
    atexit.register(shutil.rmtree, folder)
    atexit.register(run, [*control, "-m", "immediate", "stop"])
    options = "-c DateStyle=German,DMY -c TimeZone=Asia/Tokyo -c jit=off -c statement_timeout=60s"
    return psycopg.connect(
        host=folder, user="jelm", dbname="postgres", options=options, autocommit=True
    )


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sql(query, rows, engine, table="input"):
    if engine == "sqlite":
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            rows.to_sql(table, database, index=False)
            return pd.read_sql_query(query, database)
    if engine == "duckdb":
        with duckdb.connect(config={"memory_limit": "1GB", "threads": 1}) as database:
            database.execute("SET TimeZone = 'Asia/Tokyo'")
            database.from_df(rows).create(quoted(table))
            return database.execute(query).df()
    types = [
        POSTGRES_TYPES.get(dtype.kind, "text") + "tz" * hasattr(dtype, "tz")
        for dtype in rows.dtypes
    ]
    columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(rows, types, strict=True))
    with postgres().transaction(force_rollback=True), postgres().cursor() as cursor:
        cursor.execute(
            f"CREATE SCHEMA main; SET search_path = main; CREATE TABLE {quoted(table)} ({columns})"
        )
        with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in rows.astype(object).itertuples(index=False):
                copy.write_row([None if pd.isna(cell) else str(cell) for cell in row])
        return pd.DataFrame(
            cursor.execute(query).fetchall(), columns=[c.name for c in cursor.description]
        )


def run_onnx(graph, rows):
    """The outputs by name. A missing label is fed as "nan"."""
    session = onnxruntime.InferenceSession(graph)
    feeds = {}
    for given in session.get_inputs():
        column = rows[given.name]
        if given.type == "tensor(string)":
            feeds[given.name] = np.array(["nan" if pd.isna(v) else str(v) for v in column], object)
        else:
            feeds[given.name] = column.to_numpy(np.float64, na_value=np.nan)
    outputs = session.run(None, {name: column[:, None] for name, column in feeds.items()})
    return dict(zip([output.name for output in session.get_outputs()], outputs, strict=True))


def assert_agrees(model, rows, predictions, probabilities=None):
    """To 1e-4 of the target's standard deviation, or of a probability."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        expected = model.predict(rows).reshape(len(rows), -1)
        chances = model.predict_proba(rows) if hasattr(model, "classes_") else None
    if chances is None:
        spread = model._model.scale.spread
        np.testing.assert_allclose(
            np.asarray(predictions, float) / spread, expected / spread, rtol=1e-6, atol=1e-4
        )
    else:
        chances = np.hstack(chances) if isinstance(chances, list) else chances
        np.testing.assert_allclose(probabilities, chances, rtol=0, atol=1e-4)
        assert np.asarray(predictions).tolist() == expected.tolist()


def assert_sql_agrees(model, rows, results):
    predictions, probabilities = (results.filter(regex=f"^{s}") for s in ("pred", "prob"))
    assert_agrees(model, rows, predictions.to_numpy(), probabilities.to_numpy(float))
