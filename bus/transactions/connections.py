"""sqlite3 and psycopg connections, sync or async, behind one set of coroutines."""

import inspect
import sqlite3
import sys
from collections.abc import Sequence
from typing import Any

from ..errors import ConfigurationError
from .outbox import Dialect, Outbox


class Connection:
    def __init__(self, raw: Any) -> None:
        psycopg = sys.modules.get("psycopg")
        self.raw = raw
        self.is_async = bool(psycopg and isinstance(raw, psycopg.AsyncConnection))
        self.dialect: Dialect = "sqlite" if isinstance(raw, sqlite3.Connection) else "postgresql"
        if (
            self.dialect != "sqlite"
            and not self.is_async
            and not (psycopg and isinstance(raw, psycopg.Connection))
        ):
            raise ConfigurationError(
                f"bus.transaction takes a sqlite3 or psycopg 3 connection, not a {type(raw).__module__}."
                f"{type(raw).__qualname__}. For SQLAlchemy or Django call bus.follow(...) once, and then use "
                "their own transactions."
            )
        self.outbox = Outbox(self.dialect, self.execute)

    async def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Sequence[Any]]:
        # A cursor of our own, because the application may have chosen another shape for rows.
        if self.dialect == "sqlite":
            cursor = self.raw.cursor()
            cursor.row_factory = None
        else:
            cursor = self.raw.cursor(row_factory=sys.modules["psycopg"].rows.tuple_row)
            statement = statement.replace("?", "%s")
        await _result(cursor.execute(statement, parameters))
        return list(await _result(cursor.fetchall())) if cursor.description else []

    async def sqlite_file(self) -> str:
        """Empty for a database in memory."""
        return str((await self.execute("PRAGMA database_list"))[0][2])

    async def begin(self) -> None:
        """A transaction that the driver has begun by itself is taken over."""
        if self.dialect == "sqlite":
            if not self.raw.in_transaction:
                await self.execute("BEGIN IMMEDIATE")
        elif self.raw.info.transaction_status.name == "IDLE":
            await self.execute("BEGIN" if self.raw.autocommit else "SELECT 1")
        elif self.raw.autocommit:
            raise ConfigurationError(
                "This connection is inside another transaction. Put bus.transaction outermost."
            )

    async def commit(self) -> None:
        await self._end("commit")

    async def roll_back(self) -> None:
        await self._end("rollback")

    async def _end(self, verb: str) -> None:
        # With Python 3.12's autocommit=True, sqlite3's own methods do nothing.
        if (
            self.dialect == "sqlite"
            and getattr(self.raw, "autocommit", None) is True
            and self.raw.in_transaction
        ):
            await self.execute(verb)
        else:
            await _result(getattr(self.raw, verb)())


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
