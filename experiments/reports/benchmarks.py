"""A table or a sentence for each part of `make bench`."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from experiments.bench import (
    amounts,
    bands,
    breakdown,
    coverage,
    first_fit,
    peers,
    rule_step,
    scaling,
    speed,
)
from experiments.bench.measure import Figures
from experiments.datasets import DEV, PAPER
from experiments.methods import METHODS, OURS
from experiments.reports import provenance
from experiments.reports.markdown import (
    averages,
    document,
    listing,
    number,
    ratio,
    rough,
    spread,
    table,
)
from experiments.store import Record, Store


def page(store: Store) -> str:
    """The report of `make bench`."""
    results = store.benchmarks()
    sections = (f"## {part}\n\n{PARTS[part](saved['figures'])}" for part, saved in results.items())
    machines = {f"`{part}`": [saved["environment"]] for part, saved in results.items()}
    return document("Benchmarks", commits(results), *sections, provenance.machines(machines))


def commits(results: Mapping[str, Record]) -> str:
    return provenance.commits({f"`{p}`": r["environment"]["commit"] for p, r in results.items()})


def _labels(figures: Figures) -> dict[str, str]:
    """jelm's methods that these figures are of. Saved figures may be older than a method."""
    words = {word for name in figures for word in name.split("_")}
    return {name: learner.label for name, learner in OURS.items() if name in words}


def _cells(figures: Figures, names: Iterable[str], digits: int = 2) -> list[str]:
    return [number(figures.get(name, math.nan), digits) for name in names]


def _first_fit(figures: Figures) -> str:
    rows = []
    for name, methods in first_fit.CASES.items():
        peer = figures[f"{name}_catboost_empty"]
        for method in (method for method in methods if f"{name}_{method}_filled" in figures):
            times = [figures[f"{name}_{method}_{state}"] for state in ("empty", "filled")]
            cells = (number(value, 2) for value in (*times, peer, *np.divide(times, peer)))
            rows.append([name, OURS[method].label, *cells])
    header = ["empty cache, s", "second process, s", "CatBoost, s"]
    header += ["empty / CatBoost", "second / CatBoost"]
    return table(["set", "method", *header], rows, text_columns=2)


def _speed(figures: Figures) -> str:
    fields = ("numpy_seconds", "seconds", "speedup", "peak_gb")
    rows = ([name, *_cells(figures, (f"{name}_{f}" for f in fields))] for name in speed.SETS)
    return table(["set", "NumPy, s", "jelm, s", "times faster", "peak, GB"], rows)


def _breakdown(figures: Figures) -> str:
    prefix = f"{breakdown.SETS[0]}_percent_"
    stages = [name.removeprefix(prefix) for name in figures if name.startswith(prefix)]
    rows = (
        [
            name,
            *_cells(figures, [f"{name}_member_ms", f"{name}_scoring_floor_ms"]),
            *(f"{figures[f'{name}_percent_{stage}']:.0f}%" for stage in stages),
        ]
        for name in breakdown.SETS
    )
    header = [
        "set",
        "a member, ms",
        "lower bound, ms",
        *(stage.replace("_", " ") for stage in stages),
    ]
    return (
        f"{table(header, rows)}\n\nThat core multiplies matrices at "
        f"{figures['product_gflops']:.0f} GFLOP/s, and computes "
        f"{figures['sigmoids_per_nanosecond']:.1f} sigmoids a nanosecond."
    )


def _rule_step(figures: Figures) -> str:
    step, product = figures["step_ms"], figures["product_ms"]
    return (
        f"On {rule_step.SET}, a step takes {step:.1f} ms on one core. That product alone would "
        f"take {product:.1f} ms at the core's best rate, {figures['gflops']:.0f} GFLOP/s."
    )


def _peers(figures: Figures) -> str:
    sentences = []
    for ours, peer in peers.PAIRS:
        ratios = pd.Series({name: figures[f"{ours}_over_{peer}_{name}"] for name in PAPER})
        sentences.append(
            f"On the paper's sets, {METHODS[ours].label} takes {averages(ratios)} times as long as "
            f"{METHODS[peer].label}, and at worst {ratio(ratios.max())} times ({ratios.idxmax()})."
        )
    return " ".join(sentences)


def _functional(figures: Figures) -> str:
    pairs = (
        ("`fit_ensemble`, called plainly", "plain", "`DTELMRegressor().fit`", "estimator"),
        ("`jit(fit_ensemble)`", "jit", "`DTELMRegressor().fit`", "estimator"),
        ("a `vmap` of `fit` over 10 scales", "vmap", "a Python loop", "loop"),
        ("10 members at once, as on an accelerator", "lockstep", "one after another", "in_turn"),
    )
    rows = (
        [work, beside, ratio(figures[f"{ours}_seconds"] / figures[f"{theirs}_seconds"])]
        for work, ours, beside, theirs in pairs
    )
    return table(["work", "beside", "ratio of times"], rows, text_columns=2)


