"""Where a table comes from. Each source's `read()` gives a DataFrame with the target last."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from experiments import download
from experiments.errors import StudyError
from jelm.tables import TableError, find_column, read_table

MOST_ROWS = 7500  # of an everyday table
LEAST_ROWS = 15  # of a user's table


class Source(Protocol):
    def __hash__(self) -> int: ...

    @property
    def classify(self) -> bool: ...

    def read(self) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Arff:
    """A file of arff-datasets, as it is."""

    file: str
    first_rows: int | None = None

    @property
    def classify(self) -> bool:
        return self.file.startswith("classification/")

    def read(self) -> pd.DataFrame:
        table = read_table(download.fetch(self.file, checksums()[self.file]))
        return table.iloc[: self.first_rows]


@dataclass(frozen=True)
class BreastCancer:
    """The copy that comes with scikit-learn."""

    classify: bool = True

    def read(self) -> pd.DataFrame:
        cancer = load_breast_cancer(as_frame=True)
        table: pd.DataFrame = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
        return table


@dataclass(frozen=True)
class Extract:
    """Some columns and at most `MOST_ROWS` rows of a public file, checked by their `fingerprint`.

    Offline it is `<folder>/<name>.csv`, already cut, in or beside the folder JELM_DATA_DIR.
    """

    name: str
    repository: download.Repository
    file: str
    classify: bool
    drop: tuple[str, ...] = ()  # identifiers, and columns that give the target away
    target: int = -1  # its place among the columns that are kept
    folder: str = "everyday"
    positive: str | None = None  # a column that must be above 0; all such rows are then kept

    def read(self) -> pd.DataFrame:
        if folder := download.local_folder():
            table = pd.read_csv(path := self._local_copy(folder))
        else:
            path = download.download(self.repository, self.file)
            table = self.cut(read_table(path) if path.suffix == ".arff" else pd.read_csv(path))
        expected = checksums()[f"{self.folder}/{self.name}"]
        if (found := fingerprint(table, self.classify)) != expected:
            raise StudyError(
                f"{path} does not give the table {self.name}: the checksum of its values is "
                f"{found}, expected {expected}."
            )
        return table

    def cut(self, whole: pd.DataFrame) -> pd.DataFrame:
        kept = whole.drop(columns=list(self.drop), errors="ignore").reset_index(drop=True)
        # RandomState's stream is frozen, so the rows outlive NumPy's releases.
        rows = np.sort(np.random.RandomState(0).permutation(len(kept))[:MOST_ROWS])
        rows = rows if self.positive is None else np.flatnonzero(kept[self.positive] > 0)
        target = kept.columns[self.target]
        inputs = kept.drop(columns=target).apply(numbers_or_text)
        inputs = inputs.fillna(dict.fromkeys(inputs.select_dtypes(exclude="number"), "missing"))
        return inputs.assign(target=kept[target]).iloc[rows]

    def _local_copy(self, folder: Path) -> Path:
        places = [base / self.folder / f"{self.name}.csv" for base in (folder, folder / "..")]
        if found := next((place for place in places if place.is_file()), None):
            return found
        raise StudyError(
            f"{places[0]} does not exist. Unset {download.LOCAL_COPY} to download the table."
        )


@dataclass(frozen=True)
class UserFile:
    """Any table that the command line reads. A target that is not numbers is a class."""

    path: Path
    target: str | None = None  # the last column

    @cached_property
    def classify(self) -> bool:
        return self.read().iloc[:, -1].dtype.kind != "f"

    def read(self) -> pd.DataFrame:
        try:
            table = read_table(self.path)
            names = list(table.columns)
            target = names[-1] if self.target is None else find_column(self.target, names)
        except TableError as error:
            raise StudyError(str(error)) from error
        inputs = table.drop(columns=target).dropna(axis="columns", how="all")
        if fault := _fault(inputs, table[target]):
            raise StudyError(f"{self.path}, with the target {target!r}: {fault}.")
        return inputs.join(table[target])


def _fault(inputs: pd.DataFrame, y: pd.Series) -> str | None:
    """What would stop some method, or leave it with no loss to compare."""
    advice = "FILE:COLUMN names another target"
    faults = {
        "there is no other column": inputs.columns.empty,
        f"a study needs {LEAST_ROWS} rows, and there are {len(y)}": len(y) < LEAST_ROWS,
        f"the target is missing in {y.isna().sum()} of the rows": y.isna().any(),
        f"the target is a date. {advice}": y.dtype.kind == "M",
        f"the target never changes. {advice}": y.nunique() < 2,
        f"most rows have a class of their own. {advice}": (
            y.dtype.kind != "f" and y.nunique() > len(y) / 2
        ),
        "a number is infinite": np.isinf(inputs.join(y).select_dtypes("float")).any(axis=None),
    }
    return next((fault for fault, found in faults.items() if found), None)


def numbers_or_text(column: pd.Series) -> pd.Series:
    """Some files declare quantities (a gain, a year) as nominal. Read those as numbers."""
    if column.dtype.kind == "M":
        seconds: pd.Series = (column - column.min()).dt.total_seconds()
        return seconds
    try:
        return column.astype(float)
    except ValueError:
        return column.astype(object)


def fingerprint(table: pd.DataFrame, classify: bool) -> str:
    """A SHA-256 of the values that does not depend on how columns and levels are spelt."""
    digest = hashlib.sha256()
    for place, (_, column) in enumerate(table.items(), start=1):
        values = numbers_or_text(column)
        labels = values.dtype == object or (classify and place == table.shape[1])
        numbers = pd.factorize(values)[0] if labels else values.fillna(np.inf).to_numpy() + 0.0
        digest.update(numbers.astype("<f4").tobytes())
    return digest.hexdigest()


def checksums() -> dict[str, str]:
    lines = Path(__file__).with_name("checksums.txt").read_text().splitlines()
    return {file: sha256 for sha256, file in map(str.split, lines)}
