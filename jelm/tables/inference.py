"""What a column of text holds, and how to read 1.234, 01/02/2024 and 23-01-05 in it.

A value with two readings is settled by its column, then by the file, then by the training file.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from jelm.spelling import are_seasons, quoted, season_start, spell, tidy
from jelm.tables import parsing
from jelm.tables.parsing import Date, Number, parse_date, parse_number, parse_period
from jelm.tables.types import Habits, Hints, Kind, RawTable, TableError, log

Mask = NDArray[np.bool_]

_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?(?:Z|[-+][0-9]{2}:[0-9]{2})?"
_ALREADY_TIDY = r"[!-~](?:[ -~]*[!-~])?"

BOOLEANS = {"true": True, "false": False}

_FEW_LABELS = 10  # distinct values: as many as a list of labels usually has
_SAMPLE = 2000  # distinct values looked at before a long column is called text

_FIRST_OR_LAST_DAY = {1, 28, 29, 30, 31}


class TextColumn:
    """`texts` are the distinct texts in order of appearance; every mask here is over them."""

    def __init__(self, cells: pd.Series, missing: Collection[str]) -> None:
        self.name = str(cells.name)
        self.text_advice = f"--text {quoted(self.name)} if the column holds categories"
        self.rows = cells.index
        try:
            codes, distinct = pd.factorize(cells.to_numpy() if cells.dtype == object else cells)
        except TypeError:
            name = quoted(cells.name)
            raise TableError(f"column {name} holds lists or records: pass --drop {name}") from None
        self._distinct = pd.Index(distinct, dtype=distinct.dtype, tupleize_cols=False)
        self.codes, self.texts = _as_texts(codes, self._distinct, missing)
        self.present = ~self.texts.isin(parsing.MISSING_NUMBER)

    @cached_property
    def values(self) -> list[str]:
        """The texts as Python strings: a slow list that long columns can often skip."""
        return self.texts.tolist()

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.texts))

    def first_present(self, count: int) -> list[str]:
        return self.texts[np.flatnonzero(self.present)[:count]].tolist()

    @cached_property
    def numbers(self) -> list[Number | None]:
        # A sheet's number cell 1.234 has one reading, whatever is typed beside it.
        typed = {spell(v): Number(v, v) for v in self._distinct.tolist() if type(v) is float}
        return [typed.get(value) or parse_number(value) for value in self.values]

    @cached_property
    def dates(self) -> list[Date | None]:
        return [None if v.isdecimal() else parse_date(v) or parse_period(v) for v in self.values]

    def iso_times(self) -> pd.DatetimeIndex | None:
        """The values as times if all are valid ISO 8601, which pandas converts quickly."""
        pattern = f"{_ISO_DATE}(?:{_ISO_TIME})?"
        if not any(map(parse_date, self.first_present(1))):
            return None
        if (self.present & ~self.texts.str.fullmatch(pattern)).any():
            return None
        times = parsing.from_iso(self.texts.where(self.present, ""))
        return None if (times.isna() & self.present).any() else times

    def share(self, chosen: Mask) -> float:
        """The share of the cells with a value that hold one of the `chosen`."""
        return float(self.counts[chosen].sum() / max(self.counts[self.present].sum(), 1))

    def first(self, chosen: Mask) -> tuple[int, str]:
        """The row and the text of the first cell that holds one of the `chosen`."""
        position = int(np.argmax(chosen[self.codes]))
        return int(self.rows[position]), self.values[self.codes[position]]

    def cite(self, chosen: Mask) -> str:
        row, value = self.first(chosen)
        return f"row {row} of column {quoted(self.name)} has {quoted(value)}"

    def note(self, chosen: Mask, remark: str) -> None:
        """Remark on the first cell that holds one of the `chosen`, if any are."""
        if chosen.any():
            log.warning(f"{self.cite(chosen)}, {remark}")

    def expand(self, converted: ExtensionArray | NDArray[np.float64]) -> pd.Series:
        """The whole column, from what each distinct value converts to."""
        return pd.Series(converted.take(self.codes), index=self.rows, name=self.name)


def _as_texts(
    codes: NDArray[np.intp], distinct: pd.Index, missing: Collection[str]
) -> tuple[NDArray[np.intp], pd.Index]:
    """Each cell's position among the distinct tidy texts, of which one is always empty."""
    is_tidy = distinct.dtype == "str" and distinct.str.fullmatch(_ALREADY_TIDY).all()
    if is_tidy and not distinct.isin(missing).any():
        return np.where(codes < 0, len(distinct), codes), distinct.insert(len(distinct), "")
    texts = ["" if (text := tidy(spell(v))) in missing else text for v in distinct.tolist()]
    # Tidying may have made values equal. The text appended is the one that code -1 picks.
    merged, values = pd.factorize(np.array([*texts, ""], object))
    return merged[codes], pd.Index(values, dtype=str)


