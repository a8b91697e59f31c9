"""pika's connection, with the frames of messages moved in bulk. All other frames are left to pika.

pika takes each frame through its registry of callbacks, which costs more than running the message. It also
discards a delivery whose headers it cannot read, and drops the connection at every body over 64 MiB.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pika
from pika.spec import FRAME_BODY, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD, Basic, BasicProperties

from .amqp_format import Delivery, read_delivery

_START = struct.Struct(">BHI")
"""A frame's kind, its channel and the size of its payload."""
_END = b"\xce"
_FRAMING = _START.size + len(_END)
_CONTENT = struct.Struct(">HxxQ")
"""Before a message's properties: their class, and the size of its body."""
_DELIVER = Basic.Deliver.INDEX.to_bytes(4)
_TAG_AND_REDELIVERED = struct.Struct(">Q?")


class BulkConnection(pika.SelectConnection):
    """For one channel at a time, since a broker may mix the frames of several."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.deliveries: list[Delivery] = []
        self._unread = b""
        self._begun: tuple[int, bool] | None = None
        self._properties = BasicProperties()
        self._body: list[bytes] = []
        self._missing = 0
        super().__init__(*arguments, **options)

    @property
    def largest_properties(self) -> int:
        """Unlike a body, they cannot span frames."""
        return self.params.frame_max - _FRAMING - _CONTENT.size

    def send_messages(self, channel: int, method: Basic.Publish, messages: list[tuple[bytes, bytes]]) -> None:
        """Each is its encoded properties and its body."""
        self._adapter_emit_data(b"".join(self._frames(channel, method, messages)))

    def abort(self) -> None:
        """pika has no public way to leave a broker that does not answer."""
        if self._transport:
            self._transport.abort()

    def _frames(
        self, channel: int, method: Basic.Publish, messages: list[tuple[bytes, bytes]]
    ) -> Iterator[bytes]:
        publish, room = pika.frame.Method(channel, method).marshal(), self.params.frame_max - _FRAMING
        for properties, body in messages:
            content = _CONTENT.pack(BasicProperties.INDEX, len(body)) + properties
            yield publish + _START.pack(FRAME_HEADER, channel, len(content)) + content + _END
            for start in range(0, len(body), room):
                part = body[start : start + room]
                yield _START.pack(FRAME_BODY, channel, len(part)) + part + _END

    def _on_data_available(self, data_in: bytes) -> None:
        # The check for a silent broker watches this count.
        self.bytes_received += len(data_in)
        data, start = self._unread + data_in, 0
        while start + _START.size <= len(data):
            kind, _, size = _START.unpack_from(data, start)
            # With any other kind it is no AMQP server, as pika will say.
            end = start + size + _FRAMING if kind <= FRAME_HEARTBEAT else len(data)
            if end > len(data):
                break
            if not self._take(kind, data[start + _START.size : end - 1]):
                super()._on_data_available(data[start:end])
            start = end
        self._unread = data[start:]

    def _take(self, kind: int, payload: bytes) -> bool:
        """Whether this frame is part of a delivery."""
        if kind == FRAME_METHOD and payload.startswith(_DELIVER):
            # After the method come the length of the consumer's name, and that name.
            self._begun = _TAG_AND_REDELIVERED.unpack_from(payload, 5 + payload[4])
            return True
        if self._begun is None:
            return False
        if kind == FRAME_HEADER:
            self._missing, self._body = _CONTENT.unpack_from(payload)[1], []
            self._properties = _decoded(payload)
        elif kind == FRAME_BODY:
            self._missing -= len(payload)
            self._body.append(payload)
        else:
            return False
        if not self._missing:
            self.deliveries.append(read_delivery(self._properties, b"".join(self._body), *self._begun))
            self._begun = None
        return True


def _decoded(payload: bytes) -> BasicProperties:
    """A message whose properties cannot be read has none, and so becomes a dead letter."""
    properties = BasicProperties()
    with suppress(Exception):
        properties.decode(payload, _CONTENT.size)
    return properties
