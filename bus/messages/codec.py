"""Messages to bytes and back. What would not come back as it was sent is refused."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any, Protocol, get_type_hints

import msgspec

from ..errors import DecodingError, EncodingError
from ..quantities import format_size
from . import pydantic_models
from .fields import first_difference, first_leaf, has_fields
from .nesting import LONGEST_SURELY_SHALLOW, TOO_DEEP, is_too_deep

MAX_BODY = 16 * 1024 * 1024

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


class TooLarge(EncodingError):
    """A body past the limit on size."""


class TooDeep(DecodingError):
    """A body past the limit on nesting."""


class Codec(Protocol):
    """The encoding of one message type."""

    def encode(self, message: Any, /) -> bytes: ...

    def decode(self, body: bytes, /) -> Any: ...


def _to_json(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    return pydantic_models.to_json(value)


def _from_json(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(value)
    return pydantic_models.from_json(kind, value)


_encode = msgspec.json.Encoder(enc_hook=_to_json).encode


class JsonCodec:
    """JSON, read back by the annotations of a dataclass, attrs class, msgspec Struct or pydantic model."""

    def __init__(self, kind: type, upgrade: Upgrade | None = None) -> None:
        if not has_fields(kind):
            raise EncodingError(
                f"A {kind.__qualname__} cannot be stored: it is not a dataclass, attrs class, msgspec Struct "
                "or pydantic model. Make it one, or give it a codec with @bus.message(codec=...)."
            )
        self._decode = _decoder_for(kind)
        self._upgrade = upgrade

    def encode(self, message: Any) -> bytes:
        try:
            return _encode(message)
        except (TypeError, ValueError, OverflowError, msgspec.EncodeError) as error:
            path, value = first_leaf(message, _cannot_encode)
            raise EncodingError(
                f"{type(message).__qualname__}{path} holds a {type(value).__qualname__} that cannot be "
                f"written as JSON ({error}). Send plain data, such as an id, instead."
            ) from error

    def decode(self, body: bytes) -> Any:
        if len(body) > LONGEST_SURELY_SHALLOW and is_too_deep(body):
            raise TooDeep(f"The stored body {TOO_DEEP}. Dispatch a flatter message in its place.")
        if self._upgrade:
            body = _encode(self._upgrade(msgspec.json.decode(body)))
        return self._decode(body)


def encode_checked(codec: Codec, message: Any) -> bytes:
    """The body, once it is known to decode to the same message."""
    name = type(message).__qualname__
    try:
        body = codec.encode(message)
        if len(body) > MAX_BODY:
            raise TooLarge(
                f"{name} is {format_size(len(body))} when encoded, over the limit of "
                f"{format_size(MAX_BODY)}. Store the data elsewhere, and send a reference to it."
            )
        copy = codec.decode(body)
        difference = first_difference(message, copy) if isinstance(codec, JsonCodec) else None
    except EncodingError:
        raise
    except TooDeep:
        raise EncodingError(f"{name} {TOO_DEEP}. Flatten it, or send a reference to the data.") from None
    except RecursionError:
        raise EncodingError(f"{name} contains itself, or {TOO_DEEP}.") from None
    except Exception as error:
        # The cause is dropped, since a validation error can quote a secret value.
        raise EncodingError(
            f"{name} could not be read back by a worker: {pydantic_models.explain(error)}. "
            "Make the value and its annotation agree."
        ) from None
    if difference:
        path, sent, received = difference
        change = (
            "with another value"
            if type(sent) is type(received)
            else f"as a {type(received).__qualname__}, not the {type(sent).__qualname__} that was sent"
        )
        raise EncodingError(
            f"{name}{path} would reach its handler {change}. Annotate the field with the exact type it holds."
        )
    return body


def _cannot_encode(value: Any) -> bool:
    try:
        _encode(value)
    except (TypeError, ValueError, OverflowError, msgspec.EncodeError):
        return True
    return False


def _decoder_for(kind: Any, path: str | None = None) -> Callable[[bytes], Any]:
    try:
        return msgspec.json.Decoder(kind, dec_hook=_from_json).decode
    except NameError as error:
        raise EncodingError(
            f"The annotations of {path or kind.__qualname__} cannot be resolved: {error}. "
            "Import that name at the top of the module."
        ) from error
    except TypeError as error:
        # msgspec does not say which field is at fault, so try each alone.
        if path is None:
            for field, hint in get_type_hints(kind).items():
                _decoder_for(hint, f"{kind.__qualname__}.{field}")
        raise EncodingError(
            f"{path or kind.__qualname__} has a type that JSON cannot carry: {error}"
        ) from error
