"""Settle 1.234, 01/02/2024 and 23-01-05: by the column, then the file, then the training file."""

from collections import Counter

from jelm.tables.types import Habits, Hints, TableError, log, quoted
from jelm.tables.values.column import Mask, TextColumn, mask
from jelm.tables.values.dates import Date

_FIRST_OR_LAST_DAY = {1, 28, 29, 30, 31}


def decimal_mark(
    column: TextColumn, file_marks: frozenset[str], usual: str | None, habits: Habits
) -> str:
    votes = Counter(n.proven_mark for n in column.numbers if n and n.proven_mark)
    if votes:
        return votes.most_common(1)[0][0]
    ambiguous = mask(number and number.is_ambiguous for number in column.numbers)
    if not ambiguous.any():
        return "."
    candidates = file_marks or set(usual or "")
    if not candidates and "decimal" in habits:
        log.warning(f"{column.cite(ambiguous)}, read as in training (--decimal overrides this)")
        return habits["decimal"]
    if len(candidates) != 1:
        raise TableError(
            f"{column.cite(ambiguous)}, which may hold decimals or thousands: "
            "name the decimal mark with --decimal . or --decimal ,"
        )
    (decimal,) = candidates
    if decimal not in column.first(ambiguous)[1]:
        log.warning(f"{column.cite(ambiguous)}, read as thousands (--decimal overrides this)")
    return decimal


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
    hints: Hints, marks: frozenset[str], orders: set[bool], years: set[bool | None]
) -> Habits:
    habits = Habits(missing=list(hints.missing))
    if hints.decimal or len(marks) == 1:
        habits["decimal"] = hints.decimal or min(marks)
    if hints.day_first is not None or len(orders) == 1:
        habits["day_first"] = min(orders) if hints.day_first is None else hints.day_first
    if len(years - {None}) == 1:
        habits["year_first"] = True in years
    return habits
