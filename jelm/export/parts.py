"""The parts of a fitted estimator, as the plain tables that both formats are written from."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from jelm.core.model import Network
from jelm.estimators.arrays import Floats, Values
from jelm.estimators.calibration.probabilities import Softmax
from jelm.estimators.encoding.text import TextEncoder
from jelm.estimators.fitted import Fitted

_TRUTH = {"True": ("true", "TRUE", "1", "1.0"), "False": ("false", "FALSE", "0", "0.0")}


def members(fitted: Fitted) -> Iterator[tuple[Any, Floats]]:
    """The neurons of each member that counts, and its readout times its weight."""
    networks, weights = fitted.ensemble.network, np.asarray(fitted.ensemble.member_weights, float)
    assert isinstance(networks, Network)
    for member in np.flatnonzero(weights):
        neurons = jax.tree.map(lambda leaf, member=member: leaf[member], networks.neurons)
        yield neurons, weights[member] * np.asarray(networks.readout[member], float)


def intercept(fitted: Fitted) -> Floats:
    """The weighted sum of the members' intercepts."""
    networks = fitted.ensemble.network
    assert isinstance(networks, Network)
    weights: Floats = np.asarray(fitted.ensemble.member_weights, float)
    return weights @ np.asarray(networks.intercept, np.float64)


def label_places(text: TextEncoder, gaps: Collection[str]) -> tuple[dict[str, int], int]:
    """The place of each text among the levels, and that of a gap. -1 is a level never seen.

    A database spells numbers and booleans in its own ways, and `gaps` are spellings of a gap.
    """
    labels = {level: place for place, level in enumerate(text.levels) if level is not None}
    gap = text.levels.index(None) if None in text.levels else -1
    others = dict.fromkeys(sorted(gaps) if gap >= 0 else (), gap)
    if labels.keys() <= _TRUTH.keys():
        others |= {other: place for label, place in labels.items() for other in _TRUTH[label]}
    elif all(re.fullmatch(r"-?\d+(\.\d+)?", label) for label in labels):
        others |= {f"{label}.0": place for label, place in labels.items() if "." not in label}
    return others | labels, gap


def level_inputs(text: TextEncoder) -> Floats:
    """A row of inputs for each level, and last the row of zeros that a new level gets."""
    return text.encode(np.r_[: len(text.levels), -1])


def logits_of(fitted: Fitted) -> Iterator[tuple[slice, Floats, Floats]]:
    """For each target, which outputs are its own, and A and b in softmax(outputs @ A + b)."""
    start = 0
    for labels, softmax in zip(fitted.labels, fitted.softmaxes, strict=True):
        if len(labels.classes) == 1:
            raise ValueError("partial_fit has seen only one class so far: export once it has two")
        yield slice(start, start + labels.width), *_as_affine(softmax)
        start += labels.width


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


def _as_affine(softmax: Softmax) -> tuple[Floats, Floats]:
    assert not softmax.logarithmic  # only Pool ELM's is
    classes = len(softmax.bias)
    # Centring the scores shifts all logits alike, so only the mixing needs it.
    matrix = softmax.sharpness * np.eye(classes) / 2
    if softmax.mixing.size:
        matrix += (softmax.mixing.T - softmax.mixing.mean(axis=1)) / 2
    if classes == 2:  # the one output p stands for (1 − p, p)
        return matrix[1:] - matrix[:1], softmax.bias + matrix[0]
    return matrix, softmax.bias
