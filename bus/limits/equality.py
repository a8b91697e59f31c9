"""One spelling for equal messages. A body keeps a dict's order, and a set's differs between processes."""

from collections.abc import Mapping, Set
from typing import Any

import msgspec

from ..messages import pydantic_models
from ..messages.fields import field_names

_encode = msgspec.json.Encoder(enc_hook=pydantic_models.to_json, order="deterministic").encode


def spelling(value: Any) -> bytes:
    """Raises as encoding does, for a value with no JSON form."""
    if isinstance(value, Mapping):
        return b"{%b}" % b",".join(sorted(map(spelling, value.items())))
    if isinstance(value, Set):
        return b"<%b>" % b",".join(sorted(map(spelling, value)))
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(spelling, value))
    if (names := field_names(type(value))) is None:
        return _encode(value)
    extra = getattr(value, "__pydantic_extra__", None)
    return spelling([type(value).__name__, extra, *(getattr(value, name, None) for name in names)])
