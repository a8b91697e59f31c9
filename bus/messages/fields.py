"""Walking a message's fields, to name the one that cannot travel."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from .pydantic_models import is_model


def has_fields(kind: type) -> bool:
    return field_names(kind) is not None


def first_leaf(value: Any, is_faulty: Callable[[Any], bool]) -> tuple[str, Any]:
    """The path to the innermost faulty part of a faulty value, and that part."""
    for step, part in (_parts(value) or {}).items():
        if is_faulty(part):
            path, leaf = first_leaf(part, is_faulty)
            return step + path, leaf
    return "", value


def first_difference(sent: Any, received: Any) -> tuple[str, Any, Any] | None:
    """The path at which two values differ, and what each has there. A tuple may come back as a list."""
    if sent == received:
        return None
    ours, theirs = _parts(sent), _parts(received)
    same_class = type(sent) is type(received) or not has_fields(type(sent))
    if ours is None or theirs is None or ours.keys() != theirs.keys() or not same_class:
        return "", sent, received
    for step, part in ours.items():
        if found := first_difference(part, theirs[step]):
            return step + found[0], found[1], found[2]
    return None


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, list | tuple):
        return {f"[{index}]": part for index, part in enumerate(value)}
    names = field_names(type(value))
    return None if names is None else {f".{name}": getattr(value, name, None) for name in names}


def field_names(kind: Any) -> list[str] | None:
    if issubclass(kind, Struct):
        return list(kind.__struct_fields__)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    return list(kind.model_fields) if is_model(kind) else None
