"""Any object as JSON, whole and unredacted, even one that the codec would refuse."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

import msgspec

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


def plain_json(value: object) -> bytes:
    try:
        return _encode(value)
    except Exception:
        return _encode(_Salvage().of(value, ()))


def _stand_in(value: Any) -> Any:
    if hasattr(type(value), "get_secret_value"):
        # Under this name redaction hides it, and learns the value to look for elsewhere.
        return {"secret": value.get_secret_value()}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "__pydantic_fields__"):
        return dict(value)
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
                return {storable(text_of(key)): self.of(item, above) for key, item in fields.items()}
            if isinstance(value, list | tuple | set | frozenset):
                return [self.of(item, above) for item in value]
            return storable(text_of(value)) if isinstance(value, str) else msgspec.Raw(_encode(value))
        except Exception:
            return f"<unreadable {type(value).__name__}>"


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if isinstance(value, msgspec.Struct):
        return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [attribute.name for attribute in kind.__attrs_attrs__]
    elif hasattr(kind, "__pydantic_fields__"):
        names = kind.__pydantic_fields__
    else:
        return None
    return {name: getattr(value, name, None) for name in names}
