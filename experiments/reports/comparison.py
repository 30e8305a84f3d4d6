"""Each method's loss and wall time, beside one peer's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.datasets import EVERYDAY, suite_of
from experiments.methods import METHODS, ONE_RULE_NETWORK, OURS
from experiments.plans import EBM, Plan
from experiments.reports import figures, provenance
from experiments.reports.markdown import (
    ABSENT,
    averages,
    document,
    geometric_mean,
    listing,
    number,
    ratio,
    rough,
    spread,
    table,
)
from experiments.store import Store
from third_party_baselines import BASELINES

FIGURE = "comparison"
_PICTURE = figures.link(FIGURE, "Each method's loss on each set, relative to the reference")
_LOSS_COLUMNS = ("mean", "median", "worst", "higher on")
_BESIDE_EBM = ("pool-elm", "rule-elm", "dt-elm", "catboost")
USED_FOR_TUNING = ("everyday", "dev")


def page(plan: Plan, store: Store) -> str:
    """The report of `make compare`, with every set's loss and time."""
    everything = measured(plan, store)
    plan = _main_part(everything)
    loss = _losses(plan, store)
    parts = ["## Loss", _loss_overview(plan, loss), _PICTURE, _loss_table(loss, _reference(plan))]
    parts += [_rules(plan, store), _time_section(plan, store)]
    if EBM in everything.methods:
        parts += ["## Beside the Explainable Boosting Machine", _ebm_overview(everything, store)]
    parts.append(provenance.section(everything, store))
    return document("jelm beside other untuned models", *parts)


def published(everything: Plan, store: Store) -> dict[str, str]:
    """This study's parts of docs/results.md: each suite in summary."""
    plan, beside_ebm = _main_part(everything), _ebm_part(everything)
    loss, suites = _relative(plan, _losses(plan, store)), _suites(plan)
    warm, first, machine = wall_times(plan, store)
    ebm = _relative(beside_ebm, _losses(beside_ebm, store))
    ebm_seconds = wall_times(beside_ebm, store)[1]
    losses = {_title(suite): loss.loc[sets].apply(spread) for suite, sets in suites.items()}
    times = {
        f"{suite}, {kind}": _relative(plan, seconds).loc[sets].apply(spread, form=rough)
        for suite, sets in suites.items()
        for kind, seconds in (("warm", warm), ("first", first))
    }
    reference = _reference(plan)
    medians = warm[reference].groupby(suite_of, sort=False).median().dropna()
    return {
        "losses": _by_method("loss", losses, reference),
        "figure": _PICTURE,
        "defeats": "\n".join(_defeats(name, loss[name].dropna()) for name in OURS),
        "rules": _rules(plan, store),
        "timed_on": machine,
        "times": _by_method("time", times, reference),
        "peer_times": listing(f"{rough(time)} s on `{suite}`" for suite, time in medians.items()),
        "ebm": listing(f"{averages(ebm[name])} for {METHODS[name].label}" for name in _BESIDE_EBM),
        "ebm_seconds": listing(
            f"{number(ebm_seconds[name].median(), 2)} s for {METHODS[name].label}"
            for name in (EBM, "rule-elm", "catboost")
        ),
    }


def _by_method(corner: str, columns: dict[str, pd.Series], reference: str) -> str:
    """A row for each method. Rows and columns without a figure are left out."""
    cells = pd.DataFrame(columns).drop(reference)
    cells = cells.loc[(cells != ABSENT).any(axis=1), (cells != ABSENT).any()]
    rows = ([METHODS[str(method)].label, *row] for method, row in cells.iterrows())
    return table([corner, *cells.columns], rows)


def _defeats(method: str, ratios: pd.Series) -> str:
    behind = f"- {METHODS[method].label} is behind on {(ratios > 1).sum()} of {len(ratios)} sets"
    return behind + (f", furthest on {ratios.idxmax()}." if ratios.max() > 1 else ".")


def digest(plan: Plan, store: Store) -> str:
    everything = measured(plan, store)
    plan = _main_part(everything)
    warm, first, machine = wall_times(plan, store)
    tables = [_loss_overview(plan, _losses(plan, store))]
    if machine:
        tables.append(_time_overview(plan, warm, first))
    if EBM in everything.methods:
        tables.append(_ebm_overview(everything, store))
    return "\n\n".join(tables)


def draw(plan: Plan, store: Store, folder: Path) -> None:
    plan = _main_part(measured(plan, store))
    loss = _relative(plan, _losses(plan, store))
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


def measured(plan: Plan, store: Store) -> Plan:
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


def _ebm_part(plan: Plan) -> Plan:
    """The tables and the one split that EBM was run on."""
    return replace(plan, sets=tuple(name for name in plan.sets if name in EVERYDAY), splits=1)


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


def _losses(plan: Plan, store: Store) -> pd.DataFrame:
    return _by_set(plan, plan.summary(store)["loss"])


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


def _rules(plan: Plan, store: Store) -> str:
    if ONE_RULE_NETWORK not in plan.methods:
        return ""
    rules = _by_set(plan, plan.summary(store)["neurons"])[ONE_RULE_NETWORK]
    rows = [
        [
            _title(suite),
            averages(rules[sets].clip(lower=1), "{:.0f}".format),
            f"{rules[sets].min():.0f} ({rules[sets].idxmin()})",
            f"{rules[sets].max():.0f} ({rules[sets].idxmax()})",
        ]
        for suite, sets in _suites(plan).items()
        if rules[sets].notna().all()
    ]
    return table(["rules in one rule network", "mean", "fewest", "most"], rows)


def _ebm_overview(plan: Plan, store: Store) -> str:
    """Every method's loss and first time, divided by EBM's."""
    plan = _ebm_part(plan)
    loss = _relative(plan, _losses(plan, store)).dropna(axis="columns")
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
    by_set = table(header, ([str(name), *row] for name, row in cells.iterrows()))
    return f"## Wall time on {machine}\n\n{_time_overview(plan, warm, first)}\n\n{by_set}"


def _time_overview(plan: Plan, warm: pd.DataFrame, first: pd.DataFrame) -> str:
    def cell(ratios: pd.Series) -> str:
        return spread(ratios.dropna(), rough, " / ")

    rows = [
        [
            *(suite, METHODS[method].label),
            *(number(times.loc[sets, method].median(), 2) for times in (warm, first)),
            *(cell(_relative(plan, times).loc[sets, method]) for times in (warm, first)),
        ]
        for suite, sets in _suites(plan).items()
        for method in _complete(first, sets).columns
    ]
    corner = f"time, {METHODS[_reference(plan)].label} = 1"
    ratios = (f"{kind}: mean / median / worst" for kind in ("warm", "first"))
    return table([corner, "method", "warm s", "first s", *ratios], rows, text_columns=2)
