"""Pydantic values as JSON data, without depending on pydantic.

Pydantic's own JSON would mask secret strings and refuse binary bytes; a handler needs both whole.
"""

import sys
from base64 import b64decode, b64encode
from typing import Any

_BYTES = "$bytes"


def is_model(kind: Any) -> bool:
    return hasattr(kind, "model_validate") and hasattr(kind, "__pydantic_fields__")


def to_json(value: Any) -> Any:
    """Data for a value that msgspec does not know."""
    if is_model(type(value)):
        return _tag_bytes(value.model_dump(round_trip=True, by_alias=False, warnings=False))
    if hasattr(value, "get_secret_value"):
        return _tag_bytes(value.get_secret_value())
    if _is_pydantic_type(type(value)):
        return sys.modules["pydantic_core"].to_jsonable_python(value)
    raise TypeError(f"{type(value).__qualname__} has no JSON form")


def from_json(kind: Any, data: Any) -> Any:
    if is_model(kind):
        return kind.model_validate(_untag_bytes(data), strict=False, by_alias=False, by_name=True)
    if _is_pydantic_type(kind):
        return sys.modules["pydantic"].TypeAdapter(kind).validate_python(_untag_bytes(data))
    # msgspec goes on to check that this is an instance of `kind`, and names the field if it is not.
    return data


def explain(error: Exception) -> str:
    """Why decoding failed, without the values that pydantic quotes."""
    cause: Any = error.__cause__
    if hasattr(cause, "errors"):
        return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in cause.errors())
    return str(error)


def _is_pydantic_type(kind: Any) -> bool:
    return "pydantic" in sys.modules and (
        hasattr(kind, "__get_pydantic_core_schema__") or kind.__module__ == "ipaddress"
    )


def _tag_bytes(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _tag_bytes(part) for key, part in data.items()}
    if isinstance(data, list | tuple | set | frozenset):
        return [_tag_bytes(part) for part in data]
    return {_BYTES: b64encode(data).decode()} if isinstance(data, bytes) else data


def _untag_bytes(data: Any) -> Any:
    if isinstance(data, dict):
        if data.keys() == {_BYTES}:
            return b64decode(data[_BYTES])
        return {key: _untag_bytes(part) for key, part in data.items()}
    return [_untag_bytes(part) for part in data] if isinstance(data, list) else data
