"""A message on the wire: its body as it is, its type, and one header that only Buslens needs."""

import re
from hashlib import blake2b
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ..messages.envelope import Envelope
from ..messages.headers import UNREADABLE_TYPE, Headers, decode_headers, encode_headers

OWN_HEADER = "buslens"
NO_TYPE = "(no type)"
_PERSISTENT = 2
_ID = re.compile("[0-9a-f]{24}")


class Delivery(Struct, frozen=True, gc=False):
    type: str
    body: bytes
    id: str
    """Its publisher's. Empty if it gave none."""
    headers: Headers | None
    """None unless Buslens published it."""
    tag: int
    redelivered: bool

    def fingerprint(self, queue: str) -> str:
        """An exchange may copy one message to several of a store's queues, and each copy must run."""
        digest = blake2b(f"{queue} {self.id} {self.type} ".encode() + self.body, digest_size=12).hexdigest()
        # Our own ids are in order of time, which an index takes much faster than digests.
        return self.id + digest if self.headers else digest


def properties_of(envelope: Envelope) -> dict[str, Any]:
    # All properties must fit in one frame, and failures to publish are of no use to the consumer.
    own = encode_headers(replace(envelope.headers, history=(), reason=None, deferred_since=None, keys=()))
    is_json = (envelope.body or b"").startswith((b"{", b"["))
    return {
        "type": envelope.type,
        "message_id": envelope.id,
        "content_type": "application/json" if is_json else "application/octet-stream",
        "delivery_mode": _PERSISTENT,
        "headers": {"type": envelope.type, OWN_HEADER: own.decode()},
    }


def read_delivery(properties: Any, body: bytes, tag: int, redelivered: bool) -> Delivery:
    """Never raises, whatever another program has published."""
    table = properties.headers or {}
    name, message_id = _text(properties.type or table.get("type")).strip(), _text(properties.message_id)
    own = decode_headers(_text(table[OWN_HEADER]).encode()) if OWN_HEADER in table else None
    if own and (own.type == UNREADABLE_TYPE or name not in ("", own.type) or not _ID.fullmatch(message_id)):
        own = None
    return Delivery(own.type if own else name[:255] or NO_TYPE, body, message_id, own, tag, redelivered)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
