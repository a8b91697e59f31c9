"""Reading a function's parameters and their annotations."""

import inspect
from collections.abc import Iterable
from functools import partial
from types import SimpleNamespace, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from ..errors import ConfigurationError


class Need(NamedTuple):
    kind: Any
    required: bool


def innermost(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    if isinstance(function, type):
        return inspect.getattr_static(function, "__init__")
    return function if inspect.isroutine(function) else function.__call__


def resolve(parameter: inspect.Parameter, target: Any, owner: str) -> Any:
    # One parameter at a time: other annotations may name things imported only for type checking.
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    try:
        return get_type_hints(holder, getattr(target, "__globals__", {}))[parameter.name]
    except NameError as error:
        raise ConfigurationError(
            f"The annotation of `{parameter.name}` in {owner} cannot be resolved: {error}. "
            "Define or import that class at the top level of the module, above it."
        ) from error


def members_of(annotation: Any) -> tuple[Any, ...]:
    """Of a union, less None."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return tuple(member for member in members if member is not type(None))


def read_needs(parameters: Iterable[inspect.Parameter], target: Any, owner: str) -> dict[str, Need]:
    needs = {}
    for parameter in parameters:
        required = parameter.default is parameter.empty
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.annotation is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            if required:
                raise ConfigurationError(
                    f"Nothing can fill the parameter `{parameter.name}` of {owner}. Annotate it with Context "
                    "or a provided type, or give it a default."
                )
            continue
        try:
            members = members_of(annotation := resolve(parameter, target, owner))
        except ConfigurationError:
            if required:
                raise
            continue
        needs[parameter.name] = Need(members[0] if len(members) == 1 else annotation, required)
    return needs
