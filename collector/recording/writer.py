"""The thread that empties one process's buffer into the traces file, or into a spool."""

import math
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import count, islice
from typing import Any

from ...bus import journal
from ...bus.errors import StoreError
from ...bus.release import current_release
from ...bus.sqlite_file import SqliteFile
from ...bus.stores.contract import Drop, Store
from ..state import SILENCE
from ..storage.shipments import Shipment, Sink
from ..trouble import Trouble, logger
from .buffer import Buffer
from .notes import Note, stories_of

_LINGER = 0.05
_PAUSE_AFTER_FAILURE = 0.5
_VOUCH_EVERY = SILENCE / 4
_INTRODUCE_EVERY = 60.0
_MOST_VOUCHED = 50_000
_MOST_ERRANDS = 1000
_FAULTS_OF_DATA = (sqlite3.IntegrityError, sqlite3.DataError, sqlite3.ProgrammingError)


class Writer:
    def __init__(
        self,
        file: SqliteFile,
        clock: Callable[[], float],
        buffer_size: int,
        on_stored: Callable[[bool], None],
        sink: Sink,
        resource: Callable[[], dict[str, Any] | None],
    ) -> None:
        """`on_stored` follows each batch, and is told whether any of its messages went through a store."""
        self.producer = os.urandom(4).hex()
        self.sequence = count(1).__next__
        self.release = current_release()
        self.errands: deque[Callable[[sqlite3.Connection], None]] = deque(maxlen=_MOST_ERRANDS)
        """Writes that are no part of a message's story. Each is tried once, after the next batch."""
        self.unheard_workers: set[str] = set()
        """Those that have beaten since their last mark in the traces."""
        self._buffer = Buffer(buffer_size)
        self.add = self._buffer.add
        self._file = file
        self._clock = clock
        self._on_stored = on_stored
        self._thread = threading.Thread(target=self._run, name="buslens-collector", daemon=True)
        self._stopping = threading.Event()
        self._flushes: deque[tuple[int, threading.Event]] = deque()
        self._releases: deque[tuple[int, int, Store, str]] = deque(maxlen=journal.RING_SIZE)
        self._sink, self._resource = sink, resource
        # From the time, so that a later process with the same id is not taken for a repeat.
        self._shipment = count(time.time_ns() // 1000).__next__
        self._introduced_at = -math.inf
        self._drops_stored = 0
        self._drops_at_last_release = 0
        self._running: set[str] = set()
        self._vouched_at = clock()
        self._trouble, self._journal_trouble, self._bad_notes = Trouble(), Trouble(), Trouble()

    @property
    def unstored_drops(self) -> int:
        return self._buffer.dropped - self._drops_stored

    def start(self) -> None:
        try:
            self._thread.start()
        except RuntimeError as error:
            self._buffer.fail()
            self._trouble.report("Cannot start recording; messages are not affected", error)

    def release_when_stored(self, store: Store, key: str) -> None:
        """Drop this journal record once every note so far is in the traces."""
        dropped, before = self._buffer.dropped, self._drops_at_last_release
        self._drops_at_last_release = dropped
        self._releases.append((self._buffer.added, before, store, key))

    def flush(self, timeout: float) -> bool:
        """Whether all that was added so far got stored in time. Gives up when a write fails."""
        target, done = self._buffer.added, threading.Event()
        if self._thread.is_alive():
            self._flushes.append((target, done))
            self._buffer.wanted.set()
            done.wait(timeout)
        return self._buffer.removed >= target

    def stop(self, timeout: float) -> None:
        if not self.flush(timeout):
            unstored = self._buffer.added - self._buffer.removed
            logger.warning("%s events were not recorded in %s.", f"{unstored:,}", self._file.path)
        self._stopping.set()
        self._buffer.fail()
        self._buffer.wanted.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._buffer.wanted.wait(_LINGER)
            self._buffer.wanted.clear()
            # A flush that is asked for during a failing write gets a try of its own.
            asked = len(self._flushes)
            try:
                self._write_next()
            except Exception as error:
                self._buffer.fail()
                self._trouble.report(f"Cannot record to {self._file.path}; messages are not affected", error)
                for _ in range(asked):
                    self._flushes.popleft()[1].set()
                self._pause()
                continue
            self._release_journal()
            while self._flushes and self._flushes[0][0] <= self._buffer.removed and asked:
                self._flushes.popleft()[1].set()
                asked -= 1
            if self._flushes:
                self._buffer.wanted.set()

    def _write_next(self) -> None:
        notes, began = self._buffer.take(), time.thread_time()
        vouching = abs(self._clock() - self._vouched_at) >= _VOUCH_EVERY
        if notes or self.unstored_drops or (vouching and (self._running or self.unheard_workers)):
            self._store_apart(notes, vouching)
            self._trouble.clear()
            self._on_stored(any(note.queue is not None for note in notes))
        if vouching:
            self._vouched_at = self._clock()
        self._buffer.remove(notes, time.thread_time() - began)
        if self.errands:
            with self._file.write(durable=False) as connection:
                for _ in range(len(self.errands)):
                    self.errands.popleft()(connection)

    def _store_apart(self, notes: list[Note], vouching: bool) -> None:
        """Halve a batch that cannot be stored, until only the note at fault is lost."""
        try:
            self._store(notes, vouching)
        except Exception as error:
            if isinstance(error, StoreError) and not isinstance(error.__cause__, _FAULTS_OF_DATA):
                raise
            if len(notes) > 1:
                self._store_apart(notes[: len(notes) // 2], vouching)
                self._store_apart(notes[len(notes) // 2 :], False)
            elif notes:
                self._buffer.dropped += len(notes[0].events)
                self._bad_notes.report("An event could not be recorded", error)
            else:
                raise

    def _store(self, notes: list[Note], vouching: bool) -> None:
        drops = self.unstored_drops
        if drops:
            # Their finishes may be among the drops.
            self._running.clear()
        workers, now = self.unheard_workers.copy(), self._clock()
        alive = list(self._running) if vouching else []
        shipment = Shipment(self.producer, self._shipment(), stories_of(notes), alive, drops, list(workers))
        if introducing := abs(now - self._introduced_at) >= _INTRODUCE_EVERY:
            shipment.release, shipment.resource = self.release, self._resource()
        with self._file.write(durable=False) as connection:
            stored = self._sink(connection, shipment, self._clock())
        self.unheard_workers -= workers
        self._introduced_at = now if introducing else self._introduced_at
        self._drops_stored += drops
        self._running.difference_update(stored.touched)
        mine = (message for message, producer in stored.running.items() if producer == self.producer)
        self._running.update(islice(mine, max(0, _MOST_VOUCHED - len(self._running))))

    def _release_journal(self) -> None:
        """A record whose events may have been dropped stays in the store, to be replayed."""
        keys: dict[Store, list[str]] = {}
        while self._releases and self._releases[0][0] <= self._buffer.removed:
            _, dropped_before, store, key = self._releases.popleft()
            if dropped_before == self._buffer.dropped:
                keys.setdefault(store, []).append(key)
        for store, released in keys.items():
            try:
                store.commit([[Drop(journal.SPACE, key) for key in released]], durable=False)
            except Exception as error:
                self._journal_trouble.report("Cannot clear the outcome journal", error)

    def _pause(self) -> None:
        deadline = time.monotonic() + _PAUSE_AFTER_FAILURE
        while not self._flushes and time.monotonic() < deadline and not self._stopping.wait(_LINGER):
            pass
