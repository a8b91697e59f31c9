"""The thread that delivers a file's outgoing documents. A lease lets one process do so at a time."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from random import SystemRandom
from typing import NamedTuple, Protocol

from ...bus.diagnostics.redaction import Redactor
from ...bus.sqlite_file import SqliteFile
from ..duties.lease import LEASE, Interrupted, Lease
from ..storage import outgoing
from ..storage.exports import Exported, store_exports
from ..storage.outgoing import Document
from ..trouble import Trouble, logger

_LOOK_EVERY = 0.25
_LONGEST_BACKOFF = 15.0
_LONGEST_RETRY_AFTER = 300.0
_EXIT_PATIENCE = 1.0


class Reply(NamedTuple):
    error: str | None = None
    refused: int = 0
    """Items that the receiver will never take. It has the others."""
    again: bool = False
    suspect: bool = False
    """The documents themselves may be why it failed."""
    wait: float = 0.0
    unsent: Sequence[Exported] = ()
    """What to send again when the receiver already has the rest. Empty if it has none."""


class Destination(Protocol):
    name: str
    most_items: int
    timeout: float

    def deliver(self, documents: Sequence[Document]) -> Reply: ...


class Courier:
    def __init__(
        self,
        file: SqliteFile,
        clock: Callable[[], float],
        destination: Destination,
        begun: Callable[[], bool],
    ) -> None:
        self._file, self._clock, self._destination, self._begun = file, clock, destination, begun
        self._thread = threading.Thread(target=self._run, name="buslens-courier", daemon=True)
        self._stopping = threading.Event()
        self._stop_by = math.inf
        self._sending_since: float | None = None
        self._backoff = 0.0
        self._trouble = Trouble()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """A receiver that answers gets a last moment. What is left waits in the file for the next process."""
        now = time.monotonic()
        self._stop_by = now + _EXIT_PATIENCE / 2
        self._stopping.set()
        if not self._backoff and self._thread.is_alive():
            self._thread.join((self._sending_since or now) + _EXIT_PATIENCE - now)

    def _run(self) -> None:
        while time.monotonic() < self._stop_by:
            last = self._stopping.wait(self._backoff or _LOOK_EVERY)
            if self._begun() and not (last and self._backoff):
                try:
                    self._deliver_all()
                    self._trouble.clear()
                except Interrupted:
                    self._backoff = 0.0
                except Exception as error:
                    self._backoff = _LONGEST_BACKOFF
                    self._trouble.report(f"Cannot send to {self._destination.name}", error)
            if last:
                return

    def _deliver_all(self) -> None:
        with self._file.read() as connection:
            if not outgoing.next_documents(connection, 0):
                return
        destination = self._destination
        lease = Lease(
            self._file, "forward", self._clock, threading.Event(), length=destination.timeout + LEASE
        )
        try:
            with lease.write() as connection:
                documents = outgoing.next_documents(connection, destination.most_items)
            while documents and time.monotonic() < self._stop_by:
                self._sending_since = time.monotonic()
                reply = destination.deliver(documents)
                self._sending_since = None
                documents = self._settle(lease, documents, reply)
        finally:
            lease.release()

    def _settle(self, lease: Lease, documents: list[Document], reply: Reply) -> list[Document]:
        """Gives those to send next."""
        error = reply.error and Redactor().text(reply.error, 300)
        if error and not self._backoff:
            fate = "It is tried again" if reply.again else f"{reply.refused:,} items are lost"
            logger.warning("Sending to %s failed: %s. %s.", self._destination.name, error, fate)
        longer = min(2 * self._backoff or _LOOK_EVERY, _LONGEST_BACKOFF)
        # Spread, so that hosts which lost a receiver together do not come back together.
        longer *= SystemRandom().uniform(0.8, 1.0)
        self._backoff = max(longer, min(reply.wait, _LONGEST_RETRY_AFTER)) if reply.again else 0.0
        with lease.write() as connection:
            now = self._clock()
            if error:
                outgoing.note_error(connection, error, now)
            if reply.unsent:
                store_exports(connection, reply.unsent, now)
                kept = sum(each.span_count for each in reply.unsent)
                outgoing.note_delivered(connection, documents, reply.refused, now, kept)
            elif reply.suspect:
                outgoing.set_aside(connection, documents, now)
            if reply.again:
                return []
            outgoing.note_delivered(connection, documents, reply.refused, now)
            return outgoing.next_documents(connection, self._destination.most_items)
