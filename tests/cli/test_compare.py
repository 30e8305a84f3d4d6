from jelm.cli import compare
from jelm.cli.options import Method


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
    monkeypatch.setattr(compare, "run", lambda training, methods, *_: asked.extend(methods))
    assert run("compare", homes_csv, "--target", "price").status == 0
    assert asked == list(Method)
