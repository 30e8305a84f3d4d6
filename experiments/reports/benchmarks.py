"""The whole of docs/benchmarks.md: a table for each part of `make bench`."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from experiments.bench import breakdown, coverage, first_fit, peers, scaling, speed
from experiments.bench.measure import Figures
from experiments.datasets import DEV, PAPER
from experiments.methods import METHODS, OURS
from experiments.reports import provenance
from experiments.reports.markdown import fill, geometric_mean, number, ratio, table
from experiments.store import Record, Store

_LABELS = [learner.label for learner in OURS.values()]


def page(store: Store) -> str:
    results = store.benchmarks()
    latest = max(results.values(), key=lambda result: result.get("finished", ""), default=None)
    machines = dict.fromkeys(provenance.describe(r["environment"]) for r in results.values())

    def section(part: str) -> str:
        if latest is None or part not in results:
            return f'No figures are saved. `make bench ARGS="--parts {part}"` measures them.'
        result = results[part]
        machine = 1 + list(machines).index(provenance.describe(result["environment"]))
        return f"{_caption(result, latest, machine)}\n\n{PARTS[part](result['figures'])}"

    text = fill(
        "benchmarks",
        **{part: section(part) for part in PARTS},
        seeds=coverage.SEEDS,
        machines="\n".join(f"{i}. {line}" for i, line in enumerate(machines, start=1)),
    )
    return text + "\n"


def _caption(result: Record, latest: Record, machine: int) -> str:
    commit = result["environment"]["commit"]
    caption = f"Measured at commit `{commit}`, on [machine {machine}](#machines)."
    current = "finished" in result and commit == latest["environment"]["commit"]
    return caption if current else f"{caption} **jelm has changed since.**"


def _cells(figures: Figures, names: Iterable[str], digits: int = 2) -> list[str]:
    return [number(figures.get(name, math.nan), digits) for name in names]


def _first_fit(figures: Figures) -> str:
    rows = []
    for name, methods in first_fit.CASES.items():
        peer = figures[f"{name}_catboost_empty"]
        for method in (method for method in methods if method in OURS):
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
    header = ["set", "a member, ms", "floor, ms", *(stage.replace("_", " ") for stage in stages)]
    return (
        f"{table(header, rows)}\n\nThat core multiplies matrices at "
        f"{figures['product_gflops']:.0f} GFLOP/s, and takes "
        f"{figures['sigmoids_per_nanosecond']:.1f} sigmoids a nanosecond."
    )


def _peers(figures: Figures) -> str:
    rows = []
    for ours, peer in peers.PAIRS:
        ratios = {name: figures[f"{ours}_over_{peer}_{name}"] for name in PAPER}
        ranked = sorted(ratios, key=ratios.__getitem__)
        rows.append(
            [
                *(METHODS[ours].label, METHODS[peer].label),
                ratio(geometric_mean(ratios.values())),
                ratio(float(np.median(list(ratios.values())))),
                *(f"{ratio(ratios[name])} ({name})" for name in (ranked[0], ranked[-1])),
            ]
        )
    header = ["method", "peer", "geometric mean", "median", "best", "worst"]
    return table(header, rows, text_columns=2)


def _functional(figures: Figures) -> str:
    races = (
        ("`fit_ensemble`, called plainly", "plain", "`DTELMRegressor().fit`", "estimator"),
        ("`jit(fit_ensemble)`", "jit", "`DTELMRegressor().fit`", "estimator"),
        ("a `vmap` of `fit` over 10 scales", "vmap", "a Python loop", "loop"),
        ("10 members in lockstep, as on an accelerator", "lockstep", "the same in turn", "in_turn"),
    )
    rows = (
        [work, beside, ratio(figures[f"{ours}_seconds"] / figures[f"{theirs}_seconds"])]
        for work, ours, beside, theirs in races
    )
    return table(["work", "beside", "ratio of times"], rows, text_columns=2)


def _one_row(figures: Figures) -> str:
    cells = _cells(figures, (f"{name}_microseconds" for name in (*OURS, "catboost")))
    return table(["", *_LABELS, "CatBoost"], [["µs", *cells]])


def _scaling(figures: Figures) -> str:
    sizes = (scaling.FEWER, scaling.MORE)
    fields = (*(f"{rows}_seconds" for rows in sizes), "ratio", "peak_gb")
    rows = (
        [
            learner.label,
            *_cells(figures, (f"{name}_{field}" for field in fields)),
            " and ".join(f"{figures[f'{name}_{rows}_neurons']:.0f}" for rows in sizes),
        ]
        for name, learner in OURS.items()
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
        for name in ("catboost", *OURS)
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
    cases = [(method, name) for name in coverage.TABLES for method in OURS]

    def grid(corner: str, usual: str, extreme: str, digits: int) -> str:
        def cell(prefix: str) -> str:
            first, second = (figures[f"{prefix}_{field}"] for field in (usual, extreme))
            return f"{first:.{digits}f} ({second:.{digits}f})"

        rows = ([name, *(cell(f"{method}_{name}") for method in OURS)] for name in coverage.TABLES)
        return table([corner, *_LABELS], rows)

    def worst(field: str, sign: int, digits: int, unit: str) -> str:
        method, name = max(cases, key=lambda case: sign * figures[f"{case[0]}_{case[1]}_{field}"])
        value = figures[f"{method}_{name}_{field}"]
        return f"{value:.{digits}f}{unit} ({OURS[method].label}, {name})"

    return "\n\n".join(
        [
            f"**The worst cases.** The lowest coverage is {worst('mean_coverage', -1, 0, '%')} as "
            f"a mean over the seeds, and {worst('least_coverage', -1, 0, '%')} in one seed. The "
            f"highest RMSE in one seed is {worst('worst_error', 1, 2, ' times the trivial one')}.",
            grid("% covered: mean (least)", "mean_coverage", "least_coverage", 0),
            grid("RMSE / trivial: median (worst)", "median_error", "worst_error", 2),
        ]
    )


def _calibration(figures: Figures) -> str:
    def grid(corner: str, field: str, classify: bool, digits: int) -> str:
        sets = [name for name, source in DEV.items() if source.classify == classify]
        rows = (
            [name, *(f"{figures[f'{method}_{field}_{name}']:.{digits}f}" for method in OURS)]
            for name in sets
        )
        return table([corner, *_LABELS], rows)

    covered = grid("% covered", "coverage", False, 1)
    return f"{covered}\n\n{grid('Brier score / logistic', 'brier_ratio', True, 2)}"


# Each part is a module of experiments/bench/, and a `$name` in pages/benchmarks.md.
PARTS: dict[str, Callable[[Figures], str]] = {
    "first_fit": _first_fit,
    "coverage": _coverage,
    "speed": _speed,
    "breakdown": _breakdown,
    "peers": _peers,
    "functional": _functional,
    "one_row": _one_row,
    "scaling": _scaling,
    "million": _million,
    "reading": _reading,
    "calibration": _calibration,
}
