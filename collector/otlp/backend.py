"""An OTLP backend, as the courier's destination."""

import gzip
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from ...bus.sqlite_file import SqliteFile
from ..forwarding.courier import Reply
from ..storage.exports import Exported
from ..storage.outgoing import Document
from ..storage.shipments import read_resource
from .sender import Sender
from .settings import Settings
from .spans import RequestBuilder

_decode = msgspec.json.Decoder(list[Exported]).decode


class Backend:
    """One for each process, since a connection does not survive a fork."""

    def __init__(
        self, settings: Settings, file: SqliteFile, own_resource: Callable[[], dict[str, Any]]
    ) -> None:
        self.name = urlsplit(settings.endpoint).netloc
        self.most_items, self.timeout = settings.batch_size, settings.timeout
        self._settings, self._file, self._own_resource = settings, file, own_resource
        self._sender: Sender | None = None

    def deliver(self, documents: Sequence[Document]) -> Reply:
        self._sender = self._sender or Sender(self._settings, RequestBuilder(self._resource_of))
        exports = [each for document in documents for each in _decode(gzip.decompress(document.gzipped))]
        return self._sender.send(exports)

    def _resource_of(self, producer: str) -> dict[str, Any]:
        with self._file.read() as connection:
            stored = read_resource(connection, producer)
        return msgspec.json.decode(stored, type=dict[str, Any]) if stored else self._own_resource()
