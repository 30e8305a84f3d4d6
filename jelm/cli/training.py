"""From a user's file to inputs, a target and a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from jelm.cli.messages import Refusal, log
from jelm.cli.options import TaskName
from jelm.cli.suspects import warn_of_suspects
from jelm.tables import Habits, Hints, Kind, counted, find_column, folded, quoted, read_table, spell

MIN_ROWS = 10
_MOST_CODES = 10  # whole numbers 0, 1, 2, ... are class codes up to this many
_ROWS_PER_CODE = 5


@dataclass(frozen=True)
class Training:
    inputs: pd.DataFrame
    target: pd.Series
    task: TaskName
    why_task: str
    dropped: Sequence[str]
    rows_without_target: int
    habits: Habits


def read_training(
    path: Path,
    hints: Hints,
    target: str,
    task: TaskName | None,
    drop: Sequence[str],
    text: Sequence[str],
    number: Sequence[str],
) -> Training:
    if task is TaskName.REGRESSION:
        number = [*number, target]
    frame = read_table(path, hints, kinds=_kinds(target, text, number), drop=drop)
    target_column = frame[find_column(target, list(frame.columns))]
    inputs = frame.drop(columns=target_column.name)
    if inputs.columns.empty:
        raise Refusal(f"there is no column besides {quoted(target_column.name)} to predict it from")

    known = _has_value(target_column, verbatim=folded(target) in map(folded, text))
    values = target_column[known]
    _check_target(values)
    why_task = "as asked"
    if task is None:
        task, why_task = _infer_task(values)
    if task is TaskName.CLASSIFICATION:
        values = _labels(values)
    inputs = inputs[known]
    warn_of_suspects(inputs, values, task is TaskName.CLASSIFICATION)
    return Training(
        inputs, values, task, why_task, drop, int((~known).sum()), frame.attrs["habits"]
    )


def _kinds(target: str, text: Sequence[str], number: Sequence[str]) -> dict[str, Kind | None]:
    numbers = {folded(name) for name in number}
    if both := [name for name in text if folded(name) in numbers]:
        raise Refusal(f"column {quoted(both[0])} cannot be both text and numbers")
    return {target: None} | dict.fromkeys(text, Kind.TEXT) | dict.fromkeys(number, Kind.NUMBER)


def _has_value(target: pd.Series, verbatim: bool) -> pd.Series:
    # R writes NA for a missing label. As an input it is one more category, which does no harm.
    written_na = target.isin(() if verbatim or target.dtype != "category" else ["NA"])
    absent = target.isna() | written_na
    if absent.any():
        name = quoted(target.name)
        log.warning(
            f"left out {counted(int(absent.sum()), 'row')} without a value of {name}, "
            f"the first being row {absent.idxmax()}"
            + (f" (if NA is a label, pass --text {name})" if written_na.any() else "")
        )
    return ~absent


def _check_target(target: pd.Series) -> None:
    name = quoted(target.name)
    if len(target) < MIN_ROWS:
        raise Refusal(
            f"{name} has a value in {counted(len(target), 'row')}; "
            f"fitting and scoring a model takes at least {MIN_ROWS}"
        )
    if target.dtype.kind == "M":
        raise Refusal(f"{name} holds dates; a target is a number, such as days until, or a label")
    if target.nunique() == 1:
        only = quoted(spell(target.iloc[0]))
        raise Refusal(f"{name} is {only} in every row, so there is nothing to learn")


def _infer_task(target: pd.Series) -> tuple[TaskName, str]:
    if target.dtype != np.float64:
        return TaskName.CLASSIFICATION, "it holds labels"
    values = np.unique(target)
    if len(values) == 2:
        return TaskName.CLASSIFICATION, "it has two values; --task regression overrides this"
    few = len(values) <= min(_MOST_CODES, len(target) / _ROWS_PER_CODE)
    if few and values[0] in (-1, 0, 1) and (np.diff(values) == 1).all():
        span = f"{values[0]:.0f} to {values[-1]:.0f}"
        return (
            TaskName.CLASSIFICATION,
            f"it holds the codes {span}; --task regression overrides this",
        )
    if few:
        return TaskName.REGRESSION, f"it holds {len(values)} numbers; see --task classification"
    return TaskName.REGRESSION, "it holds numbers"


def _labels(target: pd.Series) -> pd.Series:
    """Labels that print as the user wrote them: 1, not 1.0."""
    classes = target.nunique()
    if classes > len(target) / 2:
        raise Refusal(
            f"{quoted(target.name)} has {classes:,} different values in {len(target):,} rows, "
            "too many to be classes. If they are quantities, pass --task regression"
        )
    if target.dtype == "boolean":
        return target.astype(bool)
    if target.dtype == np.float64 and (target % 1 == 0).all() and target.abs().max() < 2**53:
        return target.astype(np.int64)
    return target.map(spell).astype(object)
