"""A worker's sweep of the outboxes, for messages whose sender ended between its commit and its relay."""

import logging
import os
import socket
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..diagnostics.logs import log_failure
from ..handling.drivers import run_sync
from ..stores.contract import Put, Record
from .connections import Connection
from .outbox import FILES_SPACE
from .shared_database import DatabaseStore

if TYPE_CHECKING:
    from ..bus import Bus

logger = logging.getLogger("buslens.transactions")

SWEEP_EVERY = 2.0
_TURN_SPACE = "outbox-sweep"
_MAX_FILES = 10_000


def sweep_connection(bus: "Bus", raw: Any) -> None:
    connection = Connection(raw)
    run_sync(connection.outbox.sweep(bus, connection.commit))


class OutboxSweeper:
    """On a thread of its own, since the application's database may be slow or locked."""

    def __init__(self, bus: "Bus") -> None:
        self._bus = bus
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_sweeping, name="buslens-outbox", daemon=True)
        self._failing: set[object] = set()
        self.has_swept = threading.Event()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(SWEEP_EVERY)

    def _keep_sweeping(self) -> None:
        if self._bus.transactions.needs_outbox:
            self._attempt("the store", self._sweep_all)
        self.has_swept.set()
        while self._bus.transactions.needs_outbox and not self._stopped.wait(SWEEP_EVERY):
            self._attempt("the store", self._sweep_in_turn)

    def _sweep_in_turn(self) -> None:
        """Workers that can reach the same databases share one turn, so their number adds no load."""
        followed = ",".join(sorted(source.postgres_name() or "" for source in self._bus.transactions.sources))
        sweeps = {f"files {socket.gethostname()}": self._sweep_files, followed: self._sweep_databases}
        store = self._bus.store
        turns = [Record(_TURN_SPACE, key, b"", 0, store.now() + 0.9 * SWEEP_EVERY) for key in sweeps]
        taken = store.commit([[Put(turn, version=0)] for turn in turns], durable=False)
        for index, sweep in enumerate(sweeps.values()):
            if index not in taken:
                sweep()

    def _sweep_all(self) -> None:
        self._sweep_files()
        self._sweep_databases()

    def _sweep_files(self) -> None:
        for record in self._bus.store.records(FILES_SPACE, limit=_MAX_FILES):
            if os.path.isfile(record.key):
                self._attempt(record.key, partial(self._sweep_file, record.key))

    def _sweep_databases(self) -> None:
        bus = self._bus
        for source in bus.transactions.sources:
            if name := source.postgres_name():
                self._attempt(name, partial(source.sweep, bus))
        if isinstance(bus.store, DatabaseStore):
            self._attempt(bus.store.location, partial(bus.store.borrow, partial(sweep_connection, bus)))

    def _sweep_file(self, path: str) -> None:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=rw", uri=True)) as raw:
            sweep_connection(self._bus, raw)

    def _attempt(self, name: str, sweep: Callable[[], None]) -> None:
        try:
            sweep()
            self._failing.discard(name)
        except Exception as error:
            if name not in self._failing:
                log_failure(
                    logger, logging.ERROR, f"Sweeping outboxes failed at {name}; trying on", error, None
                )
            self._failing.add(name)