def mask(truths: Iterable[object]) -> Mask:
    return np.fromiter(map(bool, truths), bool)


def infer_kind(column: TextColumn) -> Kind:
    """The kind that most cells have. The conversion then reports the cells that do not."""
    sample = column.first_present(_SAMPLE)
    if not sample:
        return Kind.NUMBER
    if all(value.lower() in BOOLEANS for value in sample):
        return Kind.BOOLEAN
    like_dates = (t for t in sample if season_start(t) or parse_date(t) or parse_period(t))
    if any(map(season_start, sample)) and are_seasons(list(like_dates)):
        return Kind.TEXT
    if any(map(parse_date, sample)):
        # Codes like 45-01-12 can pass for dates with the year first, so nearly all must do so.
        usual = mask(date and (date.day_first or date.month_first) for date in column.dates)
        if _is_mostly(column, usual) or column.share(mask(column.dates)) >= 0.95:
            return Kind.DATE
    if _are_periods(sample):
        start = next(date for date in column.dates if date).value(day_first=True)
        column.note(mask(column.dates), f"read as the date {start!s:.10} ({column.text_advice})")
        return Kind.DATE
    times = [t for t in sample if parsing.parse_duration(t) or parsing.SHORT_CLOCK.fullmatch(t)]
    flag = f"--number {quoted(column.name)}"
    if len(sample) > _FEW_LABELS and len(times) >= 0.9 * len(sample):
        advice = f"{flag} reads them as seconds, if they are written as {parsing.DURATION}"
        column.note(column.present, f"but times are read as labels ({advice})")
        return Kind.TEXT
    if not any(map(parse_number, sample)):
        return Kind.TEXT
    numeric = _numeric(column)
    if not _is_mostly(column, numeric):
        if column.share(numeric) >= 0.25:
            column.note(column.present & ~numeric, "one of many non-numbers: the column is text")
        return Kind.TEXT
    codes = mask(map(parsing.is_code, column.values))
    if codes.any() and all(value.isdecimal() for value in sample):
        advice = f"{flag} overrides this"
        column.note(codes, f"so the column is read as codes, not quantities ({advice})")
        return Kind.TEXT
    return Kind.NUMBER


def _are_periods(texts: list[str]) -> bool:
    """Nearly all must be, since invoices are numbered 1/2021 too."""
    if not any(map(parse_period, texts[:_FEW_LABELS])):
        return False
    periods = [text for text in texts if parse_period(text)]
    if len(periods) < 0.9 * len(texts) or parsing.may_be_days(periods):
        return False
    decimals = any(text.replace(".", "").isdecimal() for text in periods)
    return not decimals or parsing.are_decimal_months(periods)


def _numeric(column: TextColumn) -> Mask:
    """The values that are numbers. 4G and 36 months are labels, unless there are many such."""
    found = [number for number in column.numbers if number]
    units = {number.unit for number in found}
    many = len(found) > _FEW_LABELS and not _are_seat_letters(units)
    measured = len(units) <= 3 and (many or any(number.proven_mark for number in found))
    return mask(n and (measured or n.unit in parsing.PLAIN_UNITS) for n in column.numbers)


