"""A method, a neuron family or a criterion remembers the call that made it.

The call is no part of the pytree, so it never causes a new trace. A part that JAX has rebuilt from
its leaves has lost it, and stands for a call of its class instead.
"""

import copy
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np

Arguments = ParamSpec("Arguments")
Part = TypeVar("Part")


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: dict[str, Any]  # with the defaults


def remembers_call(function: Callable[Arguments, Part]) -> Callable[Arguments, Part]:
    """Let the `@pytree` that `function` returns print as its call, and take other settings."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def make(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Part:
        part, bound = copy.copy(function(*args, **kwargs)), signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {
            name: value.copy() if isinstance(value, list) else value  # the caller may add to it
            for name, value in bound.arguments.items()
        }
        object.__setattr__(part, "_call", _Call(make, arguments))
        return part

    return make


def describe(part: Any) -> str:
    """The call that makes `part`, less the arguments that are at their defaults."""
    function, arguments = _call_of(part)
    parameters = inspect.signature(function).parameters
    given = [
        f"{name}={_as_text(value)}"
        for name, value in arguments.items()
        if not _is_default(value, parameters[name].default)
    ]
    return f"{function.__name__}({', '.join(given)})"


def settings_of(part: Any) -> dict[str, Any]:
    """Every setting of `part`. That of a part within it is named as in `neurons__scale`."""
    settings = {}
    for name, value in _call_of(part).arguments.items():
        settings[name] = value
        settings |= {f"{name}__{inner}": each for inner, each in settings_of(value).items()}
    return settings


def with_changes(part: Part, changes: Mapping[str, Any]) -> Part:
    """A new part, with other values for some of the names in `settings_of(part)`."""
    function, arguments = _call_of(part)
    arguments, inner_changes = dict(arguments), dict[str, dict[str, Any]]()
    for path, value in changes.items():
        name, nested, inner = path.partition("__")
        if name not in arguments:
            raise ValueError(f"{part!r} has no setting {name!r}; it has {list(arguments)}")
        if nested:
            inner_changes.setdefault(name, {})[inner] = value
        else:
            arguments[name] = value
    for name, some in inner_changes.items():
        if not settings_of(value := arguments[name]):
            raise ValueError(f"{name} is {value!r}, which has no setting {next(iter(some))!r}")
        arguments[name] = with_changes(value, some)
    changed: Part = function(**arguments)
    return changed


def _call_of(part: Any) -> _Call:
    if isinstance(call := getattr(part, "_call", None), _Call):
        return call
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(type(part)) else ()
    return _Call(type(part), {each.name: getattr(part, each.name) for each in fields if each.init})


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (np.isscalar(value) and np.array_equal(value, default))


def _as_text(value: Any) -> str:
    if inspect.isroutine(value):
        return value.__name__
    if isinstance(value, np.number | np.bool_ | np.ndarray | jax.Array) and value.ndim == 0:
        return str(value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
