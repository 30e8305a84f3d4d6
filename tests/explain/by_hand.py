"""Work out a scorecard's answers from its printed rules alone, as a reader would."""

import calendar
import operator
import re

import numpy as np
import pandas as pd

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_PART = r"(?:the (time|weekday|day of the year) of )?"


def add_up(model, rows, known=()):
    """For each output, the intercept plus each rule's effect times its value."""
    rules = model.rules_
    effects = rules.filter(like="effect_") if "output" in rules else rules[["effect"]]
    values = np.reshape([value_of(text, rows, known) for text in rules["rule"]], (-1, len(rows)))
    return np.atleast_1d(model.intercept_)[:, None] + effects.to_numpy().T @ values


def value_of(rule, rows, known=()):
    quoted = [text.replace('""', '"') for text in _QUOTED.findall(rule)]
    numbers = iter(range(len(quoted)))
    conditions = _QUOTED.sub(lambda _: f"§{next(numbers)}", rule).split(" and ")
    return np.prod([_condition(each, rows, quoted, known) for each in conditions], axis=0)


def _condition(text, rows, quoted, known):
    or_missing, text = text.endswith(" (or missing)"), text.removesuffix(" (or missing)")
    names = "|".join(map(re.escape, rows))
    stretch, part, name, test = re.fullmatch(
        rf"(each \w+ of )?{_PART}({names}) (.*)", text
    ).groups()
    cells, blank = rows[name], rows[name].isna().to_numpy()
    if test in ("is missing", "is not missing"):
        return blank == (test == "is missing")
    if listed := re.fullmatch("is (not )?(.*)", test):
        words = re.split(", | or ", listed[2])
        labels = [
            quoted[int(word[1:])] if word[0] == "§" else word for word in words if word != "other"
        ]
        spelled = (
            cells.dt.day_name()
            if part
            else cells.map(
                lambda c: (
                    str(c).lower() if c is True or c is False or isinstance(c, np.bool_) else c
                )
            )
        )
        inside = (
            spelled.isin(labels).to_numpy() | ("other" in words) & ~spelled.isin(known).to_numpy()
        )
        return ((inside & ~blank) != bool(listed[1])) | (blank & or_missing)
    x, read = _numbers(cells, part)
    if ends := re.fullmatch("from (.*) to (.*)", test):
        low, high = map(read, ends.groups())
        value = np.nan_to_num(x.clip(low, high) - low) if stretch else (low <= x) & (x <= high)
    else:
        word, threshold = test.split(" ", 1)
        value = (operator.gt if word in ("above", "after") else operator.lt)(x, read(threshold))
    return np.where(blank, or_missing, value)


def _numbers(cells, part):
    """The column's values, and how to read a printed one."""
    if cells.dtype.kind != "M":
        return cells.to_numpy(float, na_value=np.nan), lambda text: float(text.replace(",", ""))
    local, day = cells.dt.tz_localize(None), pd.Timedelta(days=1)
    if part == "time":
        return (
            (local - local.dt.normalize()) / day
        ).to_numpy(), lambda t: pd.Timedelta(f"{t}:00") / day
    if part:
        months = list(calendar.month_name)
        x = (100 * local.dt.month + local.dt.day).to_numpy(float)
        return x, lambda text: 100 * months.index(text.split()[1]) + int(text.split()[0])
    start = pd.Timestamp("2020")
    return ((local - start) / day).to_numpy(), lambda text: (pd.Timestamp(text) - start) / day
