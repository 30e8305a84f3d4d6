import numpy as np
import pytest
from sklearn import metrics

import jelm


def test_a_regression_gets_the_scores_of_its_predictions(run, fitted, homes, csv):
    new = homes.tail(40).assign(price=homes["price"] + 0.5, w=np.arange(40) % 4)
    table = csv(new)
    answers = run("predict", fitted["out"], table).table().set_axis(new.index)
    for flags, weight in (([], None), (["--weight", "w"], new["w"])):
        scores = run("score", fitted["out"], table, *flags, "--json").json()["scores"]
        assert set(scores["model"]) == set(fitted["scores"]["model"])
        for name, guess in (("model", answers["prediction"]), ("trivial", homes["price"].mean())):
            error = np.average((new["price"] - guess) ** 2, weights=weight) ** 0.5
            assert scores[name]["rmse"] == pytest.approx(error, rel=1e-5)
        inside = new["price"].between(answers["lower"], answers["upper"])
        assert scores["model"]["coverage"] == pytest.approx(np.average(inside, weights=weight))


@pytest.mark.parametrize("flags", [[], ["--threshold", ">50k=0.2"]])
def test_a_classifier_gets_the_scores_of_its_predictions(run, classifier, loans, loans_csv, flags):
    answers = run("predict", classifier["out"], loans_csv, *flags).table()
    report = run("score", classifier["out"], loans_csv, *flags, "--json").json()
    rich, called_rich = loans["income"] == ">50K", answers["prediction"] == ">50K"
    model, trivial = report["scores"]["model"], report["scores"]["trivial"]
    assert model["auc"] == pytest.approx(metrics.roc_auc_score(rich, answers["probability_>50K"]))
    assert model["log_loss"] == pytest.approx(metrics.log_loss(rich, answers["probability_>50K"]))
    assert model["accuracy"] == pytest.approx(np.mean(rich == called_rich))
    assert trivial["brier"] == pytest.approx(2 * rich.mean() * (1 - rich.mean()))
    assert report["by_class"][1] == {
        "label": ">50K",
        "rows": rich.sum(),
        "precision": pytest.approx(rich[called_rich].mean()),
        "recall": pytest.approx(called_rich[rich].mean()),
    }


def test_the_report_and_the_plot(run, classifier, loans_csv, tmp_path, svg_texts):
    outcome = run("score", classifier["out"], loans_csv, "--plot", tmp_path / "score.svg")
    for phrase in ("120 rows", "AUC", "log loss", "precision", "always the commonest class"):
        assert phrase in outcome.out
    assert {"precision", "predicted probability of >50K"} <= svg_texts(tmp_path / "score.svg")


@pytest.mark.parametrize(("label", "asked"), [(">50K", None), ("<=50K", 0.65)])
def test_each_threshold_has_the_scores_of_a_run_with_it(
    run, classifier, loans, csv, tmp_path, svg_texts, label, asked
):
    weight = np.arange(120) % 3 + 1
    table, is_member = csv(loans.assign(w=weight)), loans["income"] == label
    chance = run("predict", classifier["out"], table).table()[f"probability_{label}"]
    flags = ["score", classifier["out"], table, "--weight", "w"]
    flags += ["--threshold", f"{label}={asked}"] if asked else []
    found = run(*flags, "--json").json()["thresholds"]
    assert {0.1, 0.5, asked or 0.5} < {each["probability"] for each in found}
    for each in found:
        flagged = chance >= each["probability"]
        right = weight[flagged & is_member].sum()
        assert (each["label"], each["flagged"]) == (label, flagged.sum())
        assert each["recall"] == pytest.approx(right / weight[is_member].sum())
        precision = pytest.approx(right / weight[flagged].sum()) if flagged.any() else None
        assert each["precision"] == precision

    out = run(*flags, "--plot", tmp_path / "p.svg").out
    (used,) = [line.split() for line in out.splitlines() if line.endswith("used above")]
    assert used[:2] == [f"{asked or 0.5}", f"{np.sum(chance >= (asked or 0.5))}"]
    title = {f"Confusion matrix, threshold {asked or 0.5}", f"for {label}"}
    assert title <= svg_texts(tmp_path / "p.svg")


