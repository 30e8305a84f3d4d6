"""The only classes and functions that a model file can name.

A name and its fields are part of the format for ever. If code moves, change its home here.
"""

import importlib
from collections.abc import Mapping
from typing import Any

from jelm.saving.archive import ModelFileError

_PARTS = {
    "jelm.core.mixed": ["Mixed", "mixed"],
    "jelm.core.model": ["Model", "Network"],
    "jelm.core.moments": ["Moments"],
    "jelm.core.neurons": ["sigmoid"],
    "jelm.core.pool.boxes": ["Grids"],
    "jelm.core.pool.drawn": ["linear"],
    "jelm.core.pool.link": ["Link"],
    "jelm.core.pool.method": ["Blend"],
    "jelm.core.pool.radial": ["Centres", "radial"],
    "jelm.core.pool.refined": ["Net", "Nets"],
    "jelm.core.pool.skew": ["Skew"],
    "jelm.core.pool.tuned": ["Skewed"],
    "jelm.core.pool.warp": ["Warp"],
    "jelm.core.scaling": ["Scaler", "Units"],
    "jelm.core.types": ["Info"],
    "jelm.estimators.categorical": ["TextEncoder"],
    "jelm.estimators.cycles": ["CycleEncoder"],
    "jelm.estimators.encoder": ["Encoder"],
    "jelm.estimators.ensemble": ["Ensemble"],
    "jelm.estimators.fitted": ["Fitted", "Tally"],
    "jelm.estimators.intervals": ["Clues", "Intervals"],
    "jelm.estimators.labels": ["Labels"],
    "jelm.estimators.numeric": ["NumberEncoder"],
    "jelm.estimators.probabilities": ["Softmax"],
    "jelm.estimators.record": ["Record"],
    "jelm.estimators.schema": ["Schema"],
    "jelm.estimators.targets": ["OutputScale"],
}
_HOMES = {name: home for home, names in _PARTS.items() for name in names}
_CUSTOM = "custom:"


class Registry:
    """jelm's own parts, and those that the caller names. Modules load only when they are needed."""

    def __init__(self, custom: Mapping[str, Any] | None) -> None:
        self.custom = {_CUSTOM + name: part for name, part in (custom or {}).items()}

    def name_of(self, part: Any) -> str:
        name: str = getattr(part, "__name__", repr(part))
        if name in _HOMES and _HOMES[name] == getattr(part, "__module__", None):
            return name
        for given, known in self.custom.items():
            if known is part:
                return given
        raise TypeError(
            f"the model uses {name}, which is not part of jelm, and a model file holds no code. "
            f"Pass custom={{{name!r}: {name}}} to both jelm.save and jelm.load."
        )

    def part_named(self, name: str) -> Any:
        if name in self.custom:
            return self.custom[name]
        if name in _HOMES:
            return getattr(importlib.import_module(_HOMES[name]), name)
        if name.startswith(_CUSTOM):
            given = name.removeprefix(_CUSTOM)
            raise ModelFileError(f"it needs code of yours: pass custom={{{given!r:.80}: ...}}")
        raise ModelFileError(f"it needs {name!r:.80}, which only a newer jelm may have")
