"""Stamps: small typed facts that travel with a message."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

import msgspec

from ..diagnostics.held_marks import marks_of
from .codec import JsonCodec, encode_checked
from .headers import EncodedStamp
from .naming import stable_name

StampT = TypeVar("StampT")

stamp_name: Callable[[type], str] = cache(stable_name)
_codec_for: Callable[[type], JsonCodec] = cache(JsonCodec)


def encode_stamp(stamp: object) -> EncodedStamp:
    kind: type = type(stamp)
    fields = msgspec.json.decode(encode_checked(_codec_for(kind), stamp))
    return EncodedStamp(stamp_name(kind), fields, marks_of(stamp))


def decode_stamp(stamp: EncodedStamp, kind: type[StampT]) -> StampT:
    return cast(StampT, _codec_for(kind).decode(msgspec.json.encode(stamp.fields)))
