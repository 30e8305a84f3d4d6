"""Each method's loss and wall time, beside one peer's."""

from pathlib import Path

import numpy as np
import pandas as pd

from experiments.methods import FEWER_MEMBERS, LARGE_ROWS, METHODS, OURS
from experiments.plans import EVERYDAY_SPLITS, Plan
from experiments.reports import figures, provenance
from experiments.reports.markdown import (
    ABSENT,
    fill,
    geometric_mean,
    listing,
    number,
    ratio,
    table,
)
from experiments.store import Store
from third_party_baselines import BASELINES

FIGURE = "comparison"
CHOSE_DEFAULTS = ("everyday", "dev")


def page(plan: Plan, store: Store) -> str:
    loss = _by_set(plan, plan.summary(store)["loss"])
    warm, first, timed_in = wall_times(plan, store)
    reference = _reference(plan)
    text = fill(
        "comparison",
        reference=METHODS[reference].label,
        splits=plan.splits,
        everyday_splits=min(plan.splits, EVERYDAY_SPLITS),
        fewer_members=FEWER_MEMBERS,
        large_rows=f"{LARGE_ROWS:,}",
        figure=figures.link(FIGURE, "Each method's loss on each set, relative to the reference"),
        overview=_loss_overview(plan, loss),
        standing=_standing(plan, loss),
        losses=_loss_table(loss, reference),
        times=_time_section(plan, warm, first, provenance.machines(timed_in, store, commit=True)),
        provenance=provenance.section(plan, store),
    )
    return text + "\n"


def digest(plan: Plan, store: Store) -> str:
    warm, first, timed_in = wall_times(plan, store)
    loss = _loss_overview(plan, _by_set(plan, plan.summary(store)["loss"]))
    return f"{loss}\n\n{_time_overview(plan, warm, first)}" if timed_in else loss


def draw(plan: Plan, store: Store, folder: Path) -> None:
    loss = _relative(plan, _by_set(plan, plan.summary(store)["loss"]))
    suites, labels = _suites(plan), [METHODS[method].label for method in plan.methods]
    figure, row = figures.panels(len(suites))
    for axes, (suite, sets) in zip(row, suites.items(), strict=True):
        for place, method in enumerate(plan.methods):
            values = loss.loc[sets, method].dropna()
            colour = "0.45" if method in BASELINES else figures.PALETTE[0]
            axes.plot(values, np.full(len(values), place), "o", color=colour, alpha=0.5, ms=5)
            axes.plot(values.median(), place, "|", color=figures.PALETTE[1], ms=16, mew=2)
        axes.axvline(1, **figures.GUIDE)
        axes.set(xscale="log", title=_title(suite), ylim=(len(labels) - 0.5, -0.5))
        axes.set_yticks(range(len(labels)), labels if axes is row[0] else [""] * len(labels))
        figures.plain_log_ticks(axes.xaxis)
    reference = METHODS[_reference(plan)].label
    figure.supxlabel(f"test loss / {reference}'s: a dot for each set, and the median", size=10)
    figures.save(figure, folder, FIGURE)


def wall_times(plan: Plan, store: Store) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Warm and first seconds from the latest timed run alone, since no other compares with it."""
    summary = plan.summary(store)
    latest = [name for name in store.environments() if name in set(summary["timed_in"])][-1:]
    if plan.gathered:  # a run with its threads limited was not meant for wall times
        latest = [name for name in latest if not store.environments()[name].get("blas_threads")]
    kept = summary.where(summary["timed_in"].isin(latest))
    return _by_set(plan, kept["warm_wall"]), _by_set(plan, kept["first_wall"]), latest


def _reference(plan: Plan) -> str:
    """CatBoost if it was run, else the first other peer, else the first of jelm's methods."""
    ranked = [*BASELINES, *OURS, *plan.methods]
    return min(plan.methods, key=lambda name: (name != "catboost", ranked.index(name)))


def _suites(plan: Plan) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for name in plan.sets:
        chosen.setdefault(provenance.suite_of(name), []).append(name)
    return chosen


def _title(suite: str) -> str:
    return f"{suite} (chose defaults)" if suite in CHOSE_DEFAULTS else suite


def _by_set(plan: Plan, values: pd.Series) -> pd.DataFrame:
    """A row for each set and a column for each method, in the plan's order."""
    return values.unstack("method").reindex(index=plan.sets, columns=plan.methods).astype(float)


