import math
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments import publish
from experiments.errors import StudyError
from experiments.plans import Plan
from experiments.reports import benchmarks, comparison, markdown, verdicts
from experiments.store import COMMITTED, Store


@pytest.mark.parametrize(
    ("value", "text"),
    [(2.661e-8, "2.66e-8"), (0.5, "0.500"), (9.996, "10.0"), (12345, "12300"), (math.nan, "–")],
)
def test_number(value, text):
    assert markdown.number(value) == text


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.floats(1e-12, 1e12))
def test_a_printed_number_reads_back_to_three_digits(value):
    assert float(markdown.number(value)) == pytest.approx(value, rel=0.00501, abs=0)


@pytest.mark.parametrize(
    ("holds", "text"),
    [
        ([True, True], "Holds on 2 of 2 sets"),
        ([True, False], "Holds on 1 of 2 sets; fails on bank"),
        ([False, False], "Fails on 2 of 2 sets"),
    ],
)
def test_verdict(holds, text):
    assert verdicts.verdict(pd.Series(holds, ["servo", "bank"])) == text


def add(store, method, losses, run, seconds):
    """Two splits of each set. The first takes 100 s, unless `seconds` is None: untimed."""
    store.add_environment({"id": run})
    for name, loss in losses.items():
        for split, time in enumerate([100, seconds]):
            times = {"wall_seconds": time, "cpu_seconds": 7, "first": split == 0} if seconds else {}
            slot = {"dataset": name, "split": split, "environment": run}
            store.add(f"runs/{method}", slot | {"loss": loss} | times)


def rows(digest, label):
    cells = ([cell.strip() for cell in line.split("|")[2:-1]] for line in digest.splitlines())
    return [row[1:] for row in cells if row[:1] == [label]]


PLAN = Plan(("elm", "catboost"), ("servo", "bank", "stocks"), 2)


@pytest.fixture
def store(tmp_path):
    """ELM has 4, 1/16 and 1/2 times CatBoost's loss, in half its warm time."""
    store = Store(tmp_path)
    add(store, "elm", {"servo": 8, "bank": 1, "stocks": 1}, "first run", 1)
    add(store, "catboost", {"servo": 2, "bank": 16, "stocks": 2}, "first run", 2)
    return store


def test_comparison_gives_means_medians_losses_and_wall_times(store):
    add(store, "elm", {"stocks": 4}, "first run", 1)
    assert rows(comparison.digest(PLAN, store), "ELM") == [
        ["0.79", "2.00", "4.00 (servo)", "2 of 3"],
        ["1.0", "100", "0.50 / 0.50 / 0.50", "1.0 / 1.0 / 1.0"],
    ]


def test_times_of_different_runs_are_never_compared(store):
    add(store, "elm", {"servo": 8, "bank": 1, "stocks": 1}, "second run", 3)
    add(store, "catboost", {"servo": 2}, "untimed run", None)
    digest = comparison.digest(PLAN, store)
    assert rows(digest, "ELM")[1] == ["3.0", "100", "–", "–"]
    assert len(rows(digest, "CatBoost")) == 1


def test_a_report_never_averages_over_missing_runs(store):
    with pytest.raises(StudyError, match="runs/elm, the first on servo, split 2"):
        Plan(("elm",), ("servo",), 3).summary(store)
    add(store, "catboost", {"boston": 1}, "first run", 2)
    gathered = replace(PLAN, sets=(*PLAN.sets, "boston"), gathered=True)
    assert rows(comparison.digest(gathered, store), "ELM") == []


def test_a_benchmark_of_earlier_code_says_so(tmp_path):
    store, saved = Store(tmp_path), COMMITTED.benchmarks()
    for part, day in {"reading": 1, "one_row": 2}.items():
        machine = saved[part]["environment"] | {"commit": f"c{day}"}
        store.add_benchmark(part, saved[part] | {"environment": machine, "finished": str(day)})
    page = benchmarks.page(store).splitlines()
    captions = [line for line in page if line.startswith("Measured at")]
    assert {line.split("`")[1]: "changed" in line for line in captions} == {"c1": True, "c2": False}


def test_the_docs_pages_are_what_the_committed_results_give():
    """If this fails, `python -m experiments.publish` writes them again."""
    for name, text in publish.pages(COMMITTED).items():
        assert (publish.DOCS / name).read_text(encoding="utf-8") == text
