"""A whole table on its way to a network. All arithmetic is in float64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from jelm.tabular.cells import Floats, Ints, Kind, Rows, Values
from jelm.tabular.dates import CycleEncoder
from jelm.tabular.numbers import NumberEncoder
from jelm.tabular.schema import Cells, Schema
from jelm.tabular.text import TextEncoder

_CHUNK_CELLS = 2**19


class Column(NamedTuple):
    """What an estimator made of one column of X."""

    name: str
    kind: Kind
    treatment: str


class Staged(NamedTuple):
    """A table with its text looked up, ready to be encoded a few rows at a time."""

    numbers: Floats
    places: list[Ints]
    crossed: Sequence[Floats] | None = None  # stands in for the target means in training

    def take(self, rows: Ints) -> "Staged":
        return Staged(self.numbers[rows], [places[rows] for places in self.places])


@dataclass(frozen=True)
class Encoder:
    """A network's inputs are the numbers' outputs, then the dates' cycles, then the texts'."""

    schema: Schema
    numbers: NumberEncoder
    cycles: tuple[CycleEncoder, ...]
    texts: tuple[TextEncoder, ...]

    @classmethod
    def fit(
        cls,
        schema: Schema,
        table: Cells,
        target: Floats,
        weight: Floats,
        groups: Ints | None,
        rng: np.random.Generator,
        compress: bool,
        for_rules: bool = False,
    ) -> tuple[Self, Staged]:
        """Learn from rows of positive weight and their standardised target."""
        share, groups = weight / weight.sum(), np.arange(len(weight)) if groups is None else groups
        cycles = tuple(
            CycleEncoder.fit(slot, table.numbers[:, slot], target, share, for_rules)
            for slot, place in enumerate(schema.numeric)
            if schema.kinds[place] == "date"
        )
        fits = [TextEncoder.fit(t, target, share, groups, rng, for_rules) for t in table.texts]
        texts, places, means = zip(*fits, strict=True) if fits else ((), (), ())
        numbers = NumberEncoder.fit(table.numbers, target, share, compress)
        return cls(schema, numbers, cycles, texts), Staged(table.numbers, list(places), means)

    @property
    def sources(self) -> Ints:
        """For each of a network's inputs, the column of X that it comes from."""
        numeric = np.array(self.schema.numeric, int)
        dates = [numeric[cycle.slot] for cycle in self.cycles]
        widths = [cycle.width for cycle in self.cycles] + [text.width for text in self.texts]
        others = np.repeat(np.array(dates + self.schema.textual, np.intp), widths)
        return np.concatenate([numeric, numeric[self.numbers.flagged], others])

    def stage(self, rows: Rows) -> Staged:
        numbers, texts = self.schema.read(rows, self.numbers.unused)
        return Staged(numbers, list(map(TextEncoder.look_up, self.texts, texts)))

    def column(self, staged: Staged, column: int) -> Values:
        """One column of X: its numbers, or its labels' places."""
        slot = self.schema.slot(column)
        is_text = self.schema.kinds[column] == "text"
        return staged.places[slot] if is_text else staged.numbers[:, slot]

    def blank(self, rows: int) -> Staged:
        """Rows in which every value is unknown."""
        numbers = np.full((rows, len(self.schema.numeric)), np.nan)
        return Staged(numbers, [np.full(rows, -1)] * len(self.texts))

    def encode(self, staged: Staged, rows: slice = slice(None)) -> Floats:
        numbers = staged.numbers[rows]
        parts = [self.numbers.encode(numbers)]
        parts += [cycle.encode(numbers) for cycle in self.cycles]
        for i, text in enumerate(self.texts):
            means = None if staged.crossed is None else staged.crossed[i][rows]
            parts.append(text.encode(staged.places[i][rows], means))
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def describe(self) -> tuple[Column, ...]:
        schema = self.schema
        words = {place: self.numbers.treatment(slot) for slot, place in enumerate(schema.numeric)}
        for cycle in self.cycles:
            words[schema.numeric[cycle.slot]] += cycle.treatment()
        for place, zone in schema.zones:
            words[place] += f"; in the local time of {zone.name}"
        words |= {p: text.treatment() for p, text in zip(schema.textual, self.texts, strict=True)}
        return tuple(map(Column, schema.names, schema.kinds, (words[p] for p in sorted(words))))


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that take a few megabytes in float64."""
    step = 2 ** min(max((_CHUNK_CELLS // width).bit_length() - 1, 8), 14)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
