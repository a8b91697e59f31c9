"""One connection to PostgreSQL, direct or through a pooler such as PgBouncer."""

import select
import time
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.pq import ConnStatus

from ..servers.pool import CONNECT_TIMEOUT, REPLY_TIMEOUT

# What the URL may set otherwise.
DEFAULTS = {
    "connect_timeout": str(CONNECT_TIMEOUT),
    "fallback_application_name": "buslens",
    # Of several hosts, libpq would take the first that answers, which after a failover can be a standby.
    "target_session_attrs": "primary",
    "client_encoding": "UTF8",
    "keepalives_idle": "30",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# Statistics are always stale for a queue, so every plan but a walk along an index is ruled out.
_SETTINGS = (
    *("enable_seqscan = off", "enable_bitmapscan = off", "enable_hashjoin = off", "enable_mergejoin = off"),
    *("jit = off", "extra_float_digits = 3"),
)
_FOR_THE_SESSION = "".join(
    f"SET {each};" for each in (*_SETTINGS, "default_transaction_isolation = 'read committed'")
)
_FOR_THE_TRANSACTION = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;" + "".join(
    f"SET LOCAL {each};" for each in _SETTINGS
)


class TimedConnection(psycopg.Connection[Any]):
    """A server that has gone silent could not enforce a timeout of its own."""

    patience = REPLY_TIMEOUT

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        patience, began = self.patience if timeout is None else timeout, time.monotonic()
        try:
            return super().wait(gen, interval, patience)
        except Exception:
            if timeout is not None or time.monotonic() - began < patience:
                raise
        self.close()
        raise psycopg.OperationalError(f"the server did not answer within {patience:.0f} s")


class PostgresLink:
    def __init__(self, url: str) -> None:
        self.connection = connection = TimedConnection.connect(url, autocommit=True, prepare_threshold=None)
        try:
            # A pooler makes up the process id that it gives a client.
            [(pid,)] = connection.execute("SELECT pg_backend_pid()")
            self.is_direct: bool = pid == connection.info.backend_pid
            if self.is_direct:
                connection.execute(_FOR_THE_SESSION)
                connection.prepare_threshold = 2
        except BaseException:
            connection.close()
            raise
        self._cursor = connection.cursor(binary=True) if self.is_direct else psycopg.ClientCursor(connection)
        self._socket = select.poll()
        self._socket.register(connection.fileno(), select.POLLIN)

    def run(self, statement: str, values: Mapping[str, Any], patience: float) -> list[Any]:
        """One statement, as one transaction and one round trip."""
        cursor = self._cursor
        self.connection.patience = patience
        if self.is_direct:
            cursor.execute(statement, values)
        else:
            # Behind a pooler the next transaction may get another session, so none may be left anything.
            cursor.execute(_FOR_THE_TRANSACTION + statement, values)
            cursor.set_result(-1)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def is_usable(self) -> bool:
        return not self._socket.poll(0)

    def close(self) -> None:
        self.connection.close()


class PostgresListener(PostgresLink):
    def __init__(self, url: str, channel: str) -> None:
        super().__init__(url)
        # Behind a pooler, notifications would go to whichever client had the session next.
        self.can_hear = self.is_direct
        try:
            if self.can_hear:
                self.connection.execute(f'LISTEN "{channel}"')
        except BaseException:
            self.close()
            raise

    def hear(self, timeout: float) -> list[str]:
        raw = self.connection.pgconn
        while self._socket.poll(1000 * timeout):
            raw.consume_input()
            timeout = 0
        return [notice.extra.decode() for notice in iter(raw.notifies, None)]

    def is_usable(self) -> bool:
        try:
            self.hear(0)
        except psycopg.Error:
            return False
        return self.connection.pgconn.status == ConnStatus.OK
