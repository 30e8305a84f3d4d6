import importlib.util
import shutil

import jax
import pytest

import jelm
from tests.export import tables
from tests.export.engines import assert_sql_agrees, run_onnx, run_sql
from tests.samples import table


@pytest.fixture
def rules(tmp_path):
    jelm.save(tmp_path / "rules.jelm", tables.fitted("rule-elm", "number"))
    return tmp_path / "rules.jelm"


@pytest.mark.parametrize(
    ("flags", "engine", "name"),
    [([], "sqlite", "input"), (["--dialect", "DuckDB", "--table", "my rows"], "duckdb", "my rows")],
)
def test_writes_sql(run, rules, flags, engine, name):
    out, rows = rules.with_suffix(".sql"), tables.new_rows()
    assert f"Saved {out}" in run("export", rules, "--out", out, *flags).out
    assert_sql_agrees(jelm.load(rules), rows, run_sql(out.read_text("utf-8"), rows, engine, name))


def test_onnx_gives_what_predict_gives_for_a_file_with_gaps(run, homes, csv, tmp_path):
    rows = homes.drop(columns="built")
    rows.loc[:20, "district"], rows.loc[21:25, "district"] = "N/A", ""
    file, model, out = csv(rows), tmp_path / "m.jelm", tmp_path / "m.onnx"
    assert run("fit", file, "--target", "price", "--method", "elm", "--out", model).status == 0
    assert run("export", model, "--out", out).status == 0
    expected = run("predict", model, file).table()["prediction"].to_numpy()
    found = run_onnx(str(out), rows)["prediction"][:, 0]
    assert found == pytest.approx(expected, abs=1e-4 * rows["price"].std())


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("old.txt", [], "must end in .sql or .onnx"),
        ("old.onnx", ["--table", "sales"], "are for SQL"),
        ("old.onnx", [], "the dates in 'sold on'"),
        ("old.sql", ["--table", ""], "--table is a name"),
        ("old.sql", ["--dialect", "excel"], "no SQL dialect 'excel'"),
    ],
)
def test_a_refusal_leaves_the_old_file(run, rules, name, flags, cause):
    (out := rules.with_name(name)).write_text("old")
    assert cause in run("export", rules, "--out", out, *flags).error()
    assert out.read_text() == "old"
    assert set(rules.parent.iterdir()) == {rules, out}


def test_sql_of_another_method_says_what_to_fit(run, classifier, tmp_path):
    error = run("export", classifier["out"], "--out", tmp_path / "m.sql").error()
    assert "only a Rule ELM: fit with --method rule-elm" in error


def test_a_model_without_columns_is_refused(run, tmp_path):
    jelm.save(tmp_path / "m.jelm", jelm.fit(jax.random.key(0), jelm.Data(*table()), jelm.elm())[0])
    error = run("export", tmp_path / "m.jelm", "--out", tmp_path / "m.onnx").error()
    assert "knows no column names" in error


def test_the_model_is_not_replaced(run, rules):
    same = shutil.copy(rules, rules.with_suffix(".sql"))
    assert "would replace the model" in run("export", same, "--out", same).error()


def test_a_missing_library_is_named(run, rules, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    error = run("export", rules, "--out", rules.with_suffix(".sql")).error()
    assert "export extra: pip install sqlglot" in error
