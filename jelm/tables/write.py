"""CSV that a spreadsheet opens without running any of it."""

import re
from typing import BinaryIO

import pandas as pd
from pandas.api.types import is_numeric_dtype

from jelm.tables.numbers import CURRENCIES, parse_number

_FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_SIGNS = re.compile(r"[-+]+")  # the labels + and -
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BLOCK_ROWS = 50_000


def write_csv(frame: pd.DataFrame, stream: BinaryIO) -> None:
    """Write `frame` as UTF-8, without its index."""
    columns = [
        cells if is_numeric_dtype(cells) else cells.astype("category").map(_as_safe_text, "ignore")
        for _, cells in frame.items()
    ]
    names = [_as_safe_text(name) for name in frame.columns]
    safe = pd.concat(columns, axis=1).set_axis(names, axis=1)
    for start in range(0, max(len(safe), 1), _BLOCK_ROWS):
        block = safe.iloc[start : start + _BLOCK_ROWS]
        data = block.to_csv(index=False, header=not start, lineterminator="\n").encode()
        while data:  # an unbuffered stream may take only a part
            data = data[stream.write(data) :]


def _as_safe_text(value: object) -> str:
    """`value` with an apostrophe before a would-be formula, and no terminal control codes."""
    text = str(value)
    if _FORMULA_START.match(text) and not _is_harmless(text):
        text = "'" + text
    return _CONTROL.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def _is_harmless(text: str) -> bool:
    """Whether `text` is only signs, or a number such as -1,5 or -$3."""
    number = parse_number(text.strip(" "))
    return number.unit in ("", "%", *CURRENCIES) if number else bool(_SIGNS.fullmatch(text))
