"""Marks that no annotation leads to: those of an object in a field typed `Any`, or of a subclass."""

import marshal
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin
from uuid import UUID

from .marks import ANY_DEPTH, ANY_KEY, Steps, fields_of, marked_paths, step_to

_LEAVES = (str, bytes, int, float, NoneType, date, time, timedelta, Decimal, UUID, Enum, PurePath)
_COLLECTIONS = (list, tuple, set, frozenset)
# Below this, paths say "at any depth", so that a cycle ends and the headers stay small.
_MOST_STEPS = 4


class _Layout(NamedTuple):
    marked: tuple[str, ...]
    loose: tuple[tuple[str, str], ...]
    """The attribute and path step of each field that could hold an object."""
    is_container: bool


def marks_of(value: object) -> tuple[str, ...]:
    """`marked_paths` of its class, and of each object that it holds now."""
    marked, loose, is_container = _layout(type(value))
    if not (loose or is_container):
        return marked
    try:
        held = _held_marks(value)
    except Exception:
        # What cannot be read may hold marks.
        return (ANY_KEY,)
    return tuple(sorted(held.union(marked))) if held else marked


def _held_marks(root: object) -> set[str]:
    found: set[str] = set()
    seen: dict[tuple[int, Steps], object] = {}
    left: list[tuple[Any, Steps]] = [(root, ())]
    while left:
        value, steps = left.pop()
        if (id(value), steps) in seen:
            continue
        seen[id(value), steps] = value
        marked, loose, is_container = _layout(kind := type(value))
        if steps:
            found.update(_below(steps, path) for path in marked)
        parts: Iterable[tuple[Any, Steps]] = ()
        if not is_container:
            parts = [(getattr(value, name, None), _then(steps, step)) for name, step in loose]
        elif not _is_built_in_throughout(value):
            is_keyed = issubclass(kind, Mapping)
            inner = _then(steps, ANY_KEY) if is_keyed else steps
            parts = ((part, inner) for part in (value.values() if is_keyed else value))
        left += [part for part in parts if not issubclass(type(part[0]), _LEAVES)]
    return found


def _then(steps: Steps, step: str) -> Steps:
    return (*steps, step) if len(steps) < _MOST_STEPS else (*steps[:_MOST_STEPS], ANY_DEPTH)


def _below(steps: Steps, path: str) -> str:
    """A bare `*` stands for the whole object, which may be an array and have no keys."""
    return ".".join(steps[:_MOST_STEPS] if path == ANY_KEY else (*steps, path))


def _is_built_in_throughout(value: Any) -> bool:
    """marshal refuses any other object, and finds one many times faster than a loop would."""
    try:
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def _layout_of(kind: type) -> _Layout:
    if hasattr(kind, "get_secret_value"):
        # The name under which `plain_json` writes it.
        return _Layout(("secret",), (), False)
    try:
        fields = [field for field in fields_of(kind) if not (field.marked or _holds_no_object(field.hint))]
    except Exception:
        fields = []
    loose = tuple((field.name, step_to(key)) for field in fields for key in field.keys)
    return _Layout(marked_paths(kind), loose, issubclass(kind, (Mapping, *_COLLECTIONS)))


_layout: Callable[[type], _Layout] = lru_cache(maxsize=4096)(_layout_of)


def _holds_no_object(hint: Any) -> bool:
    origin, arguments = get_origin(hint), [each for each in get_args(hint) if each is not ...]
    if origin is Annotated:
        return _holds_no_object(arguments[0])
    if origin is None:
        return isinstance(hint, type) and issubclass(hint, _LEAVES)
    is_standard = origin.__module__ in ("builtins", "typing", "types", "collections.abc")
    return origin is Literal or (is_standard and bool(arguments) and all(map(_holds_no_object, arguments)))
