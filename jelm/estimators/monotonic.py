"""Constraints on the columns of X, turned into constraints on a network's inputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jelm.estimators.arrays import Ints
from jelm.estimators.encoding.encoder import Encoder, Staged
from jelm.estimators.encoding.rows import Rows
from jelm.estimators.encoding.schema import Cells, Schema
from jelm.estimators.encoding.text import TextEncoder


def column_signs(given: Any, schema: Schema) -> Ints:
    """For each column of X: 1 if the prediction may only rise with it, −1 if only fall, or 0."""
    count = len(schema.kinds)
    if given is None:
        return np.zeros(count, int)
    if isinstance(given, Mapping):
        if unknown := [name for name in given if str(name) not in schema.names]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, which is not a column of X")
        by_name = {str(name): sign for name, sign in given.items()}
        given = [by_name.get(name, 0) for name in schema.names]
    if np.shape(given) != (count,):
        raise ValueError(
            f"monotonic_cst must be a dict, or have a value for each of {count} columns"
        )
    if odd := [sign for sign in given if sign not in (-1, 0, 1)]:
        raise ValueError(f"each value of monotonic_cst must be -1, 0 or 1, not {odd[0]!r}")
    return np.array(given, int)


def in_order(
    encoder: Encoder, staged: Staged, rows: Rows, cells: Cells, signs: Ints
) -> tuple[Encoder, Staged]:
    """Encode each constrained column as one input that rises with it, and a flag for its gaps."""
    schema, texts, places = encoder.schema, list(encoder.texts), list(staged.places)
    crossed = list(staged.crossed or ())
    for slot, place in enumerate(schema.textual):
        if signs[place]:
            dtype = pd.DataFrame(rows, copy=False).dtypes.iloc[place]
            if not getattr(dtype, "ordered", False):
                raise ValueError(
                    f"column {schema.names[place]!r} holds labels with no order, so it cannot be "
                    "constrained. Order them with pandas.Categorical(..., ordered=True)."
                )
            texts[slot] = TextEncoder.ranked(cells.texts[slot], pd.Series(dtype.categories))
            places[slot] = texts[slot].look_up(cells.texts[slot])
            crossed[slot] = texts[slot].means[places[slot]]
    cycles = tuple(
        replace(each, cycles=()) if signs[schema.numeric[each.slot]] else each
        for each in encoder.cycles
    )
    encoder = replace(encoder, cycles=cycles, texts=tuple(texts))
    return encoder, Staged(staged.numbers, places, crossed)


def input_signs(encoder: Encoder, signs: Ints, width: int) -> Ints:
    """The constraint on each of a network's `width` inputs. Flags have none."""
    numbers, sources = len(encoder.schema.numeric), encoder.sources
    rises = np.arange(len(sources)) < numbers
    ends = len(sources) - np.cumsum([0, *(text.width for text in encoder.texts[:0:-1])])
    rises[ends[: len(encoder.texts)] - 1] = True  # a text's rank is its last input
    return np.pad(np.where(rises, signs[sources], 0), (0, width - len(sources)))
