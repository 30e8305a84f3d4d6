"""From a user's file to labelled rows and a task."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jelm import losses, spelling
from jelm.cli.options import ColumnRoles
from jelm.evaluation import POWERS, TaskName, log, note
from jelm.evaluation.splits import LabelledRows, as_rates, rows_where, usable_rows
from jelm.evaluation.suspects import warn_of_missing_codes, warn_of_suspects
from jelm.evaluation.yardsticks import as_floats
from jelm.spelling import LONG, counted, folded, listed, quoted, spell
from jelm.tables import Habits, Hints, Kind, find_column, read_table
from jelm.training.examples import require_in_range
from jelm.training.odd_rows import is_isolated

MIN_ROWS = 10
MIN_GROUPS = 3  # one to hold out, and two so that the fit can hold one out in its turn
_MOST_CODES = 10  # whole numbers 0, 1, 2, ... are class codes up to this many
_ROWS_PER_CODE = 5
_COUNT = re.compile(r"\d{1,5}$|\d+:\d\d:\d\d")  # 007 or h:mm:ss, but not the date 01022024


@dataclass(frozen=True)
class TrainingFile:
    rows: LabelledRows
    task: TaskName
    why_task: str
    dropped: Sequence[str]
    rows_without_target: int
    habits: Habits
    settings: dict[str, Any]  # of the estimator
    weight: str | None = None  # its name; the rows' weights are multiplied by the exposure


def read_training(path: Path, hints: Hints, roles: ColumnRoles) -> TrainingFile:
    flags = {"--weight": roles.weight, "--group": roles.group, "--time": roles.time}
    flags["--exposure"] = roles.exposure  # in the order of `LabelledRows`
    aside = {flag: name for flag, name in flags.items() if name is not None}
    dropped = roles.drop or []
    # A column that has a role is read even if it is dropped as an input.
    unread = [name for name in dropped if folded(name) not in map(folded, aside.values())]
    frame = _read(path, hints, roles, unread)

    def column(name: str) -> pd.Series:
        return frame[find_column(name, list(frame.columns))]

    target, found = column(roles.target), {flag: column(name) for flag, name in aside.items()}
    for flag in found:
        if found[flag].name == target.name:
            raise ValueError(f"{quoted(target.name)} cannot be both --target and {flag}")
    not_inputs = [roles.target, roles.group, roles.weight, roles.exposure]
    not_inputs += set(dropped) - set(unread)
    inputs = frame.drop(columns=[column(name).name for name in not_inputs if name is not None])
    if inputs.columns.empty:
        raise ValueError(f"there is no column left to predict {quoted(target.name)} from")

    rows = LabelledRows(inputs, target, *map(found.get, flags))
    na_is_label = folded(roles.target) in map(folded, roles.text or ())
    na_advice = f" (if NA is a label, pass --text {quoted(target.name)})"
    rows, without_target = usable_rows(rows, na_is_label, na_advice)
    _check_target(rows.target)
    task, why_task = (roles.task, "as asked") if roles.task else _infer_task(rows.target)
    if task is TaskName.CLASSIFICATION:
        rows = replace(rows, target=_labels(rows.target))
    if rows.group is not None:
        rows = replace(rows, group=_group_codes(rows.group))
    if rows.time is not None:
        rows = replace(rows, time=_checked_time(rows.time, roles))
    warn_of_missing_codes(pd.concat([rows.target, rows.inputs], axis=1))
    warn_of_suspects(rows, task is TaskName.CLASSIFICATION)
    settings: dict[str, Any] = {"min_frequency": roles.min_frequency}
    if roles.loss is not None:
        settings |= {"loss": roles.loss.value, "quantile": roles.quantile or 0.5}
        check_range(roles.loss, rows.target)
    weight = roles.weight and str(found["--weight"].name)
    facts = why_task, dropped, without_target, frame.attrs["habits"]
    return TrainingFile(as_rates(rows), task, *facts, settings, weight)


def check_range(loss: str | None, target: pd.Series) -> None:
    """Refuse a target that a loss with a log link cannot take, by its row in the file."""
    if loss in POWERS:
        values = target.to_numpy()[:, None]
        require_in_range(getattr(losses, loss)(), values, target.index, quoted(target.name))


def _read(path: Path, hints: Hints, roles: ColumnRoles, drop: Sequence[str]) -> pd.DataFrame:
    """The table. It is read twice if only its values show how to read the target or the time."""

    def read(revised: dict[str, Kind]) -> pd.DataFrame:
        if revised and not path.is_file():
            name, kind = next(iter(revised.items()))
            raise ValueError(f"reading column {quoted(name)} from a pipe needs --{kind.value}")
        return read_table(path, hints, kinds=_kinds(roles) | revised, drop=drop)

    frame = read({})
    if roles.time is not None:
        time = frame[find_column(roles.time, list(frame.columns))]
        if time.dtype == "category" and spelling.are_seasons(time.cat.categories):
            frame = read({roles.time: Kind.NUMBER})
        elif time.dtype == np.float64 and time.nunique() > 1:
            times = time.dropna().to_numpy()
            if spelling.are_digit_dates(np.unique(times), str(time.name)):
                frame[time.name] = spelling.from_digits(time.to_numpy())
    target = frame[find_column(roles.target, list(frame.columns))]
    if target.dtype == np.float64 and target.abs().max() >= LONG:
        few = roles.task is None and target.nunique() <= _MOST_CODES
        if few or roles.task is TaskName.CLASSIFICATION:
            labels = read({roles.target: Kind.TEXT})[target.name].where(target.notna())
            if any(sum(map(str.isdecimal, label)) > 15 for label in labels.cat.categories):
                frame[target.name] = labels  # or else they were written as 1e20, and are exact
    return frame


def _kinds(roles: ColumnRoles) -> dict[str, Kind | None]:
    texts = roles.text or ()
    numbers = [*(roles.number or ()), *filter(None, [roles.weight, roles.exposure])]
    if roles.task is TaskName.REGRESSION:
        numbers.append(roles.target)
    if both := [name for name in texts if folded(name) in map(folded, numbers)]:
        raise ValueError(f"column {quoted(both[0])} cannot be both text and numbers")
    # Groups are text: as numbers, long keys would lose their last digits and merge.
    implied = [(roles.group, Kind.TEXT), (roles.time, None), (roles.target, None)]
    kinds = {name: kind for name, kind in implied if name is not None}
    return kinds | dict.fromkeys(texts, Kind.TEXT) | dict.fromkeys(numbers, Kind.NUMBER)


def _group_codes(group: pd.Series) -> pd.Series:
    name, blank = quoted(group.name), group.isna()
    if group.nunique() < MIN_GROUPS:
        needs = f"holding out whole groups takes at least {MIN_GROUPS}"
        raise ValueError(f"--group {name} has {counted(group.nunique(), 'group')}, and {needs}")
    if blank.any():
        why = "they may belong together, so they count as one group"
        log.warning(f"--group {name} is blank in {rows_where(blank)}: {why}")
    elif group.is_unique:
        log.warning(f"--group {name} differs in every row, so it keeps no rows together")
    return pd.Series(pd.factorize(group, use_na_sentinel=False)[0], group.index, name=group.name)


def _check_target(target: pd.Series) -> None:
    name = quoted(target.name)
    if len(target) < MIN_ROWS:
        needs = f"fitting and scoring a model takes at least {MIN_ROWS}"
        raise ValueError(f"{name} has a value in {counted(len(target), 'row')}; {needs}")
    if target.dtype.kind == "M":
        raise ValueError(f"{name} holds dates; a target is a label or a number, such as days until")
    if target.nunique() == 1:
        only = quoted(spell(target.iloc[0]))
        raise ValueError(f"{name} is {only} in every row, so there is nothing to learn")


def _infer_task(target: pd.Series) -> tuple[TaskName, str]:
    if target.dtype != np.float64:
        return TaskName.CLASSIFICATION, "it holds labels"
    values = np.unique(target)
    if len(values) == 2:
        return TaskName.CLASSIFICATION, "it has two values; --task regression overrides this"
    few = len(values) <= min(_MOST_CODES, len(target) / _ROWS_PER_CODE)
    if few and values[0] in (-1, 0, 1) and (np.diff(values) == 1).all():
        why = f"it holds the codes {values[0]:.0f} to {values[-1]:.0f}; --task regression overrides"
        counts = ", and if they are counts, pass --loss poisson" if values[0] >= 0 else ""
        return TaskName.CLASSIFICATION, f"{why} this{counts}"
    if few:
        return TaskName.REGRESSION, f"it holds {len(values)} numbers; see --task classification"
    return TaskName.REGRESSION, "it holds numbers"


def _labels(target: pd.Series) -> pd.Series:
    """Labels that print as the user wrote them: 1, not 1.0."""
    classes = target.nunique()
    if classes > len(target) / 2:
        raise ValueError(
            f"{quoted(target.name)} has {classes:,} different values in {len(target):,} rows, "
            "too many to be classes. If they are quantities, pass --task regression"
        )
    if target.dtype == "boolean":
        return target.astype(bool)
    if target.dtype == np.float64 and (target % 1 == 0).all() and target.abs().max() < LONG:
        return target.astype(np.int64)
    return target.map(spell).astype(object)


def _checked_time(time: pd.Series, roles: ColumnRoles) -> pd.Series:
    """The column that puts the rows in order, less any value that is too far out to be true."""
    name, blank = quoted(time.name), time.isna()
    if time.dtype.kind not in "fM" and not blank.all():
        raise ValueError(
            f"--time {name} must hold dates or numbers, but is read as labels, such as "
            f"{quoted(example := str(time.dropna().iloc[0]))}. Write them as 2024-01-31, 2024-01, "
            "2024-Q1 or 2024-W05"
            + (f", or pass --number {name} if they rise with time" if _COUNT.match(example) else "")
        )
    if time.nunique() < 2:
        raise ValueError(f"--time {name} has no two different values, so the rows have no order")
    as_asked = folded(str(time.name)) in map(folded, roles.number or ())
    if time.dtype == np.float64 and not as_asked and _may_be_months(time.dropna().unique()):
        raise ValueError(
            f"--time {name} has numbers such as {spell(time.max())}, which as months would sort "
            f"wrongly: write them as 2024-01, or pass --number {name} if they rise with time"
        )
    if blank.any():
        outcome = "they take no part in the scores, but a saved model learns from them"
        log.warning(f"--time {name} is blank in {rows_where(blank)}: {outcome}")
    if (far := is_isolated(as_floats(time))).any():
        log.warning(
            f"--time {name} is far from its other values in row {time.index[far][0]}, where it is "
            f"{spell(time[far].iloc[0])}: such rows take no part in the scores"
        )
    return time.mask(far)


def _may_be_months(times: NDArray[np.float64]) -> bool:
    """Whether distinct numbers are like months that do not sort as numbers do."""
    fractions = np.unique(np.round(times % 1, 6))
    if times.min() >= 1 and times.max() < 13:  # 01.20 to 12.23
        return bool(2 <= len(fractions) <= len(times) / 2 and np.ptp(fractions) < 0.4)
    # 2023.9 before 2023.11
    return {0.9, 0.11} <= set(fractions) <= {float(f"0.{month}") for month in range(1, 13)}


def constrained(
    training: TrainingFile, file: Path, increasing: Sequence[str], decreasing: Sequence[str]
) -> TrainingFile:
    """With the constraints, and with each constrained text column in its order."""
    inputs, signs = training.rows.inputs.copy(deep=False), dict[str, int]()
    for flag, sign, requests in (("--increasing", 1, increasing), ("--decreasing", -1, decreasing)):
        for request in requests:
            name, order = _parse(request, list(inputs.columns))
            if signs.setdefault(name, sign) != sign:
                raise ValueError(f"{quoted(name)} cannot be both --increasing and --decreasing")
            if inputs[name].dtype == "category":
                inputs[name] = _ordered(inputs[name], order or _stored_order(file, name), flag)
            elif order:
                raise ValueError(f"{flag} {quoted(name)} takes no order, since it is not text")
    if training.task is TaskName.CLASSIFICATION:
        if (count := training.rows.target.nunique()) > 2:
            raise ValueError(f"a constraint needs two classes or numbers, not {count} classes")
        note(f"the constraints are on the probability of {quoted(training.rows.target.max())}")
    settings = training.settings | {"monotonic_cst": signs}
    return replace(training, rows=replace(training.rows, inputs=inputs), settings=settings)


def _parse(request: str, columns: list[str]) -> tuple[str, list[str]]:
    """COL, or COL=LABEL,LABEL. A name or a label may hold = too, so the longest name wins."""
    known = set(map(folded, columns))
    ends = [place for place, mark in enumerate(request + "=") if mark == "="]
    end = max((end for end in ends if folded(request[:end]) in known), default=ends[0])
    labels = next(csv.reader([request[end + 1 :].replace("\n", " ")], skipinitialspace=True), [])
    return find_column(request[:end], columns), labels


def _stored_order(file: Path, name: str) -> list[str]:
    """Of the formats, only Parquet can say that labels have an order."""
    if file.suffix.lower() != ".parquet":
        return []
    import pyarrow.parquet as pq

    fields = [field for field in pq.read_schema(file) if folded(field.name) == folded(name)]
    if len(fields) != 1 or not getattr(fields[0].type, "ordered", False):
        return []
    stored = pd.read_parquet(file, columns=[fields[0].name]).iloc[:, 0]
    return [spell(label).strip() for label in stored.cat.categories]


def _ordered(column: pd.Series, order: list[str], flag: str) -> pd.Series:
    name, labels = quoted(column.name), sorted(column.dropna().unique())
    if not order:
        example = quoted(f"{column.name}={','.join(labels[:3])}{',…' * (len(labels) > 3)}", 200)
        advice = f"list them from lowest to highest, as in {flag} {example}"
        raise ValueError(f"{name} holds labels, so {advice}")
    if len(set(order)) < len(order):
        raise ValueError(f"the order for {name} lists a label twice")
    if absent := [label for label in labels if label not in order]:
        raise ValueError(f"the order for {name} must list every label, and lacks {listed(absent)}")
    return column.cat.set_categories(order, ordered=True)
