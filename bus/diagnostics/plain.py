"""Any object as JSON, whole and unredacted, even one that the codec would refuse."""

import sys
from collections import UserList, deque
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from types import SimpleNamespace
from typing import Any

import msgspec

from ..messages.fields import field_names
from .marks import marked_paths

# Each is written as JSON's own kind. As its repr, it would show the marked fields of what it holds.
AS_ARRAYS = (list, tuple, set, frozenset, deque, UserList, KeysView, ValuesView, ItemsView)
AS_OBJECTS = (Mapping, SimpleNamespace)

_DEEPEST = 32
_MOST_VALUES = 100_000


def text_of(value: object) -> str:
    """`str` of text and exceptions, `repr` of the rest. Never raises."""
    try:
        return str.__str__(str(value) if isinstance(value, str | BaseException) else repr(value))
    except (Exception, SystemExit) as error:
        return f"<unprintable {type(value).__name__}: {type(error).__name__}>"


def storable(text: str) -> str:
    """Lone surrogates, which UTF-8 cannot hold, spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def entries_of(keyed: Mapping[Any, Any] | SimpleNamespace) -> Mapping[Any, Any]:
    return vars(keyed) if isinstance(keyed, SimpleNamespace) else keyed


def plain_json(value: object) -> bytes:
    try:
        return _encode(value)
    except Exception:
        return _encode(_Salvage().of(value, ()))


def _stand_in(value: Any) -> Any:
    if hasattr(type(value), "get_secret_value"):
        # Under this name redaction hides it, and learns the value to look for elsewhere.
        return {"secret": value.get_secret_value()}
    if isinstance(value, AS_OBJECTS):
        return dict(entries_of(value))
    if isinstance(value, AS_ARRAYS):
        return list(value)
    if hasattr(type(value), "__pydantic_fields__"):
        return dict(value)
    if marked_paths(type(value)):
        raise TypeError("It is a dictionary's key, which only `_Salvage` can number.")
    # Showing a lazy collection, such as a QuerySet, would run its query.
    if (
        hasattr(type(value), "__iter__")
        and type(value).__module__.partition(".")[0] not in sys.stdlib_module_names
    ):
        return f"<{type(value).__name__}>"
    return storable(text_of(value))


_encode = msgspec.json.Encoder(enc_hook=_stand_in).encode


class _Salvage:
    """The slow way round a cycle, an odd key or a broken string. Redaction needs the names it keeps."""

    def __init__(self) -> None:
        self._left = _MOST_VALUES

    def of(self, value: Any, above: tuple[int, ...]) -> Any:
        self._left -= 1
        if id(value) in above:
            return "<cycle>"
        if len(above) > _DEEPEST or self._left < 0:
            return "…"
        above = (*above, id(value))
        try:
            if (fields := _fields_of(value)) is not None:
                return {
                    _key_text(key, at): self.of(item, above) for at, (key, item) in enumerate(fields.items())
                }
            if isinstance(value, AS_ARRAYS):
                return [self.of(item, above) for item in value]
            return storable(text_of(value)) if isinstance(value, str) else msgspec.Raw(_encode(value))
        except Exception:
            return f"<unreadable {type(value).__name__}>"


def _key_text(key: object, position: int) -> str:
    """No path leads into a key, so one with marked fields is only numbered."""
    kind: type = type(key)
    return f"<{kind.__name__} {position + 1}>" if marked_paths(kind) else storable(text_of(key))


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, AS_OBJECTS):
        return entries_of(value)
    if isinstance(value, msgspec.Struct):
        return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    names = field_names(type(value))
    return None if names is None else {name: getattr(value, name, None) for name in names}
