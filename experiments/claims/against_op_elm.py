"""Is the ensemble at least as accurate as OP-ELM, in a similar time?"""

import numpy as np
import pandas as pd

from experiments.claims.claim import Claim, Finding, Results, table_runs
from experiments.published import PUBLISHED
from experiments.reports import figures
from experiments.reports.markdown import averages, number, ratio, rough

MEMBERS = 50
AS_GOOD = 1.02
SIMILAR = 3


def judge(dt_elm: Results, op_elm: Results) -> Finding:
    error = _errors(dt_elm) / _errors(op_elm)
    time = _warm_seconds(dt_elm) / _warm_seconds(op_elm)
    printed = PUBLISHED["seconds"].unstack("method").loc[time.index]
    times = pd.DataFrame(
        {
            "time": time,
            "time of one member": time / MEMBERS,
            "published time": printed["dt-elm"] / printed["op-elm"],
        }
    )
    figure, (left, right) = figures.panels(2)
    figures.dots(left, error.to_frame("error"), "error of the ensemble / of OP-ELM")
    figures.dots(right, times, "time / OP-ELM's")
    return Finding(
        {
            f"The ensemble's error is at most {AS_GOOD} times OP-ELM's": error <= AS_GOOD,
            f"The ensemble's time is at most {SIMILAR} times OP-ELM's": time <= SIMILAR,
        },
        f"The ensemble has {averages(error)} times OP-ELM's MSE or share of misclassified rows, "
        f"and takes {averages(time, rough)} times its warm CPU time.",
        pd.concat([error.map(ratio).rename("error"), times.map(number, digits=2)], axis="columns"),
        figure,
    )


def _errors(results: Results) -> pd.Series:
    def error(record: dict[str, float]) -> float:
        return 100 - record["accuracy"] if "accuracy" in record else record["loss"]

    return pd.Series({name: np.mean([*map(error, rows)]) for name, rows in results.records.items()})


def _warm_seconds(results: Results) -> pd.Series:
    seconds = {
        name: pd.Series([row["cpu_seconds"] for row in rows if not row.get("first", True)]).median()
        for name, rows in results.records.items()
    }
    return pd.Series(seconds, dtype=float)


CLAIM = Claim(
    "against-op-elm",
    "6. At least as good as OP-ELM, in a similar time",
    (table_runs("dt-elm"), table_runs("op-elm")),
    judge,
    divides_times=True,
)