def _relative(plan: Plan, frame: pd.DataFrame) -> pd.DataFrame:
    # Two perfect fits are level, where 0 / 0 would hide the set.
    floored = frame.clip(lower=np.finfo(float).tiny ** 0.25)
    return floored.div(floored[_reference(plan)], axis="index")


def _complete(frame: pd.DataFrame, sets: list[str]) -> pd.DataFrame:
    """A summary never averages over gaps."""
    return frame.loc[sets].dropna(axis="columns")


def _loss_overview(plan: Plan, loss: pd.DataFrame) -> str:
    rows = []
    for suite, sets in _suites(plan).items():
        ratios = _complete(_relative(plan, loss), sets)
        for method in sorted(ratios.columns, key=lambda name: geometric_mean(ratios.loc[:, name])):
            values = ratios[method]
            rows.append(
                [
                    *(_title(suite), METHODS[method].label),
                    *(ratio(geometric_mean(values)), ratio(values.median())),
                    f"{ratio(values.max())} ({values.idxmax()})",
                    f"{(values > 1).sum()} of {len(values)}",
                ]
            )
    corner = f"loss, {METHODS[_reference(plan)].label} = 1"
    return table([corner, "method", "mean", "median", "worst", "behind on"], rows, text_columns=2)


def _standing(plan: Plan, loss: pd.DataFrame) -> str:
    """Where the most accurate method and the default one lose."""
    ratios, lines = _relative(plan, loss), []
    for method, role in {"pool-elm": "", "dt-elm": ", the default method,"}.items():
        if method in ratios and len(values := ratios[method].dropna()):
            behind = values[values > 1].sort_values(ascending=False)
            worst = listing(f"{name} ({ratio(value)})" for name, value in behind.head(8).items())
            lines.append(
                f"- {METHODS[method].label}{role} is behind on {len(behind)} of {len(values)} sets"
                + (f"{', most on' if len(behind) > 8 else ':'} {worst}." if len(behind) else ".")
            )
    return "\n".join(lines)


def _loss_table(loss: pd.DataFrame, reference: str) -> str:
    others = [name for name in loss.dropna(axis="columns", how="all") if name != reference]
    rows = []
    for name, row in loss.dropna(how="all").iterrows():
        cells = (row / row[reference]).map(ratio).to_dict() | {reference: number(row[reference])}
        cells[row.idxmin()] = f"**{cells[row.idxmin()]}**"
        rows.append([str(name), *(cells[method] for method in (reference, *others))])
    labels = [METHODS[str(method)].label for method in others]
    return table(["set", f"{METHODS[reference].label}'s loss", *labels], rows)


def _time_section(plan: Plan, warm: pd.DataFrame, first: pd.DataFrame, machine: str) -> str:
    timed = first.dropna(how="all").dropna(axis="columns", how="all")
    if timed.empty:
        return "These results hold no times that compare. `make compare` measures them."
    cells = warm.map(number, digits=2) + first.map(lambda seconds: f" ({number(seconds, 2)})")
    cells = cells.where(first.notna(), ABSENT).loc[timed.index, timed.columns]
    header = ["warm s (first s)", *(METHODS[method].label for method in cells.columns)]
    return fill(
        "times",
        machine=machine,
        overview=_time_overview(plan, warm, first),
        by_set=table(header, ([str(name), *row] for name, row in cells.iterrows())),
    )


def _time_overview(plan: Plan, warm: pd.DataFrame, first: pd.DataFrame) -> str:
    def spread(ratios: pd.Series) -> str:
        if (ratios := ratios.dropna()).empty:
            return ABSENT
        mean, median, most = geometric_mean(ratios), ratios.median(), ratios.max()
        return " / ".join(number(value, 2) for value in (mean, median, most))

    rows = [
        [
            *(suite, METHODS[method].label),
            *(number(times.loc[sets, method].median(), 2) for times in (warm, first)),
            *(spread(_relative(plan, times).loc[sets, method]) for times in (warm, first)),
        ]
        for suite, sets in _suites(plan).items()
        for method in _complete(first, sets).columns
    ]
    corner = f"time, {METHODS[_reference(plan)].label} = 1"
    ratios = (f"{kind}: mean / median / worst" for kind in ("warm", "first"))
    return table([corner, "method", "warm s", "first s", *ratios], rows, text_columns=2)
