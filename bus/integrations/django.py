"""Holding messages during Django's `atomic`.

Django keeps or drops each `on_commit` callback by its own savepoint rules, so a callback stands for the
messages of one dispatch: it releases them when called, and discards them when dropped.
"""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import ConfigurationError
from ..handling.drivers import SYNC, Driver, run_sync
from ..sending.parcels import Outgoing, Parcel, announce_held, discard
from ..transactions.outbox import Outbox, checked_dialect, sweepable_file
from ..transactions.transaction import ROLLED_BACK, UNTIL_COMMIT, release_committed
from .finalizers import when_dropped

if TYPE_CHECKING:
    from ..bus import Bus


class OnCommit:
    def __init__(self, bus: "Bus", parcels: Sequence[Parcel], release: Callable[[], None] | None) -> None:
        self._release = release
        self._on_drop = when_dropped(self, partial(discard, bus, parcels, ROLLED_BACK))

    def __call__(self) -> None:
        if self._on_drop.detach() and self._release:
            self._release()


class Atomic:
    def __init__(self, bus: "Bus", connection: Any) -> None:
        self._bus = bus
        self._connection = connection

    async def hold(self, parcels: Sequence[Parcel], driver: Driver) -> None:
        bus, connection = self._bus, self._connection
        outgoing = [parcel for parcel in parcels if isinstance(parcel, Outgoing)]
        in_memory = connection.vendor == "sqlite" and connection.is_in_memory_db()
        if outgoing and bus.transactions.needs_outbox and not in_memory and not _in_test(connection):
            file = (
                sweepable_file(bus, connection.settings_dict["NAME"])
                if connection.vendor == "sqlite"
                else None
            )
            await _outbox_of(connection).write(bus, outgoing, driver.call, file)

        def release() -> None:
            # Logged, since an exception here would stop the application's own callbacks.
            run_sync(release_committed(bus, SYNC, parcels)).log_late_errors()

        announce_held(bus, parcels, UNTIL_COMMIT)
        self._register(OnCommit(bus, parcels, release))

    def watch(self, parcels: Sequence[Parcel]) -> None:
        self._register(OnCommit(self._bus, parcels, None))

    def _register(self, callback: OnCommit) -> None:
        connection = self._connection
        connection.on_commit(callback)
        if _in_test(connection) and _commit_in_test not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, _commit_in_test)


class FollowedDatabase:
    def __init__(self, alias: str) -> None:
        self.alias = alias

    @property
    def _connection(self) -> Any:
        """This thread's."""
        return sys.modules["django.db"].connections[self.alias]

    def find(self, bus: "Bus") -> Atomic | None:
        connection = self._connection
        return Atomic(bus, connection) if _in_atomic(connection) and not _is_inherited(connection) else None

    def postgres_name(self) -> str | None:
        connection = self._connection
        return (
            str(connection.settings_dict["NAME"] or self.alias) if connection.vendor == "postgresql" else None
        )

    def sweep(self, bus: "Bus") -> None:
        async def commit() -> None:
            self._connection.commit()

        try:
            run_sync(_outbox_of(self._connection).sweep(bus, commit))
        finally:
            self._connection.close()


def follow_database(bus: "Bus", database: Any) -> None:
    if "django.db" not in sys.modules:
        raise ConfigurationError(
            f"{database!r} is not a URL, and cannot be a Django alias: Django is not imported."
        )
    alias = database if isinstance(database, str) else getattr(database, "alias", None)
    connections = sys.modules["django.db"].connections
    if alias not in connections:
        raise ConfigurationError(f"Django has no database {alias!r}; it has {', '.join(connections)}.")
    checked_dialect(connections[alias].vendor)
    followed = FollowedDatabase(str(alias))
    bus.transactions.sources.append(followed)
    bus.transactions.finders.append(partial(followed.find, bus))


def _outbox_of(connection: Any) -> Outbox:
    async def execute(statement: str, parameters: Sequence[Any]) -> list[Sequence[Any]]:
        with connection.cursor() as cursor:
            cursor.execute(statement.replace("?", "%s"), parameters)
            return list(cursor.fetchall()) if cursor.description else []

    return Outbox(checked_dialect(connection.vendor), execute)


def _in_test(connection: Any) -> bool:
    return any(block._from_testcase for block in connection.atomic_blocks)


def _in_atomic(connection: Any) -> bool:
    """A TestCase's own transaction never commits, so inside one the outermost savepoint stands for it."""
    if not _in_test(connection):
        return bool(connection.in_atomic_block)
    return any(block.savepoint and not block._from_testcase for block in connection.atomic_blocks)


def _is_inherited(connection: Any) -> bool:
    return any(connection.run_on_commit is callbacks for callbacks in _inherited)


def _note_inherited() -> None:
    """A child is outside its parent's transactions. Django gives each a new list of callbacks."""
    if database := sys.modules.get("django.db"):
        connections = database.connections.all(initialized_only=True)
        _inherited.extend(each.run_on_commit for each in connections if each.in_atomic_block)


_inherited: list[object] = []
os.register_at_fork(after_in_child=_note_inherited)


def _commit_in_test(execute: Callable[..., Any], statement: str, *arguments: Any) -> Any:
    result = execute(statement, *arguments)
    connection = arguments[-1]["connection"]
    if str(statement).startswith("RELEASE SAVEPOINT") and _in_test(connection) and not _in_atomic(connection):
        for callback in [entry[1] for entry in connection.run_on_commit if isinstance(entry[1], OnCommit)]:
            callback()
    return result
