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
    assert "such as '999' in row 4" in report["warnings"][-1]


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
    assert "its 3 inputs" in run("predict", tmp_path / "m.jelm", csv(frame.assign(d=1))).error()