def test_a_file_of_one_class_has_no_auc(run, classifier, loans, csv, tmp_path):
    table = csv(loans[loans["income"] == "<=50K"])
    report = run("score", classifier["out"], table, "--json", "--plot", tmp_path / "p.svg").json()
    assert report["scores"]["model"]["auc"] is None
    assert (report["by_class"][1]["rows"], report["by_class"][1]["recall"]) == (0, None)


def test_a_new_class_is_a_mistake_and_a_blank_is_left_out(run, classifier, loans, csv, tmp_path):
    table = csv(loans.assign(income=["none of these", None, "NA", *loans["income"][3:]]))
    report = run("score", classifier["out"], table, "--json", "--plot", tmp_path / "p.svg").json()
    assert (report["rows"], report["rows_without_target"]) == (118, 2)
    new = {"label": "none of these", "rows": 1, "precision": None, "recall": 0}
    assert report["by_class"][2] == new
    assert any("such as 'none of these' in row 2" in line for line in report["warnings"])


@pytest.mark.parametrize(
    ("trained", "written", "threshold"),
    [
        ([False, True], ["false", "TRUE"], "true=0.5"),
        ([0, 1], ["0.0", "1.0"], "1.0=0.5"),
        (["0.5", "2"], ["0.50", "2.0"], "2=0.5"),
        (["01", "1"], ["01", "1"], "1=0.5"),
        (["NA", "EU"], ["NA", "EU"], "EU=0.5"),
    ],
)
def test_labels_match_however_they_are_written(
    run, homes, csv, tmp_path, trained, written, threshold
):
    """The model comes from Python, so it knows neither its target's name nor its shares."""
    is_dear = (homes["area"] > 0).to_numpy(int)
    model = jelm.ELMClassifier(random_state=0).fit(
        homes[["area", "price"]], np.take(trained, is_dear)
    )
    jelm.save(tmp_path / "m.jelm", model)
    flags = ["score", tmp_path / "m.jelm", csv(homes.assign(y=np.take(written, is_dear)))]
    assert "pass --target" in run(*flags).error()
    report = run(*flags, "--target", "y", "--threshold", threshold, "--json").json()
    assert report["threshold"]["label"] == trained[1]
    assert report["scores"]["model"]["accuracy"] > 0.9
    assert report["scores"]["trivial"]["accuracy"] == pytest.approx(
        np.bincount(is_dear).max() / 120
    )


def test_a_model_fitted_on_an_array(run, homes, csv, tmp_path):
    x, y = homes[["area"]].to_numpy(), homes[["price"]].to_numpy()
    model = jelm.ELMRegressor(random_state=0).fit(x, y)
    jelm.save(tmp_path / "m.jelm", model)
    flags = ["score", tmp_path / "m.jelm", csv(homes[["price", "area"]]), "--target", "price"]
    assert run(*flags, "--json").json()["scores"]["model"]["r2"] == pytest.approx(model.score(x, y))


def test_mistakes(run, fitted, classifier, homes, loans, csv):
    def error(report, frame, *flags):
        return run("score", report["out"], csv(frame), *flags).error()

    assert "no column 'price'" in error(fitted, homes.drop(columns="price"))
    assert "has a value of 'price'" in error(fitted, homes.assign(price=None))
    assert "'dear', which is not a number" in error(fitted, homes.assign(price="dear"))
    assert "one of the model's inputs" in error(fitted, homes, "--target", "Area")
    assert "both the target and --weight" in error(fitted, homes, "--weight", "Price")
    assert "does not hold numbers" in error(fitted, homes, "--weight", "district")
    assert "'area' is negative" in error(fitted, homes, "--weight", "Area")
    assert "classes are '<=50K', '>50K'" in error(classifier, loans.assign(income=[0, 1] * 60))
