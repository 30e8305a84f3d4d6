"""From a user's file to labelled rows and a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from jelm.cli.evaluation.labelled import LabelledRows, usable_rows
from jelm.cli.evaluation.missing_codes import warn_of_missing_codes
from jelm.cli.evaluation.suspects import warn_of_suspects
from jelm.cli.evaluation.time_column import check_time
from jelm.cli.options import ColumnRoles, TaskName
from jelm.cli.output.messages import Refusal, log
from jelm.iso_dates import are_seasons
from jelm.tables import (
    LONG,
    Habits,
    Hints,
    Kind,
    counted,
    find_column,
    folded,
    quoted,
    read_table,
    spell,
)

MIN_ROWS = 10
MIN_GROUPS = 3  # one to hold out, and two so that the fit can hold one out in its turn
_MOST_CODES = 10  # whole numbers 0, 1, 2, ... are class codes up to this many
_ROWS_PER_CODE = 5


@dataclass(frozen=True)
class TrainingFile:
    rows: LabelledRows
    task: TaskName
    why_task: str
    dropped: Sequence[str]
    rows_without_target: int
    habits: Habits
    monotonic: dict[str, int] | None = None  # by column: 1 for increasing, -1 for decreasing


def read_training(path: Path, hints: Hints, roles: ColumnRoles) -> TrainingFile:
    flags = {"--group": roles.group, "--time": roles.time, "--weight": roles.weight}
    aside = {flag: name for flag, name in flags.items() if name is not None}
    # A column that has a role is read even if it is dropped as an input.
    unread = [name for name in roles.drop if folded(name) not in map(folded, aside.values())]
    frame = _read(path, hints, roles, unread)

    def column(name: str) -> pd.Series:
        return frame[find_column(name, list(frame.columns))]

    target, found = column(roles.target), {flag: column(name) for flag, name in aside.items()}
    for flag in found:
        if found[flag].name == target.name:
            raise Refusal(f"{quoted(target.name)} cannot be both --target and {flag}")
    not_inputs = [roles.target, roles.group, roles.weight, *set(roles.drop) - set(unread)]
    inputs = frame.drop(columns=[column(name).name for name in not_inputs if name is not None])
    if inputs.columns.empty:
        raise Refusal(f"there is no column left to predict {quoted(target.name)} from")

    rows, without_target = usable_rows(
        LabelledRows(inputs, target, *map(found.get, ("--weight", "--group", "--time"))),
        na_is_label=folded(roles.target) in map(folded, roles.text),
        na_advice=f" (if NA is a label, pass --text {quoted(target.name)})",
    )
    _check_target(rows.target)
    task, why_task = (roles.task, "as asked") if roles.task else _infer_task(rows.target)
    if task is TaskName.CLASSIFICATION:
        rows = replace(rows, target=_labels(rows.target))
    if rows.group is not None:
        rows = replace(rows, group=_group_codes(rows.group))
    if rows.time is not None:
        check_time(rows.time)
    warn_of_missing_codes(pd.concat([rows.target, rows.inputs], axis=1))
    warn_of_suspects(rows, task is TaskName.CLASSIFICATION)
    return TrainingFile(rows, task, why_task, roles.drop, without_target, frame.attrs["habits"])


def _read(path: Path, hints: Hints, roles: ColumnRoles, drop: Sequence[str]) -> pd.DataFrame:
    """The table. It is read twice if only its values show how to read the target or the time."""

    def read(revised: dict[str, Kind]) -> pd.DataFrame:
        if revised and not path.is_file():
            name, kind = next(iter(revised.items()))
            raise Refusal(f"reading column {quoted(name)} from a pipe needs --{kind.value} for it")
        return read_table(path, hints, kinds=_kinds(roles) | revised, drop=drop)

    frame = read({})
    if roles.time is not None:
        time = frame[find_column(roles.time, list(frame.columns))]
        if time.dtype == "category" and are_seasons(time.cat.categories):
            frame = read({roles.time: Kind.NUMBER})
    target = frame[find_column(roles.target, list(frame.columns))]
    if target.dtype == np.float64 and target.abs().max() >= LONG:
        few = roles.task is None and target.nunique() <= _MOST_CODES
        if few or roles.task is TaskName.CLASSIFICATION:
            labels = read({roles.target: Kind.TEXT})[target.name].where(target.notna())
            if any(sum(map(str.isdecimal, label)) > 15 for label in labels.cat.categories):
                frame[target.name] = labels  # or else they were written as 1e20, and are exact
    return frame


def _kinds(roles: ColumnRoles) -> dict[str, Kind | None]:
    numbers = [*roles.number, *filter(None, [roles.weight])]
    if roles.task is TaskName.REGRESSION:
        numbers.append(roles.target)
    if both := [name for name in roles.text if folded(name) in map(folded, numbers)]:
        raise Refusal(f"column {quoted(both[0])} cannot be both text and numbers")
    # Groups are text: as numbers, long keys would lose their last digits and merge.
    implied = [(roles.group, Kind.TEXT), (roles.time, None), (roles.target, None)]
    return (
        {name: kind for name, kind in implied if name is not None}
        | dict.fromkeys(roles.text, Kind.TEXT)
        | dict.fromkeys(numbers, Kind.NUMBER)
    )


def _group_codes(group: pd.Series) -> pd.Series:
    name, blank = quoted(group.name), group.isna()
    if group.nunique() < MIN_GROUPS:
        raise Refusal(
            f"--group {name} has {counted(group.nunique(), 'group')}, and holding out whole "
            f"groups takes at least {MIN_GROUPS}"
        )
    if blank.any():
        log.warning(
            f"--group {name} is blank in {counted(int(blank.sum()), 'row')}, the first being row "
            f"{blank.idxmax()}: they may belong together, so they count as one group"
        )
    elif group.is_unique:
        log.warning(f"--group {name} differs in every row, so it keeps no rows together")
    return pd.Series(pd.factorize(group, use_na_sentinel=False)[0], group.index, name=group.name)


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
    if target.dtype == np.float64 and (target % 1 == 0).all() and target.abs().max() < LONG:
        return target.astype(np.int64)
    return target.map(spell).astype(object)
