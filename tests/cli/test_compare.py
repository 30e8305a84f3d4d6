import numpy as np
import pytest

from jelm.cli import fit
from jelm.cli.options import MethodName


def test_methods_are_ranked_beside_the_yardsticks(run, homes_csv):
    flags = ["compare", homes_csv, "--target", "price", "--method", "elm"]
    results = run(*flags, "--json").json()["results"]
    errors = [result["scores"]["rmse"] for result in results]
    assert errors == sorted(errors)
    by_name = {result["method"]: result for result in results}
    assert set(by_name) == {"elm", "linear", "trivial"}
    assert results[-1]["method"] == "trivial"
    assert by_name["elm"]["neurons"] > 0
    (line,) = [line for line in run(*flags).out.splitlines() if line.startswith("  elm")]
    assert f"{by_name['elm']['scores']['rmse']:.4g}" in line


def test_every_method_runs_unless_some_are_named(run, homes_csv, monkeypatch):
    asked = []
    monkeypatch.setattr(fit, "compare", lambda args: asked.extend(args.methods))
    assert run("compare", homes_csv, "--target", "price").status == 0
    assert asked == list(MethodName)


def test_each_class_is_scored_on_all_the_folds(run, loans, loans_csv):
    flags = ["compare", loans_csv, "--target", "income", "--method", "elm"]
    report = run(*flags, "--json").json()
    assert report["class_counts"] == loans["income"].value_counts().to_dict()
    for result in report["results"]:
        assert {c["label"]: c["rows"] for c in result["by_class"]} == report["class_counts"]
        right = sum(c["rows"] * c["recall"] for c in result["by_class"])
        assert result["scores"]["accuracy"] == pytest.approx(right / len(loans))
    assert "Precision / recall" in run(*flags).out


def test_groups_times_and_weights_shape_the_folds(run, homes, csv):
    table = csv(homes.assign(street=np.arange(120) % 3, w=np.arange(120) % 2 + 1))
    flags = ["compare", table, "--target", "price", "--method", "elm"]
    outcome = run(*flags, "--group", "street", "--weight", "w")
    assert "3 folds of whole groups of 'street', weighted by 'w'" in outcome.out
    report = run(*flags, "--time", "built", "--drop", "w", "--drop", "street", "--json").json()
    assert (report["folds"], report["time"]) == (4, "built")
