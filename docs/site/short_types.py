"""Inspection spells out JAX's `ArrayLike` as a union of eight types. Put the name back."""

import re

import griffe

_ARRAY_LIKE = re.compile(r"Union\[[\w.]*Array, [^\]]*?complex(, None(?:Type)?)?\]")


class ShortTypes(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        for parameter in func.parameters:
            if match := _ARRAY_LIKE.fullmatch(str(parameter.annotation)):
                parameter.annotation = "ArrayLike | None" if match[1] else "ArrayLike"