def _one_row(figures: Figures) -> str:
    labels = _labels(figures) | {"catboost": METHODS["catboost"].label}
    return listing(f"{rough(figures[f'{n}_microseconds'])} µs for {labels[n]}" for n in labels)


def _scaling(figures: Figures) -> str:
    sizes = (scaling.FEWER, scaling.MORE)
    fields = (*(f"{rows}_seconds" for rows in sizes), "ratio", "peak_gb")
    rows = (
        [
            label,
            *_cells(figures, (f"{name}_{field}" for field in fields)),
            " and ".join(f"{figures[f'{name}_{rows}_neurons']:.0f}" for rows in sizes),
        ]
        for name, label in _labels(figures).items()
    )
    header = ["method", *(f"{rows:,} rows, s" for rows in sizes), "ratio", "peak, GB", "neurons"]
    return table(header, rows)


def _million(figures: Figures) -> str:
    rows = (
        [
            METHODS[name].label,
            *_cells(figures, [f"fit_{name}_seconds"]),
            *_cells(figures, [f"fit_{name}_mse"], digits=4),
            *_cells(figures, [f"fit_{name}_peak_gb", f"predict_{name}_seconds"]),
            *_cells(figures, [f"predict_{name}_extra_mb"]),
        ]
        for name in ("catboost", *_labels(figures))
    )
    return table(["method", "fit, s", "test MSE", "peak, GB", "predict, s", "extra, MB"], rows)


def _reading(figures: Figures) -> str:
    files = {
        "numbers": "all numbers",
        "mixed": "numbers, text, dates and booleans",
        "semicolons": "the same with decimal commas",
        "identifiers": "a unique text and time in every row",
    }
    fields = ("pandas_seconds", "jelm_seconds", "ratio")
    rows = ([text, *_cells(figures, (f"{n}_{f}" for f in fields))] for n, text in files.items())
    return table(["file", "`pandas.read_csv`, s", "jelm, s", "ratio"], rows)


def _coverage(figures: Figures) -> str:
    ours = _labels(figures)
    cases = [(method, name) for name in coverage.TABLES for method in ours]

    def cell(case: str) -> str:
        return f"{figures[f'{case}_mean_coverage']:.0f} ({figures[f'{case}_least_coverage']:.0f})"

    def worst(field: str, sign: int, digits: int, unit: str) -> str:
        method, name = max(cases, key=lambda case: sign * figures[f"{case[0]}_{case[1]}_{field}"])
        value = figures[f"{method}_{name}_{field}"]
        return f"{value:.{digits}f}{unit} ({OURS[method].label}, {name})"

    rows = ([name, *(cell(f"{method}_{name}") for method in ours)] for name in coverage.TABLES)
    return (
        f"{table(['coverage: mean (least)', *ours.values()], rows)}\n\nThe lowest coverage is "
        f"{worst('least_coverage', -1, 0, '%')} in one seed. The highest root mean squared error "
        f"is {worst('worst_error', 1, 2, ' times that of predicting the mean')}."
    )


def _calibration(figures: Figures) -> str:
    def by_set(field: str, classify: bool) -> pd.Series:
        sets = (name for name, source in DEV.items() if source.classify == classify)
        return pd.Series([figures[f"{field}_{name}"] for name in sets])

    rows = []
    for method, label in _labels(figures).items():
        covered = by_set(f"{method}_coverage", False).agg(["mean", "median", "min", "max"])
        brier = spread(by_set(f"{method}_brier_ratio", True))
        rows.append([label, ", ".join(map("{:.1f}".format, covered)), brier])
    header = ["method", "coverage: mean, median, least, most", "Brier: mean, median, worst"]
    return table(header, rows)


def _amounts(figures: Figures) -> str:
    rows = []
    for kind, cases in amounts.CASES.items():
        ratios = (
            pd.Series([figures[f"{name}_{loss}_{field}"] for name, loss in cases])
            for field in ("loss", "seconds")
        )
        worst = max(cases, key=lambda case: figures[f"{case[0]}_{case[1]}_loss"])
        rows.append([f"{len(cases)} {kind}", *map(spread, ratios), "{}, {}".format(*worst)])
    return table(["cases", "loss", "warm time", "the worst loss is on"], rows)


def _bands(figures: Figures) -> str:
    rows = (
        [name, *(f"{figures[f'{name}_{n}']:.0f}" for n in bands.ROWS)] for name in bands.TARGETS
    )
    header = ["target", *(f"{n:,} rows" for n in bands.ROWS)]
    return f"{table(header, rows)}\n\nThe mean is {np.mean(list(figures.values())):.0f}%."


# Each part is a module of experiments/bench/, and a `$name` in template.md.
PARTS: dict[str, Callable[[Figures], str]] = {
    "first_fit": _first_fit,
    "coverage": _coverage,
    "speed": _speed,
    "breakdown": _breakdown,
    "rule_step": _rule_step,
    "peers": _peers,
    "functional": _functional,
    "one_row": _one_row,
    "scaling": _scaling,
    "million": _million,
    "reading": _reading,
    "calibration": _calibration,
    "amounts": _amounts,
    "bands": _bands,
}
