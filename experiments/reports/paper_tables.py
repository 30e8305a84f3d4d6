"""Tables 5.2 to 5.4, with each published figure under ours."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from experiments.methods import METHODS
from experiments.plans import Plan
from experiments.published import PUBLISHED
from experiments.reports.markdown import ABSENT, as_printed, fill, number, table
from experiments.store import Store

Line = tuple[str, pd.DataFrame, Callable[[Any], str]]  # a label, its source, a row as a cell


def section(plan: Plan, store: Store) -> str:
    ours = plan.summary(store)
    sized = tuple(name for name in plan.methods if ours["neurons"][name].notna().all())
    errors: list[Line] = [
        ("here", ours, lambda row: f"{number(row['score'])} ({number(row['score_std'], 2)})"),
        (
            "published",
            PUBLISHED,
            lambda row: f"{as_printed(row['mean'])} ({as_printed(row['std'])})",
        ),
    ]
    times: list[Line] = [
        ("warm", ours, lambda row: number(row["warm_cpu"], 2)),
        ("first", ours, lambda row: number(row["first_cpu"], 2)),
        ("published", PUBLISHED, lambda row: as_printed(row["seconds"])),
    ]
    sizes: list[Line] = [
        ("here", ours, lambda row: number(row["neurons"])),
        ("published", PUBLISHED.dropna(subset="neurons"), lambda row: as_printed(row["neurons"])),
    ]
    return fill(
        "paper_tables",
        splits=plan.splits,
        errors=_table(plan.methods, plan.sets, errors),
        times=_table(plan.methods, plan.sets, times),
        sizes=_table(sized, plan.sets, sizes),
    )


def _table(methods: tuple[str, ...], sets: tuple[str, ...], lines: list[Line]) -> str:
    def rows(method: str) -> Iterator[list[str]]:
        name = METHODS[method].label
        for label, source, cell in lines:
            found = source.to_dict("index")
            cells = [cell(found[method, s]) if (method, s) in found else ABSENT for s in sets]
            if set(cells) != {ABSENT}:
                yield [name, label, *cells]
                name = ""

    header = ["method", "", *sets]
    return table(header, [row for method in methods for row in rows(method)], text_columns=2)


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
