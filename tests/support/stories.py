"""Traces written through the collector's own ingest, at times that a test chooses."""

import msgspec

from buslens.bus.diagnostics.failure import Failure
from buslens.bus.messages.headers import Headers
from buslens.bus.messages.ids import new_id
from buslens.bus.sqlite_file import SqliteFile
from buslens.collector import Collector, events
from buslens.collector.recording.notes import Note, stories_of
from buslens.collector.storage.ingest import Batch
from buslens.collector.storage.schema import bring_up_to_date

# 2026-03-31 12:00 UTC
NOON = 1774958400.0
DAY = 86400


class Archive:
    def __init__(self, path="traces.db", **options):
        self.now = NOON
        self.collector = Collector(path, clock=lambda: self.now, **options)
        self.traces = self.collector.traces
        self.file = SqliteFile(path, bring_up_to_date, label="traces")

    def store(self, notes):
        with self.file.write(durable=False) as connection:
            Batch(stories_of(notes)).store(connection, self.now)

    def add(self, payload=None, **details):
        """Store one message, and give its id."""
        note = lifecycle(payload, **{"at": self.now - 1, **details})
        self.store([note])
        return note.id

    def find(self, query=""):
        """The ids on every page."""
        ids, cursor = [], None
        while True:
            page = self.traces.messages(query, cursor, 1000)
            ids += [item.id for item in page.items]
            if not (cursor := page.next):
                return ids

    def sql(self, query):
        with self.file.read() as connection:
            return connection.execute(query).fetchall()

    def close(self):
        self.collector.close()
        self.file.close()


def lifecycle(
    payload=None,
    *,
    at=NOON - 1,
    type="shop.Order",
    queue="orders",
    state="succeeded",
    wait=0.0,
    duration=0.01,
    attempt=1,
    error=None,
    worker="web1-41-abcd",
    handler="shop.handlers.ship",
    flow_id=None,
):
    """A note with all the events of a message that is now queued, succeeded or dead."""
    noted = [events.Sent(at, 0, "test", 1, at)]
    failures = (error or Failure("ValueError", "no"),) if state == "dead" else ()
    if state != "queued":
        timing = ((handler, 0.0, duration, bool(failures)),)
        ending, start = "failed" if failures else "succeeded", at + wait
        noted += [
            events.Received(start, attempt, "test", 2, worker, at),
            events.Finished(
                start,
                attempt,
                "test",
                3,
                ending,
                worker,
                start,
                duration,
                timing,
                events.first_error(failures),
            ),
        ]
    if failures:
        noted.append(events.DeadLettered(at, attempt, "test", 4, "no retries", 1))
    body = payload if isinstance(payload, bytes) else msgspec.json.encode(payload or {})
    headers = Headers(type, at, parent_id=flow_id, flow_id=flow_id)
    return Note(new_id(), headers, queue, body, tuple(noted), ((attempt, failures),) if failures else ())
