"""A remote collector's sending side: shipments go into a spool, and from there to the dashboard."""

import sqlite3
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from ...bus.errors import ConfigurationError
from ..events import merged
from ..state import derive, needs_vouching
from ..storage.outgoing import MOST_BYTES, Document, add_document, newly_lost
from ..storage.shipments import Shipment, Stored
from .courier import Reply
from .posting import Poster, checked_url

PATH = "/ingest"
PARTS = 1024
"""A shipment's number is multiplied by this, to leave room for those of its parts."""


def spool(connection: sqlite3.Connection, shipment: Shipment, now: float) -> Stored:
    told = [story for story in shipment.stories if story.events]
    # The receiver reads each payload's data from its JSON.
    stories = [
        replace(each, payload=each.payload and replace(each.payload, data=None)) for each in shipment.stories
    ]
    whole = replace(shipment, stories=stories, drops=shipment.drops + newly_lost(connection))
    for json, events in _parts(whole, shipment.number * PARTS, PARTS):
        add_document(connection, json, events, now)
    unfinished = (story.id for story in told if needs_vouching(derive(merged(story.events), now, None)))
    return Stored([story.id for story in told], dict.fromkeys(unfinished, shipment.producer))


def _parts(shipment: Shipment, number: int, room: int) -> Iterator[tuple[bytes, int]]:
    json, stories = msgspec.json.encode(replace(shipment, number=number)), shipment.stories
    if len(json) <= MOST_BYTES or (half := len(stories) // 2) == 0 or room == 1:
        yield json, sum(len(story.events) for story in stories) + shipment.drops
    else:
        yield from _parts(replace(shipment, stories=stories[:half]), number, room // 2)
        yield from _parts(Shipment(shipment.producer, 0, stories[half:]), number + room // 2, room // 2)


class RemoteDashboard:
    most_items = 10_000
    timeout = 20.0

    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(checked_url(url, "A remote collector's URL"))
        if parts.query:
            raise ConfigurationError("A remote collector's URL is the dashboard's address, without ?token=.")
        if not (token and token.isascii() and token.isprintable()):
            raise ConfigurationError(
                "A remote collector needs the dashboard's ingest token: set $BUSLENS_INGEST_TOKEN."
            )
        self.name = parts._replace(fragment="").geturl().rstrip("/")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/gzip"}
        self._poster = Poster(self.name + PATH, headers, self.timeout)

    def deliver(self, documents: Sequence[Document]) -> Reply:
        answer = self._poster.post(b"".join(each.gzipped for each in documents))
        if answer.status == 204:
            return Reply()
        if answer.status not in (413, 422):
            return Reply(answer.text, again=True, wait=answer.retry_after)
        if len(documents) == 1:
            return Reply(answer.text, refused=documents[0].items)
        # One at a time, so that only the one at fault is lost.
        refused = 0
        for document in documents:
            if (reply := self.deliver([document])).again:
                return reply
            refused += reply.refused
        return Reply(answer.text if refused else None, refused)
