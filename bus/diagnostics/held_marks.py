"""Marks that no annotation leads to: those of an object in a field typed `Any`, or of a subclass."""

import marshal
from collections.abc import Callable, Iterable
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple
from uuid import UUID

from .marks import ANY_DEPTH, ANY_KEY, Steps, fields_of, marked_paths, step_to
from .plain import AS_ARRAYS, AS_OBJECTS, entries_of

_LEAVES = frozenset({str, bytes, int, float, bool, NoneType, date, datetime, Decimal, UUID})
# Below this, paths say "at any depth", so that a cycle ends and the headers stay small.
_MOST_STEPS = 4


class _Layout(NamedTuple):
    marked: tuple[str, ...]
    fields: list[tuple[str, str]]
    """The attribute and the path step of each that is not marked."""
    read: Callable[[Any], Iterable[Any]]
    """Gives their values."""
    is_container: bool


def marks_of(value: object) -> tuple[str, ...]:
    """`marked_paths` of its class, and of each object that it holds now."""
    marked, _, read, is_container = _layout(type(value))
    try:
        if not is_container and _LEAVES.issuperset(map(type, read(value))):
            return marked
        held = _held_marks(value)
    except Exception:
        # What cannot be read may hold marks.
        return (ANY_KEY,)
    return tuple(sorted(held.union(marked))) if held else marked


def _held_marks(root: object) -> set[str]:
    found: set[str] = set()
    seen: dict[tuple[int, Steps], object] = {}
    left: list[tuple[Any, Steps, bool]] = [(root, (), False)]
    while left:
        value, steps, is_item = left.pop()
        if (id(value), steps) in seen:
            continue
        seen[id(value), steps] = value
        marked, fields, _, is_container = _layout(kind := type(value))
        if steps:
            found.update(_below(steps, path) for path in marked)
        parts: Iterable[tuple[Any, Steps]] = ()
        if not is_container:
            parts = [(getattr(value, name, None), _then(steps, step)) for name, step in fields]
        # Only the outermost container is tested, since testing each level would take quadratic time.
        elif is_item or not _is_built_in_throughout(value):
            is_keyed = issubclass(kind, AS_OBJECTS)
            inner = _then(steps, ANY_KEY) if is_keyed else steps
            parts = ((part, inner) for part in (entries_of(value).values() if is_keyed else value))
        left += [(part, path, is_container) for part, path in parts if type(part) not in _LEAVES]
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
    try:
        fields = [
            (each.name, step_to(key)) for each in fields_of(kind) if not each.marked for key in each.keys
        ]
    except Exception:
        fields = []
    names = [name for name, _ in fields]
    # Given one name, attrgetter would not make a tuple.
    read = attrgetter(*names, names[0]) if names else lambda _: ()
    return _Layout(marked_paths(kind), fields, read, issubclass(kind, AS_OBJECTS + AS_ARRAYS))


_layout: Callable[[type], _Layout] = lru_cache(maxsize=4096)(_layout_of)
