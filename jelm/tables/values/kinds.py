"""Decide what a column of text holds."""

from jelm.iso_dates import are_seasons, season_start
from jelm.tables.types import Kind, log, quoted
from jelm.tables.values.column import Mask, TextColumn, mask
from jelm.tables.values.dates import parse_date
from jelm.tables.values.durations import DURATION, looks_like_duration
from jelm.tables.values.numbers import CURRENCIES, Number, is_code, parse_number
from jelm.tables.values.periods import are_decimal_months, may_be_days, parse_period

BOOLEANS = {"true": True, "false": False}

_FEW_LABELS = 10  # distinct values: as many as a list of labels usually has
_SAMPLE = 2000  # distinct values looked at before a long column is called text


def infer_kind(column: TextColumn) -> Kind:
    """The kind that most cells have. The conversion then reports the cells that do not."""
    sample = column.first_present(_SAMPLE)
    if not sample:
        return Kind.NUMBER
    if all(value.lower() in BOOLEANS for value in sample):
        return Kind.BOOLEAN
    if any(map(season_start, sample)) and are_seasons(_like_dates(sample)):
        return Kind.TEXT
    if any(map(parse_date, sample)) and _holds_dates(column):
        return Kind.DATE
    if _are_periods(sample):
        first_day = next(date for date in column.dates if date).value(day_first=True)
        log.warning(
            f"{column.cite(mask(column.dates))}, read as the date {first_day!s:.10} "
            f"(--text {quoted(column.name)} if the column holds categories)"
        )
        return Kind.DATE
    if len(sample) > _FEW_LABELS and sum(map(looks_like_duration, sample)) >= 0.9 * len(sample):
        log.warning(
            f"{column.cite(column.present)}, but times are read as labels (--number "
            f"{quoted(column.name)} reads them as seconds, if they are written as {DURATION})"
        )
        return Kind.TEXT
    if not any(map(parse_number, sample)):
        return Kind.TEXT
    numeric = _numeric(column)
    if not _is_mostly(column, numeric):
        if column.share(numeric) >= 0.25:
            words = column.present & ~numeric
            log.warning(f"{column.cite(words)}, one of many non-numbers: the column is text")
        return Kind.TEXT
    codes = mask(map(is_code, column.values))
    if codes.any() and all(value.isdecimal() for value in sample):
        log.warning(
            f"{column.cite(codes)}, so the column is read as codes, not quantities "
            f"(--number {quoted(column.name)} overrides this)"
        )
        return Kind.TEXT
    return Kind.NUMBER


def _holds_dates(column: TextColumn) -> bool:
    """Codes like 45-01-12 can pass for dates with the year first, so nearly all must do so."""
    usual = mask(date and (date.day_first or date.month_first) for date in column.dates)
    return _is_mostly(column, usual) or column.share(mask(column.dates)) >= 0.95


def _like_dates(texts: list[str]) -> list[str]:
    return [text for text in texts if season_start(text) or parse_date(text) or parse_period(text)]


def _are_periods(texts: list[str]) -> bool:
    """Nearly all must be, since invoices are numbered 1/2021 too."""
    if not any(map(parse_period, texts[:_FEW_LABELS])):
        return False
    periods = [text for text in texts if parse_period(text)]
    if len(periods) < 0.9 * len(texts) or may_be_days(periods):
        return False
    decimals = any(text.replace(".", "").isdecimal() for text in periods)
    return not decimals or are_decimal_months(periods)


def _numeric(column: TextColumn) -> Mask:
    """The values that are numbers. 4G and 36 months are labels, unless there are many such."""
    numbers = [number for number in column.numbers if number]
    units = {number.unit for number in numbers}
    many = len(numbers) > _FEW_LABELS and not _are_seat_letters(units)
    measured = len(units) <= 3 and (many or any(map(_has_fraction, numbers)))
    return mask(n and (measured or n.unit in ("", "%", *CURRENCIES)) for n in column.numbers)


def _are_seat_letters(units: set[str]) -> bool:
    """Whether the suffixes are like those of 2C and 3A, and not of 5k and 2M, or 3h and 20m."""
    letters = {unit for unit in units if len(unit) == 1 and unit.isalpha()}
    return len(letters) > 1 and not letters <= set("kKmMBGT") and not letters <= set("smhdwy")


def _has_fraction(number: Number) -> bool:
    return number.proven_mark is not None


def _is_mostly(column: TextColumn, fitting: Mask) -> bool:
    """Whether the values that are not `fitting` are so few that they are mistakes."""
    share = column.share(fitting)
    outliers = int((column.present & ~fitting).sum())
    if share >= 0.9 or (share >= 0.5 and outliers <= _FEW_LABELS):
        return True
    return (
        outliers <= 3 and int(fitting.sum()) > _FEW_LABELS
    )  # measurements, most of them "not taken"
