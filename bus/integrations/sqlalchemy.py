"""Holding messages during the transactions of SQLAlchemy 2 sessions, sync or async.

A session begins a transaction by itself on any use, even to reload an attribute just after a commit, and
closing the session rolls that back. Such a transaction must not swallow messages: one that only reloads
holds nothing, and one that only reads lets its messages go when it is closed.
"""

import asyncio
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import Connection, Engine, event, text
from sqlalchemy.orm import (
    ORMExecuteState,
    Session,
    SessionTransaction,
    SessionTransactionOrigin,
    sessionmaker,
)
from sqlalchemy.util.concurrency import await_only, greenlet_spawn, in_greenlet

from ..errors import ConfigurationError
from ..handling.drivers import ASYNC, SYNC, Driver, run_sync
from ..sending.parcels import Parcel
from ..transactions.outbox import Outbox, checked_dialect, sweepable_file
from ..transactions.transaction import Transaction
from .finalizers import when_dropped

if TYPE_CHECKING:
    from ..bus import Bus

_READS = ("SELECT", "SHOW", "SET", "PRAGMA", "BEGIN", "SAVEPOINT", "RELEASE", "ROLLBACK")


class SessionState(Transaction):
    def __init__(self, bus: "Bus", session: Session, *, explicit: bool) -> None:
        super().__init__(bus)
        self._session = weakref.ref(session)
        self.in_use = explicit
        self.has_stake = explicit
        """It was begun on purpose, or has changes that closing the session would undo."""
        self.outcome: bool | None = None
        """Whether the innermost level committed; None until it commits or rolls back."""
        self._is_committing = False
        self._on_drop = when_dropped(session, self.end)

    def holds_for(self, strand: object) -> bool:
        if not super().holds_for(strand):
            return False
        session = self._session()
        if not self.has_stake and session and (session.new or session.deleted or session.dirty):
            self.has_stake = True
        return self.in_use or self.has_stake

    async def hold(self, parcels: Sequence[Parcel], driver: Driver) -> None:
        await super().hold(parcels, driver)
        # The application's own commit hooks may run after ours, and may dispatch too.
        if self._is_committing and self.outcome is None and driver is SYNC and (session := self._session()):
            self.write_outbox(session, len(self.held) - len(parcels))

    def write_outbox(self, session: Session, start: int = 0) -> None:
        self._is_committing = True
        if not (unwritten := self.unwritten(start)):
            return
        connection = session.connection()
        file = None
        if connection.dialect.name == "sqlite":
            if not (path := connection.exec_driver_sql("PRAGMA database_list").all()[0][2]):
                return
            file = sweepable_file(self.bus, path)
        run_sync(_outbox_of(connection).write(self.bus, unwritten, _call_blocking, file))

    def end(self) -> None:
        self._on_drop.detach()
        if self.outcome is False or (self.outcome is None and self.has_stake):
            self.roll_back()
        elif self.held and _in_async_session():
            await_only(self.commit(ASYNC)).log_late_errors()
        else:
            # Logged, since an exception from `commit()` would say that the commit had failed.
            run_sync(self.commit(SYNC)).log_late_errors()


