import importlib.util
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jelm
from jelm.cli.terminal import reporting
from jelm.tables import read_table
from jelm.training.table import _warn_if_full


def test_the_report_scores_the_model_beside_two_yardsticks(fitted):
    assert (fitted["task"], fitted["method"]) == ("regression", "rule-elm")
    assert (fitted["rows"], fitted["held_out_rows"], len(fitted["neurons"])) == (120, 24, 12)
    rmse = {name: scores["rmse"] for name, scores in fitted["scores"].items()}
    assert 0 < max(rmse["model"], rmse["linear"]) < 0.6 * rmse["trivial"]
    kinds = {column["name"]: column["kind"] for column in fitted["columns"]}
    assert kinds == {"area": "number", "district": "text", "built": "date", "garden": "boolean"}
    assert max(fitted["columns"], key=lambda column: column["importance"])["name"] == "area"


def test_the_saved_model_is_fitted_on_all_rows(fitted, homes_csv):
    inputs = read_table(homes_csv)
    target = inputs.pop("price")
    direct = jelm.RuleELMRegressor(random_state=0).fit(inputs, target)
    np.testing.assert_array_equal(jelm.load(fitted["out"]).predict(inputs), direct.predict(inputs))


def test_the_plot_has_every_panel(fitted, classifier, svg_texts):
    assert {"BIC", "predicted", "actual", "area"} <= svg_texts(fitted["plot"])
    colour_scale, curves = {"rows"}, {"precision", "recall", "predicted probability of >50K"}
    assert colour_scale | curves | {"<=50K", "area", "Gains for >50K"} <= svg_texts(
        classifier["plot"]
    )


def test_a_rare_class_is_counted_and_scored(classifier, loans):
    assert classifier["classes"] == ["<=50K", ">50K"]
    assert classifier["class_counts"] == loans["income"].value_counts().to_dict()
    for scores in classifier["scores"].values():
        assert set(scores) == {"accuracy", "auc", "log_loss", "brier"}
    assert classifier["scores"]["model"]["auc"] > classifier["scores"]["trivial"]["auc"] == 0.5
    assert [each["label"] for each in classifier["by_class"]] == classifier["classes"]
    assert sum(each["rows"] for each in classifier["by_class"]) == classifier["held_out_rows"]


def test_groups_and_weights_reach_the_estimator_and_are_not_inputs(run, homes, csv, tmp_path):
    street, weight = np.arange(120) // 4, np.arange(120) % 3
    table, out = csv(homes.assign(street=street, w=weight)), tmp_path / "m.jelm"
    flags = ["--group", "Street", "--weight", "w", "--method", "elm", "--out", out, "--json"]
    report = run("fit", table, "--target", "price", *flags).json()
    assert [column["name"] for column in report["columns"]] == list(homes.columns[:-1])
    assert (report["rows"], report["group"], report["weight"]) == (80, "street", "w")

    inputs = read_table(table, drop=["street", "w"])
    target = inputs.pop("price")
    saved = jelm.load(out).predict_interval(inputs)
    direct = jelm.ELMRegressor(random_state=0).fit(inputs, target, weight, groups=street)
    np.testing.assert_allclose(saved, direct.predict_interval(inputs), atol=1e-3)
    assert not np.allclose(saved, direct.fit(inputs, target, weight).predict_interval(inputs))


def test_the_latest_rows_show_that_a_pattern_has_ended(run, homes, csv, tmp_path):
    since = homes["built"].sort_values().iloc[96]
    late = homes["built"] >= since
    table = csv(homes.assign(price=homes["price"].where(~late, 10 - homes["price"])))
    flags = ["--time", "built", "--method", "elm", "--out", tmp_path / "m.jelm"]
    outcome = run("fit", table, "--target", "price", *flags)
    assert f"{late.sum()} held-out rows with 'built' from {since:%Y-%m-%d}, after" in outcome.out
    assert "not beaten" in outcome.out
    assert "does no better than 'always the mean'" in outcome.err
    assert "--method pool-elm" in outcome.err
    assert "intervals are too narrow" in outcome.err


def test_time_makes_a_forecast(run, csv, tmp_path, svg_texts):
    days, t = pd.date_range("2022-01-01", periods=340), np.arange(340)
    sales = 100 + 2 * t + 30 * (days.day_of_week >= 5) + np.random.default_rng(0).normal(0, 5, 340)
    table, out = pd.DataFrame({"day": days, "sales": sales}), tmp_path / "m.jelm"
    flags = ["--target", "sales", "--time", "day", "--method", "elm", "--json"]
    report = run("fit", csv(table[:250]), *flags, "--out", out, "--plot", tmp_path / "p.svg").json()
    assert report["scores"]["model"]["rmse"] < 7 < 40 < report["scores"]["seasonal"]["rmse"]
    assert {"Forecast", "day", "fitted on", "Mar"} <= svg_texts(tmp_path / "p.svg")
    later = run("score", out, csv(table[250:]), "--json", "--plot", tmp_path / "s.svg").json()
    assert later["scores"]["model"]["rmse"] < 7
    assert later["scores"]["model"]["coverage"] > 0.85
    assert report["warnings"] == later["warnings"] == []
    assert "Forecast" in svg_texts(tmp_path / "s.svg")


