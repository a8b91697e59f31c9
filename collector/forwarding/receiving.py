"""A remote collector's receiving side: from a request's body to shipments that are safe to store."""

import gzip
import re
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime
from io import BytesIO

import msgspec
from msgspec.structs import asdict, astuple, replace

from ...bus.errors import BuslensError
from ...bus.messages.headers import ChainLink, LimitKey
from ...bus.quantities import format_size
from ..events import Event
from ..payloads import LARGEST_PAYLOAD, payload_data
from ..storage.shipments import Shipment
from ..story import Story

LARGEST_BATCH = 16 * 1024 * 1024
# As a time, the year 5138: pages can still write it as a date.
_LARGEST_NUMBER = 1e11
# An application may write "never" or "for ever" as any large number. These are cut down to what is stored.
_CEILINGS = {"due_at": datetime(9999, 12, 31, tzinfo=UTC).timestamp(), "max_retries": 2**63 - 1}
_ID = re.compile(r"[\w.:@-]{1,200}")
_TRACE = re.compile(r"[0-9a-f]{32} ([0-9a-f]{16})?")

_decode_lines = msgspec.json.Decoder(Shipment).decode_lines
_decode_keys = msgspec.json.Decoder(tuple[LimitKey, ...]).decode


class MalformedBatch(BuslensError):
    pass


class OversizedBatch(BuslensError):
    def __init__(self) -> None:
        super().__init__(f"A batch is at most {format_size(LARGEST_BATCH)}, before and after compression.")


def read_batch(gzipped: bytes) -> list[Shipment]:
    try:
        lines = gzip.GzipFile(fileobj=BytesIO(gzipped)).read(LARGEST_BATCH + 1)
        if len(lines) > LARGEST_BATCH:
            raise OversizedBatch
        shipments = _decode_lines(lines)
        for shipment in shipments:
            _check([shipment.drops, shipment.number * _LARGEST_NUMBER / 2**62])
            for story in shipment.stories:
                _complete(story)
    except (OSError, EOFError, zlib.error, ValueError, OverflowError, RecursionError) as error:
        raise MalformedBatch(f"The batch cannot be read: {str(error)[:200]}") from None
    return shipments


def _complete(story: Story) -> None:
    facts, trace = story.facts, story.trace
    if not _ID.fullmatch(story.id) or (trace and not _TRACE.fullmatch(f"{trace.trace_id} {trace.parent_id}")):
        raise ValueError("it has a malformed id")
    for record in (facts, *story.logs):
        _check(astuple(record))
    story.events = list(map(_checked, story.events))
    _check([attempt for attempt, _ in story.failures])
    if facts.chain_id is not None:
        link = {"id": facts.chain_id, "position": facts.chain_position, "length": facts.chain_length}
        msgspec.convert(link, ChainLink)
    if facts.keys:
        _decode_keys(facts.keys)
    if payload := story.payload:
        if len(payload.json) > LARGEST_PAYLOAD:
            raise ValueError("a payload is too long")
        _check([payload.size])
        story.payload = replace(payload, data=payload_data(payload.json))


def _checked(event: Event) -> Event:
    try:
        _check(astuple(event))
    except ValueError:
        fields = asdict(event)
        cut = {
            name: min(fields.pop(name), most) for name, most in _CEILINGS.items() if fields.get(name, 0) > 0
        }
        _check(fields.values())
        return replace(event, **cut)
    return event


def _check(values: Iterable[object]) -> None:
    for value in values:
        if type(value) is tuple:
            _check(value)
        elif (type(value) is float or type(value) is int) and not -1e9 < value < _LARGEST_NUMBER:
            raise ValueError("a number is out of range")
