"""Huey on SQLite. Its consumer loads `default` or `tuned` from here."""

import sqlite3

from huey import SqliteHuey
from huey.storage import SqliteStorage

from . import measuring
from .measuring import note_handled, tenant, title, verify

# Quiet, because Buslens does not log each message either.
DEFAULT_WORKER = ("huey_consumer", f"{__name__}.default", "--quiet")
TUNED_WORKER = ("huey_consumer", f"{__name__}.tuned", "--quiet", "--delay=0.01", "--max-delay=0.01")


class NormalSyncStorage(SqliteStorage):
    def _create_connection(self) -> sqlite3.Connection:
        connection = super()._create_connection()
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection


default = SqliteHuey(filename="huey.db")
tuned = SqliteHuey(filename="huey.db", storage_class=NormalSyncStorage)


def process(number: int, tenant: str, title: str) -> None:
    note_handled(number)


enqueue_default = default.task()(process)
enqueue_tuned = tuned.task()(process)


def send(number: int) -> None:
    enqueue_default(number, tenant(number), title(number))


def dispatch(count: int) -> float:
    rate = measuring.send_rate(send, count)
    verify("Messages stored", default.pending_count(), count)
    return rate


def drain_default(count: int) -> float:
    return _drain(DEFAULT_WORKER, count)


def drain_tuned(count: int) -> float:
    return _drain(TUNED_WORKER, count)


def pickup(count: int) -> float:
    return measuring.pickup_delay(DEFAULT_WORKER, count, send, measuring.SHORT_IDLE)


def pickup_after_long_idle(count: int) -> float:
    return measuring.pickup_delay(DEFAULT_WORKER, count, send, measuring.LONG_IDLE)


def _drain(worker: measuring.Command, count: int) -> float:
    for number in range(count):
        enqueue_tuned(number, tenant(number), title(number))
    return measuring.drain_rate(worker, count, lambda: not default.pending_count())
