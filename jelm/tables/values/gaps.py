"""The spellings of a missing value."""

# What a spreadsheet shows for a formula that failed.
ERRORS = {
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!"),  # German
    *("#VALEUR!", "#NOM?", "#NOMBRE!", "#NUL!"),  # French
    *("#N/D", "#¡DIV/0!", "#¡VALOR!", "#¡REF!", "#¿NOMBRE?", "#¡NUM!", "#¡NULO!"),  # Spanish
    *(f"Err:{code}" for code in range(501, 541)),  # LibreOffice
}
MISSING_TEXT = frozenset({"", "?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", *ERRORS})
# These are labels in a text column (North America, a minus grade), but never among numbers.
MISSING_NUMBER = MISSING_TEXT | {
    *("NA", "na", "Na", "N.A.", "n.a.", "N/a", "NAN", "NaT", "None", "none", "Null", "\\N"),
    *("-", "--", "–", "—", "−", "."),
}
