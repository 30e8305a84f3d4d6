"""Results on disk: a JSON Lines file for each series, with a line for each set and split."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.errors import StudyError
from jelm.atomic import atomic_write

Record = dict[str, Any]
Slot = tuple[str, int]  # a data set and a split

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Store:
    """A series is one method's results in one study, or one claim's.

    Their names are like `runs/elm` for the comparison, `reproduction/elm` and `claims/criteria`.
    """

    folder: Path

    def read(self, series: str) -> dict[Slot, Record]:
        records = self._load(series, required={"dataset", "split", "environment"})
        return {(record["dataset"], record["split"]): record for record in records}

    def require(
        self, series: str, slots: list[Slot], records: dict[Slot, Record] | None = None
    ) -> list[Record]:
        """The records in `slots`, from `records` if the series has been read already."""
        records = self.read(series) if records is None else records
        if missing := [slot for slot in slots if slot not in records]:
            name, split = missing[0]
            raise StudyError(
                f"{self.folder} lacks {len(missing)} results of {series}, "
                f"the first on {name}, split {split}."
            )
        return [records[slot] for slot in slots]

    def write(self, series: str, records: dict[Slot, Record]) -> None:
        self._dump(series, [records[slot] for slot in sorted(records)])

    def add(self, series: str, record: Record) -> None:
        name, split = record["dataset"], record["split"]
        try:
            json.dumps(record, allow_nan=False)
        except ValueError as error:
            raise StudyError(
                f"{series} on {name}, split {split} is not finite: {record}"
            ) from error
        self.write(series, self.read(series) | {(name, split): record})

    def environments(self) -> dict[str, Record]:
        """The versions and hardware that records name in their `environment`, by id."""
        return {record["id"]: record for record in self._load("environments", required={"id"})}

    def add_environment(self, environment: Record) -> None:
        """The last one added is the last in the file."""
        others = [each for each in self.environments().values() if each["id"] != environment["id"]]
        self._dump("environments", [*others, environment])

    def benchmarks(self) -> dict[str, Record]:
        """Each part of `make bench` that has been run: its `environment` and its `figures`."""
        return self._documents("bench")

    def add_benchmark(self, part: str, result: Record) -> None:
        write_text(self.folder / "bench" / f"{part}.json", json.dumps(result, indent=2) + "\n")

    def ablations(self) -> dict[str, Record]:
        """Each method's ablation: its `environment`, and each variant's loss on its `sets`."""
        return self._documents("ablation")

    def add_ablation(self, method: str, result: Record) -> None:
        write_text(self.folder / "ablation" / f"{method}.json", json.dumps(result, indent=1) + "\n")

    def _documents(self, study: str) -> dict[str, Record]:
        files = sorted((self.folder / study).glob("*.json"))
        return {file.stem: json.loads(file.read_bytes()) for file in files}

    def _load(self, name: str, required: set[str]) -> list[Record]:
        path = self.folder / f"{name}.jsonl"
        lines = path.read_bytes().splitlines() if path.exists() else []
        records = []
        for number, line in enumerate(lines, start=1):
            try:
                record = json.loads(line)
            except ValueError:
                record = None
            if not isinstance(record, dict) or required - record.keys():
                raise StudyError(f"line {number} of {path} is not a result. Delete it to go on.")
            records.append(record)
        return records

    def _dump(self, name: str, records: list[Record]) -> None:
        lines = [json.dumps(record) + "\n" for record in records]
        write_text(self.folder / f"{name}.jsonl", "".join(lines))


COMMITTED = Store(ROOT / "experiments" / "results")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode())
