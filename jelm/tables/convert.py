"""Give each column its dtype and its unit, or say which cell stands in the way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from jelm.spelling import counted, from_digits, quoted, spell
from jelm.tables import inference, parsing
from jelm.tables.inference import BOOLEANS, DecimalMarks, Mask, TextColumn, mask
from jelm.tables.parsing import CURRENCIES, DURATION, MISSING_TEXT, SEASON, parse_number
from jelm.tables.types import Habits, Hints, Kind, RawTable, TableError, log, thread_pool

_BOOLEAN_SPELLINGS = BOOLEANS | {"1": True, "0": False, "1.0": True, "0.0": False}
_BOOLEAN_SPELLINGS |= {"yes": True, "no": False}
_MINUS_FIRST = re.compile(r"\D*[-−–－]")
_DATE_DIGITS = r"[12][0-9]+(?:\.0+)?"  # pandas writes 20220131.0 in a column with gaps
_LABELS_COMPARED = 1000
_MONTHS_COMPARED = 200
_UNLIKELY_YEARS = (2050, 2068)  # 55 is read as 2055, but was probably a year of birth
_READINGS = {"%": "hundredths: 5% is 0.05", DURATION: "seconds", SEASON: "each season's first year"}


def convert(
    cells: RawTable, kinds: Mapping[str, Kind | None], hints: Hints, habits: Habits
) -> pd.DataFrame:
    """The columns named in `kinds`, each as its kind, which is inferred where it is None."""
    missing = [*hints.missing, *habits.get("missing", ())]
    parsed_decimal = hints.decimal or cells.parsed_decimal or "."
    done: dict[str, pd.Series] = {}
    untyped: dict[str, Kind | None] = {}
    for name, asked in kinds.items():
        series = cells.frame[name]
        declared = cells.declared.get(name)
        stored = _stored_kind(series, declared)
        kind = asked or declared or stored
        if not (asked or declared) and _may_hold_months(series):
            kind = None
        if kind is not None and kind is stored:
            done[name] = _mask_missing(series, missing, hints.decimal or ".", parsed_decimal)
        else:
            untyped[name] = kind

    pending: dict[Kind, list[TextColumn]] = {kind: [] for kind in Kind}
    with thread_pool() as pool:
        columns = pool.map(partial(TextColumn, missing=missing), [cells.frame[n] for n in untyped])
    for column, kind in zip(columns, untyped.values(), strict=True):
        if kind in (None, Kind.DATE) and (times := column.iso_times()) is not None:
            done[column.name] = column.expand(times.array)
        else:
            pending[kind or inference.infer_kind(column)].append(column)

    # A column that cannot settle its own spelling follows the rest of the file.
    parsed = [name for name, series in done.items() if series.dtype == np.float64]
    marks = DecimalMarks(cells, pending[Kind.NUMBER], parsed, habits)
    is_doubtful = cells.parsed_decimal and marks.possible != {cells.parsed_decimal}
    if is_doubtful and parsed and cells.reread and not hints.decimal:
        for name, texts in cells.reread(parsed).items():
            pending[Kind.NUMBER].append(TextColumn(texts.loc[done.pop(name).index], missing))
        marks = DecimalMarks(cells, pending[Kind.NUMBER], [], habits)
    settled = [inference.settle_year(column, hints, habits) for column in pending[Kind.DATE]]
    years = {year_first for year_first in settled if year_first is not None}
    orders = {order for column in pending[Kind.DATE] for order in inference.proven_orders(column)}
    units = {name: "" for name in parsed if name in done}
    for column in pending[Kind.NUMBER]:
        decimal = marks.settle(column, hints.decimal)
        numbers, units[column.name] = _to_numbers(column, decimal, kinds[column.name] is None)
        done[column.name] = _mask_missing(numbers, missing, decimal)
    for column in pending[Kind.DATE]:
        day_first = inference.is_day_first(column, orders, hints, habits)
        done[column.name] = _to_dates(column, day_first, kinds[column.name] is None)
    done |= {column.name: _to_booleans(column) for column in pending[Kind.BOOLEAN]}
    done |= {column.name: _to_text(column) for column in pending[Kind.TEXT]}

    for series in done.values():
        if series.dtype == np.float64 and (infinite := np.isinf(series.to_numpy())).any():
            row, value = series.index[infinite][0], series[infinite].iloc[0]
            advice = f"Correct it, or pass --missing={value} if it means no value"
            raise TableError(f"row {row} of column {quoted(series.name)} is infinite. {advice}")
    for name, unit in units.items():
        _note_unit(done[name], unit, habits.get("units", {}).get(name))
    frame = pd.DataFrame({name: done[name] for name in kinds}, index=cells.frame.index, copy=False)
    frame.attrs["habits"] = inference.habits_shown(hints, marks.shown, orders, years)
    frame.attrs["habits"] |= {"delimiter": cells.delimiter, "units": units}
    return frame


def _stored_kind(series: pd.Series, declared: Kind | None) -> Kind | None:
    """The kind of a column that its format has already typed."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return declared  # without a declaration, categories are only compact text
    if dtypes.is_bool_dtype(series):
        return Kind.BOOLEAN
    if dtypes.is_datetime64_any_dtype(series):
        return Kind.DATE
    return Kind.NUMBER if dtypes.is_numeric_dtype(series) else None


