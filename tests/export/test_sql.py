"""The query, run in SQLite, DuckDB and PostgreSQL, gives what the estimator predicts."""

import copy
import decimal
from dataclasses import replace

import pandas as pd
import pytest

from jelm.export.sql import to_sql
from tests.export.engines import ENGINES, assert_sql_agrees, quoted, run_sql
from tests.export.tables import (
    CLASSES,
    DATE,
    SHOP,
    SIZE,
    fitted,
    new_rows,
    renamed,
    synthetic,
    table,
)

engines = pytest.mark.parametrize("engine", ENGINES)


def results(model, rows, engine, **options):
    return run_sql(to_sql(model._model, dialect=engine, **options), rows, engine)


@engines
@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("number", {}),
        ("number", {"time": DATE, "direct_links": True}),
        pytest.param("three classes", {}, marks=pytest.mark.slow),
        pytest.param("two classes", {}, marks=pytest.mark.slow),
        pytest.param("two targets", {}, marks=pytest.mark.slow),
        pytest.param("numbers", {"direct_links": True}, marks=pytest.mark.slow),
    ],
)
def test_agrees_with_the_estimator(engine, target, settings):
    model, rows = fitted("rule-elm", target, **settings), new_rows(far=1e300)
    assert_sql_agrees(model, rows, results(model, rows, engine))


@engines
def test_rounds_time_to_whole_steps_as_the_estimator_does(engine):
    model, rows = copy.copy(fitted("rule-elm", "number", time=DATE, direct_links=True)), new_rows()
    (part,) = model._model.linear
    # The rows are 12 hours apart, so half of them lie midway between two steps.
    model._fitted = replace(model._model, linear=(replace(part, step=86_400.0),))
    assert_sql_agrees(model, rows, results(model, rows, engine))


