"""The spellings of a missing value."""

MISSING_TEXT = frozenset({"", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
# These are labels in a text column (North America, a minus grade), but never among numbers.
MISSING_NUMBER = MISSING_TEXT | {
    *("NA", "na", "Na", "N.A.", "n.a.", "N/a", "NAN", "NaT", "None", "none", "Null", "\\N"),
    *("-", "--", "–", "—", "−", "."),
}
