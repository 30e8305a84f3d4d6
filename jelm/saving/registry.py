"""The only classes and functions that a model file can name."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from jelm.saving.archive import VERSION, ModelFileError

# The name in a file, and the code behind it. The name and the part's fields are the format, and
# change only with its version. The code may move or be renamed.
_PARTS = {
    "Mixed": "jelm.core.neurons:Mixed",
    "mixed": "jelm.core.neurons:mixed",
    "Model": "jelm.core.model:Model",
    "Network": "jelm.core.model:Network",
    "Moments": "jelm.core.lstsq.moments:Moments",
    "sigmoid": "jelm.core.neurons:sigmoid",
    "relu": "jelm.core.neurons:relu",
    "wave": "jelm.core.neurons:wave",
    "gaussian": "jelm.core.neurons:gaussian",
    "Rules": "jelm.core.rules.neurons:Rules",
    "rule": "jelm.core.rules.neurons:rule",
    "Linked": "jelm.core.neurons:Linked",
    "linked": "jelm.core.neurons:linked",
    "Grids": "jelm.core.pool.trees:Forest",
    "linear": "jelm.core.pool.elms:linear",
    "FoldMean": "jelm.core.pool.elms:FoldMean",
    "Link": "jelm.core.pool.link:Link",
    "Blend": "jelm.core.pool.method:Blend",
    "Centres": "jelm.saving.models_version_1:Centres",
    "radial": "jelm.saving.models_version_1:radial",
    "Net": "jelm.core.pool.net:Net",
    "Nets": "jelm.core.pool.net:Nets",
    "Skew": "jelm.saving.models_version_1:Skew",
    "Skewed": "jelm.saving.models_version_1:Skewed",
    "Warp": "jelm.core.pool.method:Warp",
    "Scaler": "jelm.core.scaling:Scaler",
    "Units": "jelm.core.scaling:Units",
    "Info": "jelm.core.types:Info",
    "TextEncoder": "jelm.tabular.text:TextEncoder",
    "CycleEncoder": "jelm.tabular.dates:CycleEncoder",
    "Encoder": "jelm.tabular.encoder:Encoder",
    "Fitted": "jelm.tabular.fitted:Fitted",
    "Tally": "jelm.tabular.fitted:BatchSums",
    "Background": "jelm.tabular.fitted:Background",
    "Clues": "jelm.tabular.intervals:Clues",
    "Intervals": "jelm.tabular.intervals:Intervals",
    "Labels": "jelm.tabular.targets:Labels",
    "NumberEncoder": "jelm.tabular.numbers:NumberEncoder",
    "LinearPart": "jelm.tabular.linear:LinearPart",
    "Series": "jelm.tabular.linear:Series",
    "Drift": "jelm.tabular.linear:Drift",
    "Softmax": "jelm.tabular.probabilities:Softmax",
    "StandIns": "jelm.tabular.unknowns:StandIns",
    "Schema": "jelm.tabular.schema:Schema",
    "OutputScale": "jelm.tabular.targets:OutputScale",
    "Record": "jelm.saving.record:Record",
    "RuleSet": "jelm.tabular.rule_set:RuleSet",
    "Reading": "jelm.tabular.rule_set:Reading",
    "Conditions": "jelm.tabular.rule_set:Conditions",
    "Zone": "jelm.tabular.dates:Zone",
}
# What reads a part in a file of version 1, where its fields were others.
_CHANGED = "Fitted", "Ensemble", "StandIns", "TextEncoder"
_VERSION_1 = dict.fromkeys(_CHANGED, "jelm.saving.version_1:Fields")
_VERSION_1["Record"] = "jelm.saving.version_1:record"
_VERSION_1["Units"] = "jelm.saving.models_version_1:units"
_NAMES = {code: name for name, code in _PARTS.items()}
_CUSTOM = "custom:"


class Registry:
    """jelm's own parts, and those that the caller names. Modules load only when they are needed."""

    def __init__(self, custom: Mapping[str, Any] | None, version: int = VERSION) -> None:
        self.migrations = _VERSION_1 if version == 1 else {}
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
        if code := self.migrations.get(name, _PARTS.get(name)):
            return pkgutil.resolve_name(code)
        if name.startswith(_CUSTOM):
            given = name.removeprefix(_CUSTOM)
            raise ModelFileError(f"it needs code of yours: pass custom={{{given!r:.80}: ...}}")
        raise ModelFileError(f"it needs {name!r:.80}, which only a newer jelm may have")
