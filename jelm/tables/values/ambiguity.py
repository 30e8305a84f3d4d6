"""Settle 1.234 and 01/02/2024: by the column, then the file, then the training file."""

from collections import Counter

from jelm.tables.types import Habits, Hints, TableError, log
from jelm.tables.values.column import TextColumn, mask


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


def habits_shown(hints: Hints, marks: frozenset[str], orders: set[bool]) -> Habits:
    habits = Habits(missing=list(hints.missing))
    if hints.decimal or len(marks) == 1:
        habits["decimal"] = hints.decimal or min(marks)
    if hints.day_first is not None or len(orders) == 1:
        habits["day_first"] = min(orders) if hints.day_first is None else hints.day_first
    return habits
