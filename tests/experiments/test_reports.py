import math
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments import publish
from experiments.claims import CLAIMS
from experiments.errors import StudyError
from experiments.plans import REPRODUCTION, Plan
from experiments.reports import benchmarks, comparison, markdown, results, verdicts
from experiments.store import COMMITTED, Store
from tests.experiments.records import add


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


def rows(digest, label):
    cells = ([cell.strip() for cell in line.split("|")[2:-1]] for line in digest.splitlines())
    return [row[1:] for row in cells if row[:1] == [label]]


PLAN = Plan(("elm", "catboost"), ("servo", "bank", "stocks"), 2)
LOSSES = {"servo": 8, "bank": 1, "stocks": 1}


@pytest.fixture
def store(tmp_path):
    """ELM has 4, 1/16 and 1/2 times CatBoost's loss, in half its warm time."""
    store = Store(tmp_path)
    add(store, "runs/elm", LOSSES, 1)
    add(store, "runs/catboost", {"servo": 2, "bank": 16, "stocks": 2}, 2)
    return store


def test_comparison_gives_means_medians_losses_and_wall_times(store):
    add(store, "runs/elm", {"stocks": 4}, 1)
    assert rows(comparison.digest(PLAN, store), "ELM") == [
        ["0.79", "2.00", "4.00 (servo)", "2 of 3"],
        ["1.0", "100", "0.50 / 0.50 / 0.50", "1.0 / 1.0 / 1.0"],
    ]


def test_times_of_different_machines_are_never_compared(store):
    add(store, "runs/elm", LOSSES, 3, cores=64)
    digest = comparison.digest(PLAN, store)
    assert [len(rows(digest, label)) for label in ("ELM", "CatBoost")] == [1, 2]
    add(store, "runs/catboost", {"servo": 2, "bank": 16, "stocks": 2})  # untimed
    assert rows(comparison.digest(PLAN, store), "ELM")[1] == ["3.0", "100", "–", "–"]


def test_one_method_is_measured_again_and_the_page_gives_each_commit(store):
    add(store, "runs/pool-elm", LOSSES, 3, commit="c2")
    page = comparison.page(replace(PLAN, methods=("pool-elm", *PLAN.methods)), store)
    assert "- `c2`: Pool ELM.\n- `c1`: ELM.\n" in page
    assert rows(page, "Pool ELM")[1][2] == "1.5 / 1.5 / 1.5"


@pytest.mark.parametrize("splits", [[1], [0, 1]])
def test_no_figure_mixes_commits_of_jelm_but_a_peer_has_none(store, splits):
    add(store, "runs/catboost", {"servo": 2}, 2, commit="c2", splits=splits)
    assert "measured at commit `c1`." in comparison.page(PLAN, store)
    add(store, "runs/elm", {"servo": 8}, 1, commit="c2", splits=splits)
    with pytest.raises(StudyError, match=r"elm on the paper sets would mix .* commit: c1; c2"):
        comparison.page(PLAN, store)


@pytest.mark.parametrize(
    ("other", "what"), [({"commit": "c2"}, "commit"), ({"cores": 4}, "machine")]
)
def test_a_claim_divides_only_results_of_one_commit_and_machine(store, other, what):
    add(store, "reproduction/dt-elm", {"servo": 1}, 1)
    add(store, "reproduction/op-elm", {"servo": 1}, 1, **other)
    with pytest.raises(StudyError, match=f"more than one {what}"):
        CLAIMS["against-op-elm"].within(("servo",), 2).finding(store)


def test_the_published_claim_on_time_is_the_ratio_of_the_published_times():
    warm = REPRODUCTION.summary(COMMITTED)["warm_cpu"]
    expected = (warm["dt-elm"] / warm["op-elm"]).map(lambda value: markdown.number(value, 2))
    assert CLAIMS["against-op-elm"].finding(COMMITTED).table["time"].to_dict() == expected.to_dict()


def test_ebm_is_compared_with_the_others_on_its_own_split_only(store):
    plan = Plan(("elm", "ebm"), ("servo", "bike"), 2)
    assert [(job.dataset, job.split) for job in plan.jobs() if "ebm" in job.series] == [("bike", 0)]
    add(store, "runs/elm", {"bike": 3}, 1)
    add(store, "runs/elm", {"bike": 50}, 1, splits=[1])
    add(store, "runs/ebm", {"bike": 2}, splits=[0], wall_seconds=400, first=True)
    others, section = comparison.page(plan, store).split("## Beside the Explainable")
    assert "EBM" not in others
    (line,) = (line for line in section.splitlines() if line.startswith("| ELM"))
    assert line.replace("|", " ").split() == [
        "ELM",
        "1.50",
        "1.50",
        "1.50",
        "(bike)",
        "1",
        "of",
        "1",
        "100",
        "0.25",
    ]
    assert "EBM = 1" in comparison.page(replace(plan, methods=("ebm",)), store)


def test_one_rule_network_is_shown_with_its_rules_once_it_has_results(store):
    plan = replace(PLAN, methods=("one-rule-network", "catboost"), allow_missing=True)
    assert "rule network" not in comparison.page(plan, store)
    for name, rules in {"servo": 10, "bank": 40, "stocks": 160}.items():
        add(store, "runs/one-rule-network", {name: 8}, neurons=rules)
    assert rows(comparison.page(plan, store), "40 (median 40)") == [["10 (servo)", "160 (stocks)"]]
    assert rows(comparison.digest(plan, store), "One rule network")[0][0] == "2.00"


def test_a_report_never_averages_over_missing_runs(store):
    with pytest.raises(StudyError, match="runs/elm, the first on servo, split 2"):
        Plan(("elm",), ("servo",), 3).summary(store)
    add(store, "runs/catboost", {"boston": 1}, 2)
    wider = replace(PLAN, sets=(*PLAN.sets, "boston"), allow_missing=True)
    assert rows(comparison.digest(wider, store), "ELM") == []


def test_the_benchmarks_give_the_commit_of_each_part(tmp_path):
    store, saved = Store(tmp_path), COMMITTED.benchmarks()
    for part, commit in {"reading": "c1", "one_row": "c2"}.items():
        machine = saved[part]["environment"] | {"commit": commit}
        store.add_benchmark(part, saved[part] | {"environment": machine})
    assert "- `c2`: `one_row`.\n- `c1`: `reading`.\n" in benchmarks.page(store)


def test_a_summary_has_the_mean_the_median_and_the_worst_and_no_gaps():
    assert markdown.averages([0.5, 1, 16]) == "2.00 (median 1.00)"
    assert markdown.spread(pd.Series([0.5, 1, 16])) == "2.00, 1.00, 16.00"
    assert markdown.spread(pd.Series([0.5, math.nan])) == markdown.ABSENT


def test_the_results_page_is_what_the_committed_results_give():
    """If this fails, `python -m experiments.publish` writes it again."""
    text = results.page(publish.published_findings(), COMMITTED)
    assert publish.PAGE.read_text(encoding="utf-8") == text
