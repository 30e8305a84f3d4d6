"""The parts of a fitted estimator, as the plain tables that both formats are written from."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jelm.tabular.cells import Floats, Ints, Values
from jelm.tabular.fitted import Fitted
from jelm.tabular.targets import by_target
from jelm.tabular.text import TextEncoder

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # that `str.strip` removes
_TRUTH = {"True": ("true", "TRUE", "1", "1.0"), "False": ("false", "FALSE", "0", "0.0")}


class Decision(NamedTuple):
    """Of two classes, predict `label` where its probability is at least `probability`."""

    label: Any
    probability: float


def label_places(text: TextEncoder) -> tuple[dict[str, int], int, int]:
    """The place among the levels of each stored label, of any other, and of a gap; -1 if unknown.

    Programs spell booleans in their own ways, so those spellings are listed too.
    """
    labels = text.stored
    if labels.keys() <= _TRUTH.keys():
        labels |= {other: place for label, place in labels.items() for other in _TRUTH[label]}
    other, gap = text.other_and_gap
    return labels, other, gap


def are_numerals(labels: Collection[str]) -> bool:
    """Whether the labels stay distinct as numbers with decimals, in which a table may hold them."""
    numerals = all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in labels)
    return numerals and 0 < len(set(map(without_zeros, labels))) == len(labels)


def without_zeros(numeral: str) -> str:
    return numeral.rstrip("0").rstrip(".") if "." in numeral else numeral


def logits_of(fitted: Fitted) -> Iterator[tuple[Ints, Floats, Floats]]:
    """For each target, which outputs are its own, and A and b in softmax(outputs @ A + b)."""
    places = by_target(np.arange(len(fitted.scale.centre)), fitted.labels)  # type: ignore[arg-type]
    for own, labels, softmax in zip(places, fitted.labels, fitted.softmaxes, strict=True):
        if len(labels.classes) == 1:
            raise ValueError("partial_fit has seen only one class so far: export once it has two")
        (matrix, bias), first = softmax.affine(), len(labels.classes) - labels.width
        yield own.astype(int), np.pad(matrix, [(0, 0), (first, 0)]), np.pad(bias, (first, 0))


def class_values(classes: Values) -> list[Any]:
    """The classes in one type that both formats have: booleans, 64-bit integers or text."""
    if classes.dtype.kind == "b":
        return list(map(bool, classes))
    whole = classes.dtype.kind in "iuf" and all(abs(each) < 2**63 for each in classes.tolist())
    return list(map(int if whole else str, classes))


def suffix(target: int) -> str:
    """What ends the names of a target's outputs, as in `jelm predict`."""
    return f"_{target + 1}" if target else ""


def check_distinct(names: Iterable[str], reason: str) -> None:
    for name, count in Counter(names).items():
        if count > 1 or not name:
            fault = f"{count} columns are named {name!r}" if name else "a column has no name"
            raise ValueError(f"{fault}, and {reason}: rename, and fit again")
