"""Loss against time, for every method relative to one peer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.datasets import DEV, PAPER
from experiments.errors import StudyError
from experiments.methods import FEWER_MEMBERS, LARGE_SETS, METHODS, OURS, series
from experiments.plans import COMPARISON, Plan, retimed
from experiments.reports import figures, provenance
from experiments.reports.markdown import fill, geometric_mean, listing, number, ratio, table
from experiments.store import Record, Store

SUITES = {"paper sets": PAPER, "development sets": DEV}
FIGURE = "loss-against-time"


def check(plan: Plan) -> None:
    """Refuse, before any work, a method that this report has no loss for."""
    for method in plan.methods:
        if method not in COMPARISON.methods:
            raise StudyError(
                f"{method} is not in the comparison. Choose from: {', '.join(COMPARISON.methods)}"
            )


def page(plan: Plan, store: Store) -> str:
    reference = _reference(plan)
    loss = _by_set(plan, store, "loss")
    return (
        fill(
            "comparison",
            reference=METHODS[reference].label,
            splits=plan.splits,
            fewer_members=FEWER_MEMBERS,
            large_sets=listing(LARGE_SETS),
            figure=figures.link(FIGURE, "Relative loss against relative time, for each method"),
            overview=digest(plan, store),
            standing=_standing(plan, _relative(loss, reference)),
            losses=_loss_table(loss, reference),
            warm_times=_time_table(plan, store, "warm_cpu"),
            first_times=_time_table(plan, store, "first_cpu"),
            provenance=provenance.section(plan, store),
        )
        + "\n"
    )


def digest(plan: Plan, store: Store) -> str:
    reference = _reference(plan)
    loss = _relative(_by_set(plan, store, "loss"), reference)
    time = relative_time(plan, store, "warm_cpu")
    first = relative_time(plan, store, "first_cpu")
    rows = [
        [
            suite,
            METHODS[method].label,
            ratio(geometric_mean(loss[method][sets])),
            f"{ratio(loss[method][sets].max())} ({loss[method][sets].idxmax()})",
            ratio(geometric_mean(time[method][sets])),
            ratio(geometric_mean(first[method][sets])),
        ]
        for suite, sets in _suites(plan).items()
        for method in sorted(plan.methods, key=lambda m: geometric_mean(loss.loc[sets, m]))
    ]
    header = [f"{METHODS[reference].label} = 1", "method", "loss", "worst loss", "warm", "first"]
    return table(header, rows, text_columns=2)


def draw(plan: Plan, store: Store, folder: Path) -> None:
    reference, suites = _reference(plan), _suites(plan)
    loss = _relative(_by_set(plan, store, "loss"), reference)
    time = relative_time(plan, store, "warm_cpu")
    figure, row = figures.panels(len(suites))
    for axes, (suite, sets) in zip(row, suites.items(), strict=True):
        for method in plan.methods:
            axes.loglog(
                geometric_mean(time[method][sets]),
                geometric_mean(loss[method][sets]),
                label=METHODS[method].label,
                linestyle="none",
                markersize=9,
                **_marker(method),
            )
        axes.axhline(1, **figures.GUIDE)
        axes.axvline(1, **figures.GUIDE)
        axes.margins(0.1)
        axes.set_title(f"{len(sets)} {suite}")
        axes.set_xlabel(f"warm CPU time / {METHODS[reference].label}'s")
        figures.plain_log_ticks(axes.xaxis)
        figures.plain_log_ticks(axes.yaxis)
    row[0].set_ylabel(f"test loss / {METHODS[reference].label}'s")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figures.save(figure, folder, FIGURE)


def relative_time(plan: Plan, store: Store, column: str) -> pd.DataFrame:
    """Each method's time over the reference's in its own run, or else on the same processor."""
    reference, environments = _reference(plan), plan.environments(store)
    times = _by_set(plan, store, column)

    def reference_time(environment: Record) -> pd.Series:
        name = retimed(reference, environment)
        same_processor = environment["processor"] == environments[reference]["processor"]
        if same_processor and not store.read(series(name)):
            return times[reference]
        return _by_set(replace(plan, methods=(name,)), store, column)[name]

    return pd.DataFrame({m: times[m] / reference_time(environments[m]) for m in plan.methods})


def _marker(method: str) -> dict[str, Any]:
    """jelm's methods are coloured discs, and the peers grey shapes."""
    if method in OURS:
        return {"marker": "o", "color": figures.PALETTE[list(OURS).index(method)]}
    peers = [name for name in COMPARISON.methods if name not in OURS]
    return {"marker": "s^DX"[peers.index(method)], "color": "0.35"}


def _reference(plan: Plan) -> str:
    """CatBoost if it was run, else the first other peer, else the first method."""
    return next((name for name in plan.methods if name not in OURS), plan.methods[0])


def _suites(plan: Plan) -> dict[str, list[str]]:
    chosen = {title: [s for s in plan.sets if s in suite] for title, suite in SUITES.items()}
    return {title: sets for title, sets in chosen.items() if sets}


def _by_set(plan: Plan, store: Store, column: str) -> pd.DataFrame:
    """A row for each set and a column for each method, in the plan's order."""
    wide = plan.summary(store)[column].unstack("method")
    return wide.loc[list(plan.sets), list(plan.methods)]


def _relative(frame: pd.DataFrame, reference: str) -> pd.DataFrame:
    return frame.div(frame[reference], axis="index")


def _standing(plan: Plan, loss: pd.DataFrame) -> str:
    """Where the best of jelm's methods wins, and where it loses."""
    reference = _reference(plan)
    ours = [name for name in plan.methods if name in OURS and name != reference]
    if not ours:
        return "No jelm method was run beside it."
    best = min(ours, key=lambda name: geometric_mean(loss.loc[:, name]))
    behind = loss[best][loss[best] > 1].sort_values(ascending=False)
    return (
        f"The most accurate jelm method is {METHODS[best].label}. Its loss is below "
        f"{METHODS[reference].label}'s on {(loss[best] < 1).sum()} of {len(loss)} sets, and above "
        f"it on {listing(f'{name} ({ratio(value)})' for name, value in behind.items())}."
    )


def _loss_table(loss: pd.DataFrame, reference: str) -> str:
    others = [name for name in loss.columns if name != reference]
    rows = []
    for name, row in loss.iterrows():
        cells = {method: ratio(row[method] / row[reference]) for method in others}
        cells[reference] = number(row[reference])
        best = str(row.idxmin())
        cells[best] = f"**{cells[best]}**"
        rows.append([str(name), *(cells[method] for method in (reference, *others))])
    labels = [METHODS[method].label for method in others]
    return table(["set", f"{METHODS[reference].label}'s loss", *labels], rows)


def _time_table(plan: Plan, store: Store, column: str) -> str:
    reference = _reference(plan)
    seconds = _by_set(plan, store, column)[reference]
    others = relative_time(plan, store, column).drop(columns=reference)
    rows = (
        [
            name,
            number(seconds[name], 2),
            *(ratio(others[method][name]) for method in others.columns),
        ]
        for name in plan.sets
    )
    labels = [METHODS[method].label for method in others.columns]
    return table(["set", f"{METHODS[reference].label}, s", *labels], rows)
