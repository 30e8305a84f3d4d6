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
    """A series is one method's runs (`runs/gp`) or one claim's (`claims/criteria`)."""

    folder: Path

    def read(self, series: str) -> dict[Slot, Record]:
        records = self._load(series, required={"dataset", "split", "environment"})
        return {(record["dataset"], record["split"]): record for record in records}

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
        known = self.environments() | {environment["id"]: environment}
        self._dump("environments", list(known.values()))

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