def test_what_the_estimator_says_of_the_table_is_one_note(run, homes, csv, tmp_path):
    twice = csv(homes.iloc[np.arange(120) // 2])
    outcome = run("fit", twice, "--target", "price", "--method", "elm", "--out", tmp_path / "m")
    (line,) = [line for line in outcome.err.splitlines() if "copies" in line]
    assert line.startswith("note: ")


def test_an_untidy_file_gives_the_same_model(run, homes, homes_csv, tmp_path):
    text = homes.rename(columns=str.upper).to_csv(
        sep=";", decimal=",", date_format="%d/%m/%Y", index=False, lineterminator="\r\n"
    )
    untidy, out = tmp_path / "untidy.csv", tmp_path / "untidy.jelm"
    untidy.write_bytes(f"Homes\r\n\r\n{text}1,5;007;01/02/2021;True;NA\r\n".encode("utf-16"))
    flags = ["--target", "price", "--method", "elm", "--out"]
    outcome = run("fit", untidy, *flags, out)
    assert run("fit", homes_csv, *flags, tmp_path / "tidy.jelm").status == 0
    assert "left out 1 row without a value of 'PRICE', the first being row 124" in outcome.err
    for phrase in ("Regression of 'PRICE'", "linear model", "always the mean", " neurons"):
        assert phrase in outcome.out
    assert (
        run("predict", out, homes_csv).out == run("predict", tmp_path / "tidy.jelm", homes_csv).out
    )


def test_markup_stays_text_everywhere(run, homes, csv, tmp_path, svg_texts):
    name, label = r"[red]$\nope{$ :smile:", "=1+$x^$"
    frame = homes.rename(columns={"area": name, "garden": "\x1b[31mgarden"})
    frame["price"] = np.where(homes["price"] > 5, label, "[/b]")
    out, plot = tmp_path / "model.jelm", tmp_path / "fit.svg"
    outcome = run(
        "fit", csv(frame), "--target", "price", "--method", "elm", "--out", out, "--plot", plot
    )
    assert "into 2 classes" in outcome.out
    assert name in outcome.out
    assert r"\x1b[31mgarden" in outcome.out
    assert {name, label, "[/b]"} <= svg_texts(plot)

    table = run("predict", out, csv(frame)).table()
    assert list(table.columns) == ["prediction", f"probability_{label}", "probability_[/b]"]
    assert np.mean(table["prediction"] == frame["price"].replace(label, "'" + label)) > 0.85
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), 1, atol=1e-6)
    assert "--coverage is for" in run("predict", out, csv(frame), "--coverage", 0.8).error()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--drop", "are"], "no column 'are'. Did you mean 'area'"),
        (["--drop", "price"], "both asked for and dropped"),
        (["--task", "classification"], "too many to be classes"),
        (["--text", "area", "--number", "AREA"], "both text and numbers"),
        (["--number", "garden"], "row 2 of column 'garden'"),
        (["--sheet", "1"], "--sheet does not apply"),
        (["--delimiter", "ab"], "--delimiter is one"),
        (["--plot", "fit.bmp"], ".png, .svg, .pdf"),
        (["--plot", "absent/fit.png"], "folder does not exist"),
        (["--plot", "model.jelm"], "the same file"),
    ],
)
def test_a_mistake_gets_one_line_and_keeps_the_old_model(
    run, homes_csv, tmp_path, monkeypatch, flags, message
):
    monkeypatch.chdir(tmp_path)
    Path("model.jelm").write_text("old")
    outcome = run("fit", homes_csv, "--target", "price", "--out", "model.jelm", *flags)
    assert message in outcome.error()
    assert Path("model.jelm").read_text() == "old"


def test_a_table_is_never_replaced_by_a_model(run, homes, homes_csv, csv, tmp_path):
    table = csv(homes).rename(tmp_path / "table")
    assert "being read" in run("fit", table, "--target", "price", "--out", table).error()
    assert "replace a table" in run("fit", table, "--target", "price", "--out", homes_csv).error()


def test_a_plot_without_matplotlib_is_refused_at_once(run, homes_csv, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    flags = ["--out", tmp_path / "m.jelm", "--plot", tmp_path / "fit.png"]
    assert "install matplotlib" in run("fit", homes_csv, "--target", "price", *flags).error()


def test_rare_labels_reach_neither_the_model_nor_its_metadata(run, homes, csv, tmp_path):
    emails = [f"p{row // 3}@example.org" for row in range(len(homes))]
    file, out = csv(homes.assign(district=emails)), tmp_path / "m.jelm"
    fit = "fit", file, "--target", "price", "--method", "elm", "--out", out
    assert '40 rare labels counted as "other"' in run(*fit).out
    assert b"example.org" not in out.read_bytes()
    assert "rare labels" not in run(*fit, "--min-frequency", 3).out


def test_a_message_names_no_setting_that_only_python_has(capsys):
    @reporting
    def command():
        _warn_if_full(jelm.Info(np.array([jelm.Status.FULL]), np.array([9]), None, {}))

    with warnings.catch_warnings(action="always"):
        command()
    assert capsys.readouterr().err.endswith("filled their capacity of 9 neurons.\n")
