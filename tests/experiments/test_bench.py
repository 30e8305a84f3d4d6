import numpy as np
import pytest

from experiments.bench import coverage, first_fit
from experiments.methods import OURS
from experiments.reports import benchmarks


class Oracle:
    """Knows the ordinary table's signal and noise, so it covers 90%."""

    def fit(self, x, y, **options):
        self.options = options

    def predict(self, x):
        return x[:, 0] + 0.5 * x[:, 1] + np.sin(2 * x[:, 2])

    def predict_interval(self, x, coverage):
        return self.predict(x) - 0.5 * 1.645, self.predict(x) + 0.5 * 1.645


@pytest.mark.parametrize("name", ["ordinary", "repeats", "groups", "tiny weights", "few rows"])
def test_the_true_model_covers_nine_in_ten(name):
    oracle, case = Oracle(), coverage.TABLES[name](np.random.default_rng(0))
    covered, error = coverage.score(oracle, case)
    assert covered == pytest.approx(90, abs=3)
    assert error == pytest.approx(0.5 / 2**0.5, abs=0.04)  # the target's variance is 2
    expected = {"groups": ["groups"], "tiny weights": ["sample_weight"]}
    assert list(oracle.options) == expected.get(name, [])


def test_the_report_names_the_worst_case():
    fields = {"mean_coverage": 90, "least_coverage": 85, "median_error": 0.5, "worst_error": 0.9}
    figures = {
        f"{method}_{name}_{field}": value
        for method in OURS
        for name in coverage.TABLES
        for field, value in fields.items()
    }
    figures |= {"op-elm_groups_least_coverage": 41, "elm_skew_worst_error": 1.8}
    text = benchmarks.PARTS["coverage"](figures)
    assert "41% (OP-ELM, groups) in one seed" in text
    assert "1.80 times that of predicting the mean (ELM, skew)" in text


def test_each_first_fit_starts_from_an_empty_cache_and_is_set_beside_catboost(monkeypatch):
    caches = []

    def isolated(work, method, name, cache):
        caches.append(cache)
        return 2.0 if method == "catboost" else {1: 8.0, 2: 1.0}[caches.count(cache)]

    monkeypatch.setattr(first_fit, "isolated", isolated)
    last_row = benchmarks.PARTS["first_fit"](first_fit.run()).splitlines()[-1]
    assert last_row.replace("|", " ").split()[-5:] == ["8.0", "1.0", "2.0", "4.0", "0.50"]


@pytest.mark.slow
def test_the_study_of_coverage_runs_on_every_table():
    figures = coverage.run(methods=["elm"], seeds=2)
    assert min(figures[f"elm_{name}_mean_coverage"] for name in coverage.TABLES) > 75
    assert figures["elm_ordinary_median_error"] < 0.8
