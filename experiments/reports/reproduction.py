"""The whole of docs/reproduction.md."""

from collections.abc import Iterable

import pandas as pd

from experiments import environment
from experiments.claims import CLAIMS
from experiments.datasets import PAPER
from experiments.methods import METHODS
from experiments.plans import REPRODUCTION
from experiments.published import PUBLISHED
from experiments.reports import paper_tables, provenance, verdicts
from experiments.reports.markdown import (
    as_printed,
    fill,
    geometric_mean,
    number,
    ratio,
    table,
)
from experiments.store import Store

TOLERANCE = 1.15


def page(findings: verdicts.Findings, store: Store) -> str:
    ours = REPRODUCTION.summary(store)
    regressions = PUBLISHED[PUBLISHED["metric"] == "mse"].join(ours[["score", "score_std"]])
    regressions["excess"] = regressions["score"] / regressions["mean"]
    claim_series = {e.series for claim in CLAIMS.values() for e in claim.experiments}
    run_series = {REPRODUCTION.series(method) for method in REPRODUCTION.methods}
    tables = provenance.commit_of_each(REPRODUCTION, store).values()
    commits = {"Tables 5.2 to 5.4": environment.require_one("commit", tables, "the three tables")}
    commits |= {f"claim {claim.title.split('.')[0]}": claim.commit(store) for claim in findings}
    text = fill(
        "reproduction",
        commits=provenance.commits(commits),
        verdicts=verdicts.overview(findings),
        tables=paper_tables.section(REPRODUCTION, store),
        agreement=_agreement(regressions),
        tolerance=f"{TOLERANCE - 1:.0%}",
        shortfalls=_above_published(regressions, store),
        toolbox=_against_toolbox(ours),
        claims=verdicts.section(findings),
        worse_than_constant=_worse_than_constant(regressions, ours),
        wide_deviations=_wide_deviations(regressions),
        provenance=provenance.section(REPRODUCTION, store),
        run_minutes=_cpu_minutes(run_series, store),
        claim_minutes=_cpu_minutes(claim_series - run_series, store),
    )
    return text + "\n"


def _agreement(regressions: pd.DataFrame) -> str:
    excess = regressions["excess"].unstack("method")
    rows = (
        [
            METHODS[method].label,
            ratio(geometric_mean(excess[method].drop("ailerons"))),
            f"{ratio(excess[method].max())} ({excess[method].idxmax()})",
        ]
        for method in PUBLISHED.index.unique("method")
    )
    return table(
        ["method", "geometric mean, without Ailerons", "highest of the six regressions"], rows
    )


def _above_published(regressions: pd.DataFrame, store: Store) -> str:
    """Each miss, with the evidence on whether the luck of the splits could account for it."""
    by_split = REPRODUCTION.runs(store).groupby(["dataset", "method"])["score"]
    lines = []
    for row in regressions[regressions["excess"] > TOLERANCE].reset_index().to_dict("records"):
        means, own = (
            by_split.mean()[row["dataset"]],
            by_split.get_group((row["dataset"], row["method"])),
        )
        lines.append(
            f"- **{METHODS[row['method']].label} on {row['dataset']}:** {number(row['score'])} "
            f"against {as_printed(row['mean'])}. Its splits range from {number(own.min())} to "
            f"{number(own.max())}, and the standard error of their mean is "
            f"{number(own.std() / len(own) ** 0.5, 2)}. The lowest mean of any method here is "
            f"{number(means.min())} ({METHODS[str(means.idxmin())].label})."
        )
    return "\n".join(lines) or "- None."


def _against_toolbox(ours: pd.DataFrame) -> str:
    error = ours["score"].unstack("method")
    error = error.loc[PUBLISHED[PUBLISHED["metric"] == "mse"].index.unique("dataset")]
    return (
        f"jelm's OP-ELM has {ratio(geometric_mean(error['op-elm'] / error['hpelm']))} times the "
        "MSE of hpelm's, as a geometric mean over the six regressions."
    )


def _worse_than_constant(regressions: pd.DataFrame, ours: pd.DataFrame) -> str:
    constant = ours["score"]["constant"]
    rows = (
        [
            METHODS[row["method"]].label,
            row["dataset"],
            as_printed(row["mean"]),
            number(constant[row["dataset"]]),
            number(row["score"]),
        ]
        for row in regressions.reset_index().to_dict("records")
        if row["mean"] > constant[row["dataset"]]
    )
    header = ["method", "set", "published MSE", "predicting the mean", "the method here"]
    return table(header, rows, text_columns=2)


def _wide_deviations(regressions: pd.DataFrame) -> str:
    ensemble = regressions.xs("dt-elm")
    printed, here = ensemble["std"] / ensemble["mean"], ensemble["score_std"] / ensemble["score"]
    return (
        f"Ensemble DT-ELM's standard deviations on the regressions are {ratio(printed.min())} to "
        f"{ratio(printed.max())} times its means. Ours are {ratio(here.min())} to "
        f"{ratio(here.max())} times."
    )


def _cpu_minutes(names: Iterable[str], store: Store) -> int:
    records = (record for name in names for record in store.read(name).values())
    seconds: float = sum(r.get("cpu_seconds", 0) for r in records if r["dataset"] in PAPER)
    return round(seconds / 60)