@engines
@pytest.mark.parametrize(
    "sizes",
    [
        {"classes": 3},
        {"classes": 140},
        {"classes": 2, "numbers": 0, "texts": 70},
        pytest.param({"classes": 12, "members": 16, "rules": 256}, marks=pytest.mark.slow),
        pytest.param({"classes": 2, "numbers": 300, "rules": 256}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_large_models_fit_the_engines_limits(engine, sizes):
    model, rows = synthetic(**sizes)
    assert_sql_agrees(model, rows, results(model, rows, engine))


@engines
def test_reads_a_table_that_holds_only_text(engine):
    model, rows = fitted("rule-elm", "number"), new_rows()
    texts = rows.map(str).astype(object).where(rows.notna(), "")
    texts[SHOP], texts["zone"] = rows[SHOP], texts["zone"].replace("", None)
    texts.loc[0, SIZE], texts.loc[59, SIZE] = "NA", " NaN"
    zoned = rows[DATE][20:30].dt.tz_localize("UTC").dt.tz_convert("America/St_Johns")
    texts.loc[20:29, DATE] = zoned.map(pd.Timestamp.isoformat)
    texts.loc[30, DATE], rows.loc[30, DATE] = "2020-03", pd.Timestamp("2020-03-01")
    assert_sql_agrees(model, rows, results(model, texts, engine))


@pytest.mark.parametrize(
    "column",
    [
        f"""CAST("{DATE}" AS DATE) AS "{DATE}" """,
        f"""timezone('UTC', "{DATE}") AS "{DATE}" """,
        "COALESCE(income, 'NaN'::DOUBLE) AS income",
        "CAST(zone AS TINYINT) AS zone",
    ],
)
def test_reads_duckdbs_own_types(column):
    model, rows = fitted("rule-elm", "number"), new_rows()
    rows[DATE] = rows[DATE].dt.normalize()
    view = f"CREATE VIEW typed AS SELECT * REPLACE ({column}) FROM input;"
    assert_sql_agrees(
        model, rows, run_sql(view + to_sql(model._model, "typed", "duckdb"), rows, "duckdb")
    )


@engines
def test_a_value_that_cannot_be_read_gives_null(engine):
    model, rows = fitted("rule-elm", "number"), new_rows()[30:40].map(str).reset_index(drop=True)
    bad = [(SIZE, "1,200"), (SIZE, "$5"), (SIZE, "inf"), (SIZE, "1e999"), ("garden", "yes")]
    bad += [(DATE, "31/01/2020"), (DATE, "2020-13-01"), (DATE, "1580000000")]
    if engine == "postgres":  # which raises an error for what only looks like a date or a number
        bad[3], bad[6] = (SIZE, "1e"), (DATE, "soon")
    for row, (name, value) in enumerate(bad):
        rows.loc[row, name] = value
    assert results(model, rows, engine)["prediction"].isna().tolist() == [True] * 8 + [False] * 2


@engines
def test_labels_can_be_read_as_a_files_are(engine):
    model, rows = fitted("rule-elm", "number"), new_rows()
    written = rows.assign(**{SHOP: "\xa0" + rows[SHOP].fillna("N/A").str.normalize("NFD") + "\t"})
    model = copy.copy(model)
    model._fitted = model._model.with_schema(gaps=("N/A",))
    assert_sql_agrees(model, rows, results(model, written, engine))


@engines
def test_a_missing_column_is_an_error(engine):
    with pytest.raises(Exception, match="income"):
        results(fitted("rule-elm", "number"), new_rows().drop(columns="income"), engine)


@engines
def test_quotes_the_names_of_tables_and_results(engine):
    (model, rows), name = synthetic(classes=3), 'my "table";\n--'
    found = run_sql(to_sql(model._model, f"main.{name}", engine), rows, engine, name)
    assert [*found] == ["prediction", *(f"probability_{label}" for label in CLASSES)]


def test_refusals_name_their_cause():
    model = fitted("rule-elm", "number")
    with pytest.raises(
        ValueError, match=r"no SQL dialect 'mysql': choose from sqlite, duckdb, postgres$"
    ):
        to_sql(model._model, dialect="mysql")
    with pytest.raises(ValueError, match="2 columns are named 'income'"):
        to_sql(renamed(model, {"garden": "INCOME"})._model)
    with pytest.raises(ValueError, match=r"NUL, which is in 'in\\x00come'"):
        to_sql(renamed(model, {"income": "in\0come"})._model)
    with pytest.raises(ValueError, match=r"columns in one step, and the limit is 2,000"):
        to_sql(synthetic(classes=2, numbers=1500, rules=999)[0]._model)


@pytest.mark.slow
def test_the_widest_query_on_offer_runs_in_postgres():
    model, rows = synthetic(classes=2, numbers=1545, texts=30, members=8, rules=256)
    assert len(model._model.rules.readings) > 1600
    rows.iloc[:, 500:1545] = float("nan")  # PostgreSQL stores no row of over 8 kB
    assert_sql_agrees(model, rows[:3], results(model, rows[:3], "postgres"))
    with pytest.raises(ValueError, match="the limit is 1,664"):
        to_sql(
            synthetic(classes=2, numbers=1800, members=8, rules=256)[0]._model, dialect="postgres"
        )


@engines
def test_reads_codes_in_a_decimal_column_and_dates_typed_as_digits(engine):
    model, rows = fitted("rule-elm", "number"), new_rows()[20:50]
    rows[DATE] = rows[DATE].dt.normalize()
    typed = rows.assign(**{DATE: rows[DATE].dt.strftime("%Y%m%d").astype(int)})
    typed["zone"] = [
        decimal.Decimal(f"{zone:.2f}") if engine == "duckdb" else f"{zone:.2f}"
        for zone in rows["zone"]
    ]
    assert_sql_agrees(model, rows, results(model, typed, engine))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
@pytest.mark.parametrize("short", [False, True])
def test_a_collation_that_ignores_case_changes_nothing(engine, short):
    model, rows = fitted("rule-elm", "number"), new_rows()
    model, rows[SHOP] = (
        model.simplify(table()[0], 8) if short else model,
        rows[SHOP].replace("a\\b", "o'brien"),
    )
    others = ", ".join(quoted(name) for name in rows if name != SHOP)
    view = f'WITH shops AS (SELECT {others}, "select" COLLATE NOCASE AS "select" FROM input),'
    query = to_sql(model._model, "shops", engine).replace("WITH", view, 1)
    assert_sql_agrees(model, rows, run_sql(query, rows, engine))
