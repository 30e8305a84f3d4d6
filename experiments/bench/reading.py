"""Reading a million rows of 20 columns, against `pandas.read_csv` on the same file."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jelm.tables import read_table

ROWS = 1_000_000
COLUMNS = 20
REPEATS = 3

_DISTINCT_ROWS = 100_000  # written ten times over, because writing takes longer than reading


def run() -> dict[str, float]:
    """For each kind of file: the best time of each reader, and jelm's as a multiple of pandas'."""
    rng = np.random.default_rng(0)
    numbers, mixed = _numbers(rng), _mixed(rng)
    files = {
        "numbers": (numbers, ",", "."),
        "mixed": (mixed, ",", "."),
        "semicolons": (mixed, ";", ","),
        "identifiers": (_identifiers(rng), ",", "."),
    }
    figures: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (frame, delimiter, decimal) in files.items():
            header, rows = frame.to_csv(sep=delimiter, decimal=decimal, index=False).split("\n", 1)
            path.write_text(f"{header}\n{rows * (ROWS // len(frame))}", encoding="utf-8")
            # pandas is told the dialect, and is spared the dates, which it reads on one thread.
            peer = partial(_read_csv, path, delimiter, decimal)
            pairs = [(_seconds(peer), _seconds(partial(read_table, path))) for _ in range(REPEATS)]
            theirs, ours = np.min(pairs, axis=0).tolist()
            figures |= {
                f"{name}_pandas_seconds": theirs,
                f"{name}_jelm_seconds": ours,
                f"{name}_ratio": ours / theirs,
            }
    return figures


def _numbers(rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(_DISTINCT_ROWS, COLUMNS)).round(6)).add_prefix("x")


def _mixed(rng: np.random.Generator) -> pd.DataFrame:
    """Fifteen columns of numbers with gaps, three of text, one of dates and one of booleans."""
    frame = _numbers(rng).iloc[:, :15]
    rows = len(frame)
    return frame.mask(rng.random(frame.shape) < 0.02).assign(
        colour=rng.choice(["red", "green", "blue"], rows),
        city=rng.choice(["Zürich", "New York", "Paris, Texas", "Oslo"], rows),
        product=[f"item {number}" for number in rng.integers(5000, size=rows)],
        day=np.datetime64("2020-01-01") + rng.integers(2000, size=rows),
        member=rng.random(rows) < 0.5,
    )


def _identifiers(rng: np.random.Generator) -> pd.DataFrame:
    """The worst case: a text and a time that differ in every row."""
    numbers = pd.concat([_numbers(rng).iloc[:, :18]] * (ROWS // _DISTINCT_ROWS))
    return numbers.assign(
        order=[f"order-{number}" for number in rng.permutation(ROWS)],
        placed=np.datetime64("2020-01-01T00:00:00") + rng.integers(10**8, size=ROWS),
    )


def _read_csv(path: Path, delimiter: str, decimal: str) -> pd.DataFrame:
    return pd.read_csv(path, sep=delimiter, decimal=decimal)


def _seconds(read: Callable[[], pd.DataFrame]) -> float:
    start = time.perf_counter()
    frame = read()
    seconds = time.perf_counter() - start
    if frame.shape != (ROWS, COLUMNS):
        raise RuntimeError(f"read a table of shape {frame.shape}")
    return seconds