def _are_seat_letters(units: set[str]) -> bool:
    """Whether the suffixes are like those of 2C and 3A, and not of 5k and 2M, or 3h and 20m."""
    letters = {unit for unit in units if len(unit) == 1 and unit.isalpha()}
    return len(letters) > 1 and not letters <= set("kKmMBGT") and not letters <= set("smhdwy")


def _is_mostly(column: TextColumn, fitting: Mask) -> bool:
    """Whether the values that are not `fitting` are so few that they are mistakes."""
    share = column.share(fitting)
    outliers = int((column.present & ~fitting).sum())
    if share >= 0.9 or (share >= 0.5 and outliers <= _FEW_LABELS):
        return True
    # Measurements, most of which are "not taken".
    return outliers <= 3 and int(fitting.sum()) > _FEW_LABELS


class DecimalMarks:
    """What a file, and failing that the training file, shows of its decimal mark."""

    def __init__(
        self, cells: RawTable, columns: list[TextColumn], parsed: list[str], habits: Habits
    ) -> None:
        """Its columns of numbers are `columns`, which are still text, and those named `parsed`."""
        self._columns, self._trained = columns, habits.get("decimal")
        self._same_source = habits.get("delimiter", cells.delimiter) == cells.delimiter
        names = {*parsed, *(column.name for column in columns)}
        shown = {mark for name, mark in cells.decimal_marks.items() if name in names}
        shown = shown.union(*map(_proven_marks, columns))
        self._is_mixed = len(shown) > 1
        self.shown = shown or set(cells.decimal_marks.values())  # by a column that is not read
        self.possible = self.shown or set(filter(None, (cells.usual_decimal, self._trained)))
        self._by_training = not (self.shown or cells.usual_decimal)

    def settle(self, column: TextColumn, flag: str | None) -> str:
        """The decimal mark of one column. `flag` is the one that the user names."""
        proven = _proven_marks(column)
        ambiguous = mask(number and number.is_ambiguous for number in column.numbers)
        # In a file with both marks, the flag is only for the columns that need it.
        if flag and not (self._is_mixed and len(proven) == 1 and not ambiguous.any()):
            return flag
        if len(proven) > 1 or not ambiguous.any():  # converting reports a cell with the rarer mark
            return max(proven, key=proven.__getitem__, default=".")
        if self._is_mixed:
            _refuse_number(column, ambiguous, self._cite_both_marks())
        if len(candidates := set(proven) or self.possible) != 1:
            _refuse_number(column, ambiguous)
        (decimal,) = candidates
        # Of two readings, the larger is that of thousands.
        thousands = mask(n and abs(n.value(decimal)) > min(map(abs, n[:2])) for n in column.numbers)
        if thousands.any():
            self._check_thousands(column, thousands, decimal)
        if self._by_training:
            column.note(ambiguous, "read as in training (--decimal overrides this)")
        else:
            column.note(thousands, "read as thousands (--decimal overrides this)")
        return decimal

    def _check_thousands(self, column: TextColumn, thousands: Mask, decimal: str) -> None:
        """Refuse 2,375 where it is as likely to be 2.375, typed with the other mark."""
        if self._by_training and not self._same_source:
            _refuse_number(column, thousands, ", and the file is not laid out as in training")
        written = [(n, text) for n, text in zip(column.numbers, column.values, strict=True) if n]
        separator = "," if decimal == "." else "."
        is_grouped = any(n.proven_mark and separator in text for n, text in written)
        fractions = mask(n and n.value(decimal) % 1 > 0 for n in column.numbers) & ~thousands
        if fractions.any() and not is_grouped:
            row, value = column.first(fractions)
            _refuse_number(column, thousands, f", since row {row} has {quoted(value)}")

    def _cite_both_marks(self) -> str:
        places = {
            mark: column.cite(mask(n and n.proven_mark == mark for n in column.numbers))
            for column in reversed(self._columns)
            for mark in _proven_marks(column)
        }
        return f", since the file mixes decimal marks ({' and '.join(places.values())})"