class FollowedSessions:
    def __init__(self, bus: "Bus", factory: Any) -> None:
        self._bus = bus
        self._factory = factory

    def listen(self, target: Any) -> None:
        event.listen(target, "after_transaction_create", self._began)
        event.listen(target, "after_begin", self._connected)
        event.listen(target, "do_orm_execute", self._executing)
        event.listen(target, "after_attach", self._attached)
        event.listen(target, "before_commit", self._committing)
        event.listen(target, "after_commit", lambda session: self._decided(session, True))
        event.listen(target, "after_rollback", lambda session: self._decided(session, False))
        event.listen(target, "after_transaction_end", self._ended)

    def postgres_name(self) -> str | None:
        engine = self.engine()
        return (engine.url.database or "postgres") if engine and engine.dialect.name == "postgresql" else None

    def sweep(self, bus: "Bus") -> None:
        if not (shared := self.engine()):
            return
        # A pool of its own: async connections belong to the loop that made them.
        engine = Engine(shared.pool.recreate(), shared.dialect, shared.url)

        def sweep() -> None:
            async def commit() -> None:
                connection.commit()

            try:
                with engine.connect() as connection:
                    run_sync(_outbox_of(connection).sweep(bus, commit))
            finally:
                engine.dispose()

        if engine.dialect.is_async:
            asyncio.run(greenlet_spawn(sweep))
        else:
            sweep()

    def engine(self) -> Engine | None:
        """Read on use, since a factory is often bound after it is made."""
        bind = self._factory.kw.get("bind")
        return None if bind is None else cast(Engine, getattr(bind, "sync_engine", bind).engine)

    def _state(self, session: Session) -> SessionState | None:
        state: SessionState | None = session.info.get(self)
        return state

    def _began(self, session: Session, transaction: SessionTransaction) -> None:
        if transaction.parent is None:
            explicit = transaction.origin is SessionTransactionOrigin.BEGIN
            session.info[self] = SessionState(self._bus, session, explicit=explicit)
        if state := self._state(session):
            state.enter()
            if transaction.nested:
                state.in_use = True
                state.begin_savepoint()
            # The first query is announced before its transaction begins.
            state.in_use |= session.info.pop((self, "queried"), False)

    def _connected(self, session: Session, transaction: SessionTransaction, connection: Connection) -> None:
        if transaction.parent is None and (state := self._state(session)) and not state.has_stake:

            def note_write(connection: Connection, cursor: object, statement: str, *_: object) -> None:
                state.has_stake = state.has_stake or not statement.lstrip(" \n(").upper().startswith(_READS)

            event.listen(connection, "before_cursor_execute", note_write)

    def _executing(self, execution: ORMExecuteState) -> None:
        reloading = execution.is_select and (execution.is_column_load or execution.is_relationship_load)
        if state := self._state(execution.session):
            # A framework may begin on one thread and go on in another.
            state.enter()
            state.in_use |= not reloading
        else:
            execution.session.info[self, "queried"] = not reloading

    def _attached(self, session: Session, instance: object) -> None:
        if state := self._state(session):
            state.enter()
            state.has_stake = True

    def _committing(self, session: Session) -> None:
        if (state := self._state(session)) and not state.depth and self._bus.transactions.needs_outbox:
            # First, so that what flush hooks dispatch is written with the rest.
            session.flush()
            state.write_outbox(session)

    def _decided(self, session: Session, committed: bool) -> None:
        if state := self._state(session):
            state.outcome = committed

    def _ended(self, session: Session, transaction: SessionTransaction) -> None:
        state = self._state(session)
        if state and transaction.nested:
            state.end_savepoint(kept=bool(state.outcome))
            state.outcome = None
        elif state and transaction.parent is None:
            del session.info[self]
            state.end()


def follow_sessions(bus: "Bus", factory: Any) -> None:
    factory = getattr(factory, "session_factory", factory)
    followed = FollowedSessions(bus, factory)
    if isinstance(factory, sessionmaker):
        followed.listen(factory)
    elif type(factory).__name__ == "async_sessionmaker":
        # A subclass, so that other factories' sessions are not followed too.
        base = factory.kw.get("sync_session_class") or factory.class_.sync_session_class
        factory.configure(sync_session_class=type(base.__name__, (base,), {}))
        followed.listen(factory.kw["sync_session_class"])
    else:
        raise ConfigurationError(
            f"bus.follow takes a sessionmaker or async_sessionmaker, not a {type(factory).__name__}."
        )
    if engine := followed.engine():
        checked_dialect(engine.dialect.name)
    bus.transactions.sources.append(followed)


def _in_async_session() -> bool:
    # SQLAlchemy installs greenlet only with its asyncio extra, and `in_greenlet` raises without it.
    return bool(sys.modules.get("greenlet")) and in_greenlet()


async def _call_blocking(function: Callable[..., Any], *arguments: Any) -> Any:
    return await_only(ASYNC.call(function, *arguments)) if _in_async_session() else function(*arguments)


def _outbox_of(connection: Connection) -> Outbox:
    async def execute(statement: str, parameters: Sequence[Any]) -> list[Sequence[Any]]:
        named = statement.replace("?", "{}").format(*(f":p{index}" for index in range(len(parameters))))
        result = connection.execute(
            text(named), {f"p{index}": value for index, value in enumerate(parameters)}
        )
        return [tuple(row) for row in result] if result.returns_rows else []

    return Outbox(checked_dialect(connection.dialect.name), execute)