def _may_hold_months(series: pd.Series) -> bool:
    """Whether typed numbers may be months that were entered as 01.2020."""
    if series.dtype != np.float64:
        return False
    fractions = series.to_numpy()[:_MONTHS_COMPARED]
    fractions = fractions[np.isfinite(fractions)] % 1
    return len(fractions) > 0 and bool(np.all((fractions > 0.19) & (fractions < 0.21)))


def _mask_missing(series: pd.Series, missing: Collection[str], *marks: str) -> pd.Series:
    """A typed column in its final dtype, less the values that the user calls missing."""
    if series.dtype.kind in "iuf":
        series = series.astype("float64")
        sentinels = [n.value(mark) for n in map(parse_number, missing) if n for mark in marks]
        return series.mask(series.isin(sentinels)) if sentinels else series
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.cat.remove_categories(series.cat.categories.intersection(list(missing)))
    return series


def _to_numbers(column: TextColumn, decimal: str, inferred: bool) -> tuple[pd.Series, str]:
    """The numbers, and their unit."""
    written = zip(column.numbers, column.values, strict=True)
    numbers = [number or parsing.parse_time(text) for number, text in written]
    values = np.array([n.value(decimal) if n else np.nan for n in numbers], np.float64)
    units: Counter[str] = Counter()
    for number, count in zip(numbers, column.counts, strict=True):
        if number:
            units[number.unit] += int(count)
    unit = units.most_common(1)[0][0] if units else ""
    # People leave out a currency sign, but 5k among plain numbers is not 5.
    allowed = {unit, ""} if unit in set(CURRENCIES) else {unit}
    foreign = mask(n and n.unit not in allowed and n.with_point != 0 for n in numbers)
    invalid = column.present & (np.isnan(values) | foreign)
    if invalid.any():
        expected = "a number"
        if unit == DURATION:
            expected = f"a time like {DURATION}"
        elif first := parse_number(column.first(invalid)[1]):
            expected += f" in {quoted(unit)}" if unit else ""
            if np.isnan(first.value(decimal)):
                expected += f" with {quoted(decimal)} as its decimal mark"
        _refuse(column, invalid, expected, inferred)
    if inferred:  # accountants write -2 as 2- or (2), but so are a grade and a footnote written
        odd = values < 0
        odd[odd] = [_MINUS_FIRST.match(text) is None for text in column.texts[odd].tolist()]
        column.note(odd, f"read as a negative number ({column.text_advice})")
    return column.expand(values), unit


