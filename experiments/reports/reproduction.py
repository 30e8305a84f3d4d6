"""The paper's Tables 5.2 to 5.4, with each published figure under ours."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from experiments.methods import METHODS
from experiments.plans import REPRODUCTION, Plan
from experiments.published import PUBLISHED
from experiments.reports import provenance
from experiments.reports.markdown import (
    ABSENT,
    as_printed,
    averages,
    document,
    listing,
    number,
    table,
)
from experiments.store import Store

Line = tuple[str, pd.DataFrame, Callable[[Any], str]]  # a label, its source, a row as a cell

TOLERANCE = 1.15


def page(plan: Plan, store: Store) -> str:
    """The report of `make reproduce`."""
    ours = plan.summary(store)
    sized = [name for name in plan.methods if ours["neurons"][name].notna().all()]
    return document(
        "The paper's tables",
        "## Table 5.2: test MSE, or accuracy in percent (standard deviation)",
        _errors(plan.methods, plan.sets, ours),
        "## Table 5.3: CPU seconds",
        _seconds(plan.methods, plan.sets, ours, ("warm", "first")),
        "## Table 5.4: neurons in one network",
        _sizes(sized, plan.sets, ours),
        provenance.section(plan, store),
    )


def published(store: Store) -> dict[str, str]:
    """This study's parts of docs/results.md."""
    ours, sets = REPRODUCTION.summary(store), REPRODUCTION.sets
    in_paper = [name for name in REPRODUCTION.methods if name in PUBLISHED.index.unique("method")]
    regressions = PUBLISHED[PUBLISHED["metric"] == "mse"].join(ours["score"])
    regressions["excess"] = regressions["score"] / regressions["mean"]
    excess = regressions["excess"].unstack("method").drop("ailerons")
    error = ours["score"].unstack("method").loc[regressions.index.unique("dataset")]
    return {
        "errors": _errors(REPRODUCTION.methods, sets, ours),
        "seconds": _seconds(in_paper, sets, ours, ("warm",)),
        "sizes": _sizes(PUBLISHED.dropna(subset="neurons").index.unique("method"), sets, ours),
        "agreement": listing(
            f"{averages(excess[name])} for {METHODS[name].label}" for name in in_paper
        ),
        "toolbox": f"jelm's OP-ELM has {averages(error['op-elm'] / error['hpelm'])} times the MSE "
        "of hpelm's, an independent implementation.",
        "tolerance": f"{TOLERANCE - 1:.0%}",
        "shortfalls": _above_published(regressions, store),
        "worse_than_constant": listing(
            f"{METHODS[row['method']].label} on {row['dataset']}"
            for row in regressions.reset_index().to_dict("records")
            if row["mean"] > error["constant"][row["dataset"]]
        ),
    }


def _errors(methods: Iterable[str], sets: tuple[str, ...], ours: pd.DataFrame) -> str:
    lines: list[Line] = [
        ("here", ours, lambda row: f"{number(row['score'])} ({number(row['score_std'], 2)})"),
        ("paper", PUBLISHED, lambda row: f"{as_printed(row['mean'])} ({as_printed(row['std'])})"),
    ]
    return _table(methods, sets, lines)


def _seconds(
    methods: Iterable[str], sets: tuple[str, ...], ours: pd.DataFrame, kinds: tuple[str, ...]
) -> str:
    lines: list[Line] = [
        ("warm", ours, lambda row: number(row["warm_cpu"], 2)),
        ("first", ours, lambda row: number(row["first_cpu"], 2)),
        ("paper", PUBLISHED, lambda row: as_printed(row["seconds"])),
    ]
    return _table(methods, sets, [line for line in lines if line[0] in (*kinds, "paper")])


def _sizes(methods: Iterable[str], sets: tuple[str, ...], ours: pd.DataFrame) -> str:
    lines: list[Line] = [
        ("here", ours, lambda row: number(row["neurons"])),
        ("paper", PUBLISHED, lambda row: as_printed(row["neurons"])),
    ]
    return _table(methods, sets, lines)


def _table(methods: Iterable[str], sets: tuple[str, ...], lines: list[Line]) -> str:
    def rows(method: str) -> Iterator[list[str]]:
        for label, source, cell in lines:
            found = source.to_dict("index")
            cells = [cell(found[method, s]) if (method, s) in found else ABSENT for s in sets]
            if set(cells) != {ABSENT}:
                yield [f"{METHODS[method].label}, {label}", *cells]

    return table(["method", *sets], [row for method in methods for row in rows(method)])


def _above_published(regressions: pd.DataFrame, store: Store) -> str:
    """Each miss, with the evidence on whether the luck of the splits could account for it."""
    by_split = REPRODUCTION.runs(store).groupby(["dataset", "method"])["score"]
    lines = []
    for row in regressions[regressions["excess"] > TOLERANCE].reset_index().to_dict("records"):
        own = by_split.get_group((row["dataset"], row["method"]))
        lines.append(
            f"- {METHODS[row['method']].label} on {row['dataset']}, whose splits range from "
            f"{number(own.min())} to {number(own.max())}. The standard error of their mean is "
            f"{number(own.std() / len(own) ** 0.5, 2)}."
        )
    return "\n".join(lines) or "- None."


def digest(plan: Plan, store: Store) -> str:
    """The three tables as one that is narrow enough for a terminal."""
    printed = PUBLISHED.rename(columns={"neurons": "printed_neurons"})
    both = plan.summary(store).join(printed).to_dict("index")
    rows = []
    for name in plan.sets:
        for method in plan.methods:
            row = both[method, name]
            rows.append(
                [
                    name,
                    METHODS[method].label,
                    *(number(row["score"]), as_printed(row["mean"])),
                    *(number(row["warm_cpu"], 2), as_printed(row["seconds"])),
                    *(number(row["neurons"]), as_printed(row["printed_neurons"])),
                ]
            )
    header = ["set", "method", "MSE or %", "paper", "CPU s", "paper", "size", "paper"]
    return table(header, rows, text_columns=2)
