"""A column's unit, such as kg, % or $, and whether it is still the one of training."""

import pandas as pd

from jelm.tables.types import TableError, log, quoted
from jelm.tables.values.durations import DURATION
from jelm.tables.values.numbers import spell

SEASON = "yyyy-yy"  # the unit of 2005-06, which keeps it apart from plain numbers

_READINGS = {"%": "hundredths: 5% is 0.05", DURATION: "seconds", SEASON: "each season's first year"}


def note_unit(numbers: pd.Series, unit: str, trained: str | None) -> None:
    """Say how `unit` was read. It is "" for plain numbers, and `trained` is None if unknown."""
    name = f"column {quoted(numbers.name)}"
    reading = _READINGS.get(unit, f"numbers, without {quoted(unit)}")
    if trained in (None, unit) or not numbers.any():  # 0 needs no unit
        if unit:
            log.warning(f"{name} is read as {reading}")
    elif not trained:
        log.warning(
            f"{name} is in {quoted(unit)} but had no unit in training. It is read as {reading}"
        )
    elif trained == "%" and not unit:
        place = int(numbers.abs().argmax())
        row, value = numbers.index[place], numbers.iloc[place]
        cited = f"row {row} of {name} has {quoted(spell(value))}, but training had '%'"
        percent = f"{100 * value:g}%"
        if abs(value) > 1:
            raise TableError(f"{cited}, so it would mean {percent}. Give each value its % sign")
        log.warning(f"{cited}, so it is read as {percent}")
    elif not unit or _stem(unit) == _stem(trained):
        has = f"is in {quoted(unit)}" if unit else "has no unit"
        log.warning(f"{name} {has}, and is taken to be in {quoted(trained)} as in training")
    else:
        raise TableError(
            f"{name} is in {quoted(unit)}, but was in {quoted(trained)} in training. "
            f"Convert its values to {quoted(trained)}"
        )


def _stem(unit: str) -> str:
    """Kg and kgs are kg, but ms is not m, and MW is not mW."""
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    return unit if unit[:1] in "mM" and len(unit) <= 3 else unit.lower()
