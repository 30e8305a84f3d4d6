"""Settle 1.234, 01/02/2024 and 23-01-05: by the column, then the file, then the training file."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NoReturn

from jelm.tables.types import Habits, Hints, RawTable, TableError, log, quoted
from jelm.tables.values.column import Mask, TextColumn, mask
from jelm.tables.values.dates import Date

_FIRST_OR_LAST_DAY = {1, 28, 29, 30, 31}


class DecimalMarks:
    """What a file, and failing that the training file, shows of its decimal mark."""

    def __init__(
        self,
        cells: RawTable,
        columns: Sequence[TextColumn],
        parsed: Collection[str],
        habits: Habits,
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
        thousands = ambiguous & mask(decimal not in text for text in column.values)
        if thousands.any():
            self._check_thousands(column, thousands, decimal)
        if self._by_training:
            log.warning(f"{column.cite(ambiguous)}, read as in training (--decimal overrides this)")
        elif thousands.any():
            log.warning(f"{column.cite(thousands)}, read as thousands (--decimal overrides this)")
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
        column.dates = [
            Date(date.year_first, date.year_first) if date and date.ends else date
            for date in column.dates
        ]
    return year_first


def _is_year_first(column: TextColumn, short: Mask, hints: Hints, habits: Habits) -> bool:
    dates = [date for date in column.dates if date and date.ends]
    # One mistyped date must not decide the order of the rest.
    if hints.day_first is not None or sum(not date.year_first for date in dates) > len(dates) / 20:
        return False
    # Training settles it, unless these dates cannot be read that way.
    trained = habits.get("year_first", False if "day_first" in habits else None)
    can_be_last = all(date.day_first or date.month_first for date in dates)
    if trained or (trained is not None and can_be_last):
        place = (
            "first as in training (--day-first" if trained else "last as in training (--year-first"
        )
        log.warning(f"{column.cite(short)}, read with the year {place} overrides this)")
        return trained
    if not can_be_last or _ends_in_days([date.ends for date in dates if date.ends]):
        raise TableError(
            f"{column.cite(short)}, which may begin or end with its year: pass --year-first, "
            f"--day-first or --month-first, or --text {quoted(column.name)} if it is no date"
        )
    log.warning(f"{column.cite(short)}, read with the year last (--year-first overrides this)")
    return False


def _ends_in_days(ends: list[tuple[int, int]]) -> bool:
    """Whether the last numbers look more like days than the first do. The year is usually last."""
    firsts, lasts = map(set, zip(*ends, strict=True))
    if lasts <= _FIRST_OR_LAST_DAY:  # as in monthly figures
        return True
    return not firsts <= _FIRST_OR_LAST_DAY and max(lasts) - min(lasts) > max(firsts) - min(firsts)


def proven_orders(column: TextColumn) -> Counter[bool]:
    proofs = (date.proves_day_first for date in column.dates if date)
    return Counter(proof for proof in proofs if proof is not None)


def is_day_first(column: TextColumn, file_orders: set[bool], habits: Habits) -> bool:
    if votes := proven_orders(column):
        return votes.most_common(1)[0][0]
    ambiguous = mask(date and date.is_ambiguous for date in column.dates)
    if ambiguous.any() and not file_orders and "day_first" in habits:
        first, other = ("day", "month") if habits["day_first"] else ("month", "day")
        log.warning(
            f"{column.cite(ambiguous)}, read with the {first} first as in training "
            f"(--{other}-first overrides this)"
        )
        return habits["day_first"]
    if ambiguous.any() and len(file_orders) != 1:
        raise TableError(
            f"{column.cite(ambiguous)}, and no date shows whether the day or the month comes "
            "first: pass --day-first or --month-first"
        )
    return True in file_orders


def habits_shown(
    hints: Hints, marks: set[str], orders: set[bool], years: set[bool | None]
) -> Habits:
    habits = Habits(missing=list(hints.missing))
    if hints.decimal or len(marks) == 1:
        habits["decimal"] = hints.decimal or min(marks)
    if hints.day_first is not None or len(orders) == 1:
        habits["day_first"] = min(orders) if hints.day_first is None else hints.day_first
    if len(years - {None}) == 1:
        habits["year_first"] = True in years
    return habits
