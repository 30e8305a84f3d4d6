"""Each method's loss and wall time, beside one peer's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.datasets import EVERYDAY, suite_of
from experiments.methods import FEWER_MEMBERS, LARGE_ROWS, METHODS, ONE_RULE_NETWORK, OURS
from experiments.plans import EBM, EVERYDAY_SPLITS, Plan
from experiments.reports import figures, provenance
from experiments.reports.markdown import (
    ABSENT,
    fill,
    geometric_mean,
    number,
    ratio,
    table,
)
from experiments.store import Store
from third_party_baselines import BASELINES

FIGURE = "comparison"
_LOSS_COLUMNS = ("mean", "median", "worst", "higher on")
USED_FOR_TUNING = ("everyday", "dev")


def page(plan: Plan, store: Store) -> str:
    everything = _measured(plan, store)
    plan = _main_part(everything)
    summary, reference = plan.summary(store), _reference(plan)
    loss, sizes = _by_set(plan, summary["loss"]), _by_set(plan, summary["neurons"])
    sections = [
        fill(
            "comparison",
            reference=METHODS[reference].label,
            splits=plan.splits,
            everyday_splits=min(plan.splits, EVERYDAY_SPLITS),
            fewer_members=FEWER_MEMBERS,
            large_rows=f"{LARGE_ROWS:,}",
            commits=provenance.commits(provenance.commit_of_each(everything, store)),
            figure=figures.link(
                FIGURE, "Each method's loss on each set, relative to the reference"
            ),
            overview=_loss_overview(plan, loss),
            losses=_loss_table(loss, reference),
        ),
        _rules_section(plan, loss, sizes),
        _time_section(plan, store),
        _ebm_section(everything, store),
        provenance.section(everything, store),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def digest(plan: Plan, store: Store) -> str:
    everything = _measured(plan, store)
    plan = _main_part(everything)
    warm, first, machine = wall_times(plan, store)
    tables = [_loss_overview(plan, _by_set(plan, plan.summary(store)["loss"]))]
    if machine:
        tables.append(_time_overview(plan, warm, first))
    if EBM in everything.methods:
        tables.append(_ebm_overview(everything, store))
    return "\n\n".join(tables)


def draw(plan: Plan, store: Store, folder: Path) -> None:
    plan = _main_part(_measured(plan, store))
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


def wall_times(plan: Plan, store: Store) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Warm and first seconds on one machine, and its name: the latest that timed the reference.

    The times may be of different runs, so one method can be measured again without the others.
    """
    summary, timed = plan.summary(store), plan.runs(store).dropna(subset="wall_seconds")
    timed = timed.assign(is_reference=timed["method"] == _reference(plan))
    machine = "".join(timed.sort_values(["is_reference", "recency"])["machine"].tail(1))
    kept = summary.where(summary["timed_on"] == machine)
    return _by_set(plan, kept["warm_wall"]), _by_set(plan, kept["first_wall"]), machine


def _measured(plan: Plan, store: Store) -> Plan:
    """The plan without the methods and sets that have no results."""
    runs = plan.runs(store)
    return replace(
        plan,
        methods=tuple(name for name in plan.methods if name in set(runs["method"])),
        sets=tuple(name for name in plan.sets if name in set(runs["dataset"])),
    )


def _main_part(plan: Plan) -> Plan:
    """EBM has fewer splits than the others, so it stands apart unless it is alone."""
    others = tuple(name for name in plan.methods if name != EBM)
    return replace(plan, methods=others) if others else replace(plan, splits=1)


def _reference(plan: Plan) -> str:
    """The method that the others are divided by: the first of these that the plan has."""
    ranked = [EBM, "catboost", *BASELINES, *OURS, *plan.methods]
    return min(plan.methods, key=ranked.index)


def _suites(plan: Plan) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for name in plan.sets:
        chosen.setdefault(suite_of(name), []).append(name)
    return chosen


def _title(suite: str) -> str:
    return f"{suite} (tuned on)" if suite in USED_FOR_TUNING else suite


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
            rows.append([_title(suite), METHODS[method].label, *_loss_cells(ratios[method])])
    corner = f"loss, {METHODS[_reference(plan)].label} = 1"
    return table([corner, "method", *_LOSS_COLUMNS], rows, text_columns=2)


def _loss_cells(ratios: pd.Series) -> list[str]:
    return [
        *(ratio(geometric_mean(ratios)), ratio(ratios.median())),
        f"{ratio(ratios.max())} ({ratios.idxmax()})",
        f"{(ratios > 1).sum()} of {len(ratios)}",
    ]


def _loss_table(loss: pd.DataFrame, reference: str) -> str:
    others = [name for name in loss.dropna(axis="columns", how="all") if name != reference]
    rows = []
    for name, row in loss.dropna(how="all").iterrows():
        cells = (row / row[reference]).map(ratio).to_dict() | {reference: number(row[reference])}
        cells[row.idxmin()] = f"**{cells[row.idxmin()]}**"
        rows.append([str(name), *(cells[method] for method in (reference, *others))])
    labels = [METHODS[str(method)].label for method in others]
    return table(["set", f"{METHODS[reference].label}'s loss", *labels], rows)


def _rules_section(plan: Plan, loss: pd.DataFrame, sizes: pd.DataFrame) -> str:
    if ONE_RULE_NETWORK not in plan.methods:
        return ""
    rules, ratios = sizes[ONE_RULE_NETWORK], _relative(plan, loss)[ONE_RULE_NETWORK]
    rows = [
        [
            *(_title(suite), ratio(geometric_mean(ratios[sets]))),
            f"{geometric_mean(rules[sets].clip(lower=1)):.0f}",
            f"{rules[sets].min():.0f} ({rules[sets].idxmin()})",
            f"{rules[sets].max():.0f} ({rules[sets].idxmax()})",
        ]
        for suite, sets in _suites(plan).items()
        if rules[sets].notna().all()
    ]
    header = ["suite", f"loss, {METHODS[_reference(plan)].label} = 1", "rules", "fewest", "most"]
    return fill("rules", sizes=table(header, rows))


def _ebm_section(plan: Plan, store: Store) -> str:
    return fill("ebm", overview=_ebm_overview(plan, store)) if EBM in plan.methods else ""


def _ebm_overview(plan: Plan, store: Store) -> str:
    """Every method on the tables and the one split that EBM was run on."""
    plan = replace(plan, sets=tuple(name for name in plan.sets if name in EVERYDAY), splits=1)
    loss = _relative(plan, _by_set(plan, plan.summary(store)["loss"])).dropna(axis="columns")
    seconds = wall_times(plan, store)[1]
    times, rows = _relative(plan, seconds), []
    for method in sorted(loss.columns, key=lambda name: geometric_mean(loss.loc[:, name])):
        median, mean = seconds[method].median(skipna=False), geometric_mean(times[method])
        cells = *_loss_cells(loss[method]), number(median, 2), number(mean, 2)
        rows.append([METHODS[method].label, *cells])
    return table(["loss, EBM = 1", *_LOSS_COLUMNS, "seconds", "time, EBM = 1"], rows)


def _time_section(plan: Plan, store: Store) -> str:
    warm, first, machine = wall_times(plan, store)
    timed = first.dropna(how="all").dropna(axis="columns", how="all")
    if timed.empty:
        return "## Time\n\nThese results hold no times. `make compare` measures them."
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
