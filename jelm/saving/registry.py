"""The only classes and functions that a model file can name."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from jelm.saving.archive import ModelFileError

# The name in a file, and the code behind it. The name and the part's fields are the format, and
# never change. The code may move or be renamed.
_PARTS = {
    "Mixed": "jelm.core.mixed:Mixed",
    "mixed": "jelm.core.mixed:mixed",
    "Model": "jelm.core.model:Model",
    "Network": "jelm.core.model:Network",
    "Moments": "jelm.core.moments:Moments",
    "sigmoid": "jelm.core.neurons:sigmoid",
    "Grids": "jelm.core.pool.boxes:Grids",
    "linear": "jelm.core.pool.drawn:linear",
    "Link": "jelm.core.pool.link:Link",
    "Blend": "jelm.core.pool.method:Blend",
    "Centres": "jelm.core.pool.radial:Centres",
    "radial": "jelm.core.pool.radial:radial",
    "Net": "jelm.core.pool.refined:Net",
    "Nets": "jelm.core.pool.refined:Nets",
    "Skew": "jelm.core.pool.skew:Skew",
    "Skewed": "jelm.core.pool.tuned:Skewed",
    "Warp": "jelm.core.pool.warp:Warp",
    "Scaler": "jelm.core.scaling:Scaler",
    "Units": "jelm.core.scaling:Units",
    "Info": "jelm.core.types:Info",
    "TextEncoder": "jelm.estimators.categorical:TextEncoder",
    "CycleEncoder": "jelm.estimators.cycles:CycleEncoder",
    "Encoder": "jelm.estimators.encoder:Encoder",
    "Ensemble": "jelm.estimators.ensemble:Ensemble",
    "Fitted": "jelm.estimators.fitted:Fitted",
    "Tally": "jelm.estimators.fitted:Tally",
    "Clues": "jelm.estimators.intervals:Clues",
    "Intervals": "jelm.estimators.intervals:Intervals",
    "Labels": "jelm.estimators.labels:Labels",
    "NumberEncoder": "jelm.estimators.numeric:NumberEncoder",
    "Softmax": "jelm.estimators.probabilities:Softmax",
    "Record": "jelm.estimators.record:Record",
    "Schema": "jelm.estimators.schema:Schema",
    "OutputScale": "jelm.estimators.targets:OutputScale",
}
_NAMES = {code: name for name, code in _PARTS.items()}
_CUSTOM = "custom:"


class Registry:
    """jelm's own parts, and those that the caller names. Modules load only when they are needed."""

    def __init__(self, custom: Mapping[str, Any] | None) -> None:
        self.custom = {_CUSTOM + name: part for name, part in (custom or {}).items()}

    def name_of(self, part: Any) -> str:
        name: str = getattr(part, "__name__", repr(part))
        if (code := f"{getattr(part, '__module__', None)}:{name}") in _NAMES:
            return _NAMES[code]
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
        if name in _PARTS:
            return pkgutil.resolve_name(_PARTS[name])
        if name.startswith(_CUSTOM):
            given = name.removeprefix(_CUSTOM)
            raise ModelFileError(f"it needs code of yours: pass custom={{{given!r:.80}: ...}}")
        raise ModelFileError(f"it needs {name!r:.80}, which only a newer jelm may have")
