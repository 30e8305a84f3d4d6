import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments import publish
from experiments.claims import CLAIMS
from experiments.errors import StudyError
from experiments.plans import COMPARISON, Plan
from experiments.reports import comparison, markdown, reproduction, verdicts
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


@pytest.fixture
def store(tmp_path):
    """ELM has 4 times CatBoost's loss on servo and 1/16 on bank, in half the warm time."""
    store = Store(tmp_path)
    store.add_environment({"id": "", "processor": "any"})
    figures = {"elm": ({"servo": 8, "bank": 1}, 1), "catboost": ({"servo": 2, "bank": 16}, 2)}
    for method, (losses, warm) in figures.items():
        for name, loss in losses.items():
            for split, seconds in enumerate([100, warm]):
                run = {"loss": loss, "cpu_seconds": seconds, "first": split == 0}
                slot = {"dataset": name, "split": split, "environment": ""}
                store.add(f"runs/{method}", slot | run)
    return store


def test_comparison_takes_geometric_means_and_leaves_compiling_out(store):
    digest = comparison.digest(Plan(("elm", "catboost"), ("servo", "bank"), 2), store)
    cells = [cell.strip() for cell in digest.splitlines()[2].split("|")[2:-1]]
    assert cells == ["ELM", "0.50", "4.00 (servo)", "0.50", "1.00"]


def test_a_report_refuses_to_average_over_missing_runs(store):
    with pytest.raises(StudyError, match="runs/elm, the first on servo, split 2"):
        Plan(("elm",), ("servo",), 3).summary(store)


def test_the_docs_pages_are_what_the_committed_results_give():
    """If this fails, `python -m experiments.publish` writes them again."""
    findings = {claim: claim.finding(COMMITTED) for claim in CLAIMS.values()}
    pages = {
        "reproduction.md": reproduction.page(findings, COMMITTED),
        "comparison.md": comparison.page(COMPARISON, COMMITTED),
    }
    for name, text in pages.items():
        assert (publish.DOCS / name).read_text(encoding="utf-8") == text
