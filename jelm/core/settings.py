"""How a method, a neuron family or a criterion holds its settings.

Sizes are static, and numbers are traced. Each part also remembers the call that made it. The call
is no part of the pytree, so it never causes a new trace. A part that JAX has rebuilt from its
leaves has lost it, and stands for a call of its class instead.
"""

import copy
import dataclasses
import functools
import inspect
import numbers
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Arguments = ParamSpec("Arguments")
Part = TypeVar("Part")
Call = tuple[Callable[..., Any], dict[str, Any]]  # a function, and its arguments with the defaults


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` class as structure: changing it compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[Part]) -> type[Part]:
    """Make a frozen dataclass that `jit` and `vmap` can look into."""
    cls.__repr__ = describe  # type: ignore[method-assign]
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def size(name: str, value: int, *, least: int = 1, most: int) -> int:
    """Check a setting that fixes a shape."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} fixes a shape, so it must be static under jit and vmap")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be between {least} and {most:,}, not {value:,}")
    return int(value)


def number(
    name: str,
    value: ArrayLike,
    *,
    least: float = 0.0,
    most: float = np.inf,
    strict: bool = False,
    per_input: bool = False,
) -> Any:
    """Check a numeric setting, and give it one type so that `1` and `1.5` share a trace.

    A traced value cannot raise. Out of range it becomes NaN, which `fit` reports as a status.
    """
    traced = isinstance(value, jax.core.Tracer)
    if not traced and np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {value!r}")
    array = jnp.asarray(value, float) if traced else np.asarray(value, float)
    if array.ndim > per_input:
        shape = "one number" + ", or one for each input" * per_input
        raise ValueError(f"{name} must be {shape}; use jax.vmap to try several")
    in_range = (array > least if strict else array >= least) & (array <= most) & (array < np.inf)
    if traced:
        return jnp.where(in_range, array, jnp.nan)
    if not in_range.all():
        bounds = f"{'above' if strict else 'at least'} {least:g}"
        bounds += f", and at most {most:g}" * (most < np.inf)
        raise ValueError(f"{name} must be finite and {bounds}, not {array[~in_range][0]:g}")
    return array


def switch(name: str, value: bool) -> bool:
    """Check a setting that is on or off."""
    if isinstance(value, jax.core.Tracer) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


@contextmanager
def reproducible() -> Iterator[None]:
    """Pin the two JAX settings that would change a result.

    Accelerators round matrix products to fewer bits unless asked, and the other mode of threefry
    gives other random numbers.
    """
    with jax.default_matmul_precision("highest"), jax.threefry_partitionable(True):
        yield


def jit(function: Callable[Arguments, Part], **options: Any) -> Callable[Arguments, Part]:
    """`jax.jit`, of a function that is `reproducible`."""
    return jax.jit(reproducible()(function), **options)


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
        object.__setattr__(part, "_call", (make, arguments))
        return part

    return make


def describe(part: Any) -> str:
    """The call that makes `part`, less the arguments that are at their defaults."""
    function, arguments = _call_of(part)
    parameters = inspect.signature(function).parameters
    given = [
        f"{name}={_as_text(value)}"
        for name, value in arguments.items()
        if value is not (usual := parameters[name].default)
        and not (np.isscalar(value) and np.array_equal(value, usual))
    ]
    return f"{function.__name__}({', '.join(given)})"


def settings_of(part: Any) -> dict[str, Any]:
    """Every setting of `part`. That of a part within it is named as in `neurons__scale`."""
    settings = {}
    for name, value in _call_of(part)[1].items():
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
    return function(**arguments)  # type: ignore[no-any-return]


def _call_of(part: Any) -> Call:
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(type(part)) else ()
    own = type(part), {each.name: getattr(part, each.name) for each in fields if each.init}
    return getattr(part, "_call", own)


def _as_text(value: Any) -> str:
    if inspect.isroutine(value):
        return value.__name__
    if isinstance(value, np.number | np.bool_ | np.ndarray | jax.Array) and value.ndim == 0:
        return str(value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