def _to_dates(column: TextColumn, day_first: bool, inferred: bool) -> pd.Series:
    times = parsing.from_iso([date.value(day_first) if date else None for date in column.dates])
    if not inferred:
        digits = column.texts.where(column.texts.str.fullmatch(_DATE_DIGITS), "0")
        times = pd.DatetimeIndex(np.where(times.isna(), from_digits(digits.to_numpy(float)), times))
    if (invalid := column.present & times.isna()).any():
        order = f" with the {'day' if day_first else 'month'} first"
        expected = "a date" + (order if inference.proven_orders(column) else "")
        _refuse(column, invalid, expected, inferred)
    late = (times.year >= _UNLIKELY_YEARS[0]) & (times.year <= _UNLIKELY_YEARS[1])
    written = zip(times.year[late], column.texts[late], strict=True)
    late[late] = [f"{year:.0f}" not in text for year, text in written]
    column.note(late, "read as after 2049: write years with four digits if not")
    return column.expand(times.array)


def _to_booleans(column: TextColumn) -> pd.Series:
    truths = pd.array([_BOOLEAN_SPELLINGS.get(v.lower()) for v in column.values], dtype="boolean")
    if (invalid := column.present & np.asarray(truths.isna())).any():
        _refuse(column, invalid, "true or false", inferred=False)
    return column.expand(truths)


def _to_text(column: TextColumn) -> pd.Series:
    """Labels like yes, Yes and yes. are probably one. They get a note, and are not merged."""
    spellings: dict[str, str] = {}
    for value in column.texts[:_LABELS_COMPARED]:
        plain = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
        if plain and (twin := spellings.setdefault(plain, value)) != value:
            column.note(column.texts == value, f"which is kept apart from {quoted(twin)}")
            break
    kept = ~column.texts.isin(MISSING_TEXT)
    codes = np.where(kept, np.cumsum(kept) - 1, -1)
    return column.expand(pd.Categorical.from_codes(codes, column.texts[kept], validate=False))


def _refuse(column: TextColumn, invalid: Mask, expected: str, inferred: bool) -> NoReturn:
    row, value = column.first(invalid)
    others = int(column.counts[invalid].sum()) - 1
    ways = [f"--missing {quoted(value)} if it means no value", f"--skip-row {row}"]
    advice = ", or ".join([*ways, column.text_advice] if inferred else ways)
    more = f" (and {counted(others, 'more such cell')})" if others else ""
    problem = f"{column.cite(invalid)}, which is not {expected}{more}"
    raise TableError(f"{problem}. Correct it, or pass {advice}")


def _note_unit(numbers: pd.Series, unit: str, trained: str | None) -> None:
    """Say how `unit` was read. It is "" for plain numbers, and `trained` is None if unknown."""
    name = f"column {quoted(numbers.name)}"
    has = f"is in {quoted(unit)}" if unit else "has no unit"
    reading = _READINGS.get(unit, f"numbers, without {quoted(unit)}")
    if trained in (None, unit) or not numbers.any():  # 0 needs no unit
        if unit:
            log.warning(f"{name} is read as {reading}")
    elif not trained:
        log.warning(f"{name} {has} but had no unit in training. It is read as {reading}")
    elif trained == "%" and not unit:
        place = int(numbers.abs().argmax())
        row, value = numbers.index[place], numbers.iloc[place]
        cited = f"row {row} of {name} has {quoted(spell(value))}, but training had '%'"
        percent = f"{100 * value:g}%"
        if abs(value) > 1:
            raise TableError(f"{cited}, so it would mean {percent}. Give each value its % sign")
        log.warning(f"{cited}, so it is read as {percent}")
    elif not unit or _stem(unit) == _stem(trained):
        log.warning(f"{name} {has}, and is taken to be in {quoted(trained)} as in training")
    else:
        advice = f"Convert its values to {quoted(trained)}"
        raise TableError(f"{name} {has}, but was in {quoted(trained)} in training. {advice}")


def _stem(unit: str) -> str:
    """Kg and kgs are kg, but ms is not m, and MW is not mW."""
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    return unit if unit[:1] in "mM" and len(unit) <= 3 else unit.lower()


def gap_spellings(habits: Habits) -> dict[str, Any]:
    """What stood for no value in a training file: `gaps` among texts, and `codes` among numbers."""
    words, marks = habits.get("missing", []), habits.get("decimal", ".,")
    codes = {number.value(mark) for number in map(parse_number, words) if number for mark in marks}
    gaps = sorted(MISSING_TEXT.union(words))
    return {"gaps": tuple(gaps), "codes": tuple(sorted(c for c in codes if c == c))}