def _proven_marks(column: TextColumn) -> Counter[str]:
    return Counter(mark for number in column.numbers if number and (mark := number.proven_mark))


def _refuse_number(column: TextColumn, ambiguous: Mask, reason: str = "") -> NoReturn:
    raise TableError(
        f"{column.cite(ambiguous)}, which may hold decimals or thousands{reason}. Write every "
        "number with the same decimal mark, or name this one's with --decimal . or --decimal ,"
    )


def settle_year(column: TextColumn, hints: Hints, habits: Habits) -> bool | None:
    """Whether the year comes first in dates like 23-01-05, or None if the column has none.

    If it does, those dates of `column` lose their other readings.
    """
    short = mask(date and date.ends for date in column.dates)
    if not short.any():
        return None
    year_first = hints.year_first or _is_year_first(column, short, hints, habits)
    if year_first:
        dates = column.dates
        column.dates = [Date(d.year_first, d.year_first) if d and d.ends else d for d in dates]
    return year_first


def _is_year_first(column: TextColumn, short: Mask, hints: Hints, habits: Habits) -> bool:
    found = [date for date in column.dates if date and date.ends]
    # One mistyped date must not decide the order of the rest.
    if hints.day_first is not None or sum(not date.year_first for date in found) > len(found) / 20:
        return False
    # Training settles it, unless these dates cannot be read that way.
    trained = habits.get("year_first", False if "day_first" in habits else None)
    can_be_last = all(date.day_first or date.month_first for date in found)
    if trained or (trained is not None and can_be_last):
        place, flag = ("first", "--day-first") if trained else ("last", "--year-first")
        column.note(short, f"read with the year {place} as in training ({flag} overrides this)")
        return trained
    if not can_be_last or _ends_in_days([date.ends for date in found if date.ends]):
        raise TableError(
            f"{column.cite(short)}, which may begin or end with its year: pass --year-first, "
            f"--day-first or --month-first, or --text {quoted(column.name)} if it is no date"
        )
    column.note(short, "read with the year last (--year-first overrides this)")
    return False


def _ends_in_days(ends: list[tuple[int, int]]) -> bool:
    """Whether the last numbers look more like days than the first do. The year is usually last."""
    firsts, lasts = map(set, zip(*ends, strict=True))
    if lasts <= _FIRST_OR_LAST_DAY:  # as in monthly figures
        return True
    return not firsts <= _FIRST_OR_LAST_DAY and max(lasts) - min(lasts) > max(firsts) - min(firsts)


def proven_orders(column: TextColumn) -> Counter[bool]:
    return Counter(proof for d in column.dates if d and (proof := d.proves_day_first) is not None)


def is_day_first(column: TextColumn, file_orders: set[bool], hints: Hints, habits: Habits) -> bool:
    if hints.day_first is not None:
        return hints.day_first
    if votes := proven_orders(column):
        return votes.most_common(1)[0][0]
    ambiguous = mask(date and date.is_ambiguous for date in column.dates)
    if ambiguous.any() and not file_orders and "day_first" in habits:
        first, flag = ("day", "--month-first") if habits["day_first"] else ("month", "--day-first")
        remark = f"read with the {first} first as in training ({flag} overrides this)"
        column.note(ambiguous, remark)
        return habits["day_first"]
    if ambiguous.any() and len(file_orders) != 1:
        doubt = "no date shows whether the day or the month comes first"
        advice = "pass --day-first or --month-first"
        raise TableError(f"{column.cite(ambiguous)}, and {doubt}: {advice}")
    return True in file_orders


def habits_shown(hints: Hints, marks: set[str], orders: set[bool], years: set[bool]) -> Habits:
    habits = Habits(missing=list(hints.missing))
    if hints.decimal or len(marks) == 1:
        habits["decimal"] = hints.decimal or min(marks)
    if hints.day_first is not None or len(orders) == 1:
        habits["day_first"] = min(orders) if hints.day_first is None else hints.day_first
    if len(years) == 1:
        habits["year_first"] = True in years
    return habits
