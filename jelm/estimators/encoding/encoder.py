"""A whole table on its way to a network. All arithmetic is in float64."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from jelm.estimators.arrays import Floats, Ints
from jelm.estimators.encoding.cells import Kind
from jelm.estimators.encoding.cycles import CycleEncoder
from jelm.estimators.encoding.numeric import NumberEncoder
from jelm.estimators.encoding.rows import Rows
from jelm.estimators.encoding.schema import Cells, Schema
from jelm.estimators.encoding.text import TextEncoder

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
        level_means: bool = False,
    ) -> tuple[Self, Staged]:
        """Learn from rows of positive weight and their standardised target."""
        share, groups = weight / weight.sum(), np.arange(len(weight)) if groups is None else groups
        cycles = tuple(
            CycleEncoder.fit(slot, table.numbers[:, slot], target, share)
            for slot, place in enumerate(schema.numeric)
            if schema.kinds[place] == "date"
        )
        texts = [
            TextEncoder.fit(text, target, share, groups, rng, level_means) for text in table.texts
        ]
        numbers = NumberEncoder.fit(table.numbers, target, share, compress)
        encoder = cls(schema, numbers, cycles, tuple(text for text, _ in texts))
        return encoder, encoder._staged(table)._replace(crossed=[means for _, means in texts])

    @property
    def sources(self) -> Ints:
        """For each of a network's inputs, the column of X that it comes from."""
        numeric = np.array(self.schema.numeric, int)
        dates = [numeric[cycle.slot] for cycle in self.cycles]
        widths = [cycle.width for cycle in self.cycles] + [text.width for text in self.texts]
        others = np.repeat(np.array(dates + self.schema.textual, np.intp), widths)
        return np.concatenate([numeric, numeric[self.numbers.flagged], others])

    def stage(self, rows: Rows) -> Staged:
        return self._staged(self.schema.read(rows, self.numbers.unused))

    def encode(self, staged: Staged, rows: slice = slice(None)) -> Floats:
        numbers = staged.numbers[rows]
        parts = [self.numbers.encode(numbers)]
        parts += [cycle.encode(numbers) for cycle in self.cycles]
        for i, text in enumerate(self.texts):
            means = None if staged.crossed is None else staged.crossed[i][rows]
            parts.append(text.encode(staged.places[i][rows], means))
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def warn_if_drifted(self, staged: Staged) -> None:
        """Further training rows that the first rows' encoding would flatten must not go unsaid."""
        numbers, schema = self.numbers, self.schema
        clipped = np.sum((staged.numbers < numbers.low) | (staged.numbers > numbers.high), axis=0)
        pairs = zip(self.texts, staged.places, strict=True)
        # Among many levels, new ones are the rule.
        lost = [*clipped, *(0 if text.means.size else np.sum(places < 0) for text, places in pairs)]
        if max(lost) > max(len(staged.numbers) / 5, 5):
            name = schema.names[(schema.numeric + schema.textual)[lost.index(max(lost))]]
            warnings.warn(
                f"{max(lost):,} of this batch's {len(staged.numbers):,} values in column {name!r} "
                "lie outside what the first batch held, so they are clipped or ignored. The first "
                "batch fixes the encoding: shuffle the rows.",
                stacklevel=5,
            )

    def describe(self) -> tuple[Column, ...]:
        schema = self.schema
        words = {place: self.numbers.treatment(slot) for slot, place in enumerate(schema.numeric)}
        for cycle in self.cycles:
            words[schema.numeric[cycle.slot]] += cycle.treatment()
        words |= {p: text.treatment() for p, text in zip(schema.textual, self.texts, strict=True)}
        return tuple(map(Column, schema.names, schema.kinds, (words[p] for p in sorted(words))))

    def _staged(self, table: Cells) -> Staged:
        pairs = zip(self.texts, table.texts, strict=True)
        return Staged(table.numbers, [encoder.look_up(text) for encoder, text in pairs])


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that take a few megabytes in float64."""
    step = 2 ** min(max((_CHUNK_CELLS // width).bit_length() - 1, 8), 14)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
