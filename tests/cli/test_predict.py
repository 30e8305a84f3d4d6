import csv as csv_module

import numpy as np
import pandas as pd
import pytest

import jelm


@pytest.fixture(scope="module")
def expected(run, fitted, homes_csv):
    return run("predict", fitted["out"], homes_csv).table()


def test_a_row_for_each_row_with_an_interval(expected, homes):
    assert list(expected.columns) == ["prediction", "lower", "upper"]
    assert np.corrcoef(expected["prediction"], homes["price"])[0, 1] > 0.9
    assert expected["prediction"].between(expected["lower"], expected["upper"]).all()


def test_columns_are_matched_by_name_and_others_ignored(run, fitted, expected, homes, csv):
    shuffled = homes.iloc[:, ::-1].rename(columns=str.title).assign(Price=["?", "1", "x"] * 40)
    pd.testing.assert_frame_equal(run("predict", fitted["out"], csv(shuffled)).table(), expected)


def test_one_row_gets_what_it_got_among_many(run, fitted, expected, homes, csv):
    row = homes[homes["district"] == "120"].head(1)  # alone, it would look like a number
    outcome = run("predict", fitted["out"], csv(row))
    np.testing.assert_allclose(outcome.table(), expected.loc[row.index], rtol=1e-4, atol=1e-4)
    assert outcome.err == ""


def test_gaps_and_new_labels_get_predictions(run, fitted, tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("area,district,built,garden\n,,,\n\n1,999,NA,true\n")
    report = run("predict", fitted["out"], path, "--json").json()
    assert report["row"] == [2, 4]
    assert np.isfinite(report["prediction"]).all()
    assert any("such as '999' in row 4" in warning for warning in report["warnings"])


def test_less_coverage_is_narrower(run, fitted, expected, homes_csv):
    half = run("predict", fitted["out"], homes_csv, "--coverage", 0.5).table()
    assert (half["upper"] - half["lower"] < expected["upper"] - expected["lower"]).all()
    assert "between 0 and 1" in run("predict", fitted["out"], homes_csv, "--coverage", 90).error()


def test_mistakes(run, fitted, homes, homes_csv, csv):
    renamed = csv(homes.rename(columns={"area": "areas"}))
    assert "Did you mean 'areas'?" in run("predict", fitted["out"], renamed).error()
    assert "homes.csv" in run("predict", homes_csv, fitted["out"]).error()
    assert "absent.jelm" in run("predict", "absent.jelm", homes_csv).error()


def test_an_estimator_fitted_on_arrays_with_two_targets(run, csv, tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 3))
    model = jelm.ELMRegressor(random_state=0).fit(x, x[:, :2] ** 2)
    jelm.save(tmp_path / "m.jelm", model)
    frame = pd.DataFrame(x, columns=list("abc"))
    table = run("predict", tmp_path / "m.jelm", csv(frame)).table()
    np.testing.assert_allclose(table[["prediction", "prediction_2"]], model.predict(x), atol=1e-5)
    flags = [tmp_path / "m.jelm", csv(frame.assign(y=1))]
    assert "several targets" in run("score", *flags, "--target", "y").error()
    assert "--keep needs" in run("predict", *flags, "--keep", "y").error()
    assert "its 3 inputs" in run("predict", tmp_path / "m.jelm", csv(frame.assign(d=1))).error()


def test_a_classifier_with_two_targets(run, homes, homes_csv, tmp_path):
    inputs = homes[["area", "price"]]
    model = jelm.ELMClassifier(random_state=0).fit(inputs, (inputs > inputs.mean()).to_numpy(int))
    jelm.save(tmp_path / "m.jelm", model)
    table = run("predict", tmp_path / "m.jelm", homes_csv).table()
    np.testing.assert_array_equal(table[["prediction", "prediction_2"]], model.predict(inputs))
    np.testing.assert_allclose(table["probability_2_1"], model.predict_proba(inputs)[1][:, 1])


def test_kept_columns_come_first_as_they_were_written(run, fitted, expected, tmp_path, homes):
    keys = ["007", "1.50", "NA", "", "1e3", "-5", 'a,"b"', "=1+1", "@x", "12345678901234567890"]
    homes.head(10).assign(Key=keys).to_csv(tmp_path / "new.csv", index=False)
    flags = ["predict", fitted["out"], tmp_path / "new.csv", "--keep", "key", "--keep", "district"]
    header, *rows = csv_module.reader(run(*flags).out.splitlines())
    assert header == ["Key", "district", "prediction", "lower", "upper"]
    assert [row[0] for row in rows] == ["'" * key.startswith(("=", "@")) + key for key in keys]
    assert [row[1] for row in rows] == homes["district"].head(10).tolist()
    predicted = [float(row[2]) for row in rows]
    np.testing.assert_allclose(predicted, expected["prediction"].head(10), atol=1e-4)
    assert run(*flags, "--json").json()["Key"] == keys
    assert "no column 'keys'" in run(*flags, "--keep", "keys").error()


def test_a_kept_column_never_hides_an_output(run, fitted, homes, csv):
    names = ["lower", "kept_lower", "row", "warnings"]
    flags = ["predict", fitted["out"], csv(homes.assign(**{name: name for name in names}))]
    flags += [f"--keep={name}" for name in names]
    outcome = run(*flags)
    assert outcome.table().iloc[0, :4].to_dict() == dict(
        zip(["kept_kept_lower", *names[1:]], names, strict=True)
    )
    assert "the file's is called 'kept_kept_lower'" in outcome.err
    report = run(*flags, "--json").json()
    assert (report["row"][0], report["kept_row"][0]) == (2, "row")


@pytest.mark.parametrize(("label", "other"), [(">50K", "<=50K"), ("<=50K", ">50K")])
def test_a_threshold_moves_the_decision_alone(run, classifier, loans_csv, label, other):
    plain = run("predict", classifier["out"], loans_csv).table()
    moved = run("predict", classifier["out"], loans_csv, "--threshold", f"{label}=0.2").table()
    pd.testing.assert_frame_equal(moved.iloc[:, 1:], plain.iloc[:, 1:])
    wanted = np.where(plain[f"probability_{label}"] >= 0.2, label, other)
    assert moved["prediction"].tolist() == wanted.tolist() != plain["prediction"].tolist()


@pytest.mark.parametrize("threshold", ["0.2", "<=50K", ">50K=20", ">50K=nan", ">50K=", "rich=0.2"])
def test_a_bad_threshold_is_answered_with_a_label(run, classifier, loans_csv, threshold):
    error = run("predict", classifier["out"], loans_csv, "--threshold", threshold).error()
    assert "'>50K" in error


def test_a_threshold_needs_two_classes(run, fitted, homes_csv):
    assert "two classes" in run("predict", fitted["out"], homes_csv, "--threshold", "a=0.2").error()


def test_a_blank_column_is_a_note(run, fitted, homes, csv):
    outcome = run("predict", fitted["out"], csv(homes.assign(area=None)))
    assert outcome.status == 0
    assert outcome.err.startswith("note: ")
    assert "'area'" in outcome.err


def test_dates_with_the_year_first(run, fitted, expected, homes, csv):
    table = run(
        "predict", fitted["out"], csv(homes, date_format="%y-%m-%d"), "--year-first"
    ).table()
    pd.testing.assert_frame_equal(table, expected)
