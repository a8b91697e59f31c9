"""The store in a schema of a PostgreSQL database, for any number of hosts."""

import logging
import math
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any
from zlib import crc32

import psycopg
from psycopg import errors

from ..errors import ConfigurationError, StoreError
from ..messages.ids import new_id
from ..servers.address import Address
from ..servers.pool import Pool, patience_for
from . import postgres_queries as queries
from .contract import CLAIM_BYTES, MAIN_LANE, Count, Group, Insert, Record, Risk, Row, RowState, across_lanes
from .postgres_link import DEFAULTS, PostgresLink, PostgresListener
from .postgres_schema import has_store, migrate
from .server import Page, ServerStore
from .server_changes import PackedChanges

logger = logging.getLogger("buslens.store")

EXAMPLE = "postgresql://user:password@host:5432/database"
# Every claim steps over the index entries of rows that have gone, and autovacuum comes once a minute.
VACUUM_EVERY = 100_000
_VACUUM_PATIENCE = 600.0
_RECORD_LOCKS = 256
_FOLD_AT = 2000
_TRIES = 3
# After these the server has certainly undone the statement. The last three mean that the schema is gone.
_UNDONE = (errors.DeadlockDetected, errors.InvalidSchemaName, errors.UndefinedTable, errors.UndefinedFunction)
_RISKS = {
    "fsync": Risk("fsync", True, "a power cut can corrupt the whole database", "Set fsync = on."),
    "synchronous_commit": Risk(
        "synchronous_commit",
        False,
        "a crash of the server loses the last messages that were dispatched",
        "Set synchronous_commit = on, at least for this role.",
    ),
    "autovacuum": Risk("autovacuum", False, "the store's tables keep growing", "Set autovacuum = on."),
}


class PostgresStore(ServerStore):
    identity_sql = queries.IDENTITY

    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        self._address = address = replace(Address.read(url, EXAMPLE), scheme="postgresql")
        self.schema = address.options.get("schema", "buslens")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,62}", self.schema):
            raise ConfigurationError("The schema's name must be 1 to 63 letters, digits, - or _.")
        known = ["schema", *(each.keyword.decode() for each in psycopg.pq.Conninfo.get_defaults())]
        address.check_options(known)
        self._server_url = replace(address, options={**DEFAULTS, **address.options}).without("schema").url
        super().__init__(address.url, address.shown("host", "port", "dbname", "service", "schema"), clock)
        self._links = Pool(self._connect, self.location)
        self._claimed = 0
        self._identity = ""

    def exists(self) -> bool:
        with closing(Pool(lambda: PostgresLink(self._server_url), self.location)) as unprepared:
            return self._using(unprepared, lambda link: has_store(link.connection, self.schema))

    def close(self) -> None:
        super().close()
        self._links.close()

    def sibling_url(self, suffix: str) -> str:
        return self._address.with_options(schema=f"{self.schema[:40]}_{suffix}").url

    def destroy(self) -> None:
        self._run("DROP SCHEMA {schema} CASCADE")
        self.close()

    def risks(self) -> list[Risk]:
        return [
            Risk(name, risk.is_grave, f"PostgreSQL has {name} off, so {risk.text}", risk.cure)
            for (name,) in self._run(queries.SETTINGS)
            for risk in [_RISKS[name]]
        ]

    def claim(
        self, queue: str, limit: int, owner: str, lease: float, lane: str = MAIN_LANE, *, unless: str = ""
    ) -> list[Row]:
        now, token = self.now(), new_id()
        wanted: dict[str, Any] = {"queue": queue, "lane": lane, "limit": max(limit, 0), "now": now}
        found = self._run(
            queries.claim(lane), **wanted, until=now + lease, token=token, owner=owner, unless=unless
        )
        self._note_churn(len(found))
        return [
            Row(id_, queue, headers, body, due, "leased", lane, token, owner, order, *counts)
            for due, order, id_, headers, body, *counts in sorted(found)
        ]

    def commit(self, groups: Sequence[Group], *, durable: bool = True) -> set[int]:
        if not any(groups):
            return set()
        match groups:
            # The fast path of a plain dispatch.
            case [[Insert(row)]] if durable and row == Row(row.id, row.queue, row.headers, row.body, row.due):
                fields: dict[str, Any] = {
                    "id": row.id,
                    "queue": row.queue,
                    "headers": row.headers,
                    "body": row.body,
                    "due": row.due,
                }
                is_new = self._run(
                    queries.ENQUEUE_ONE, size=len(row.body or b""), schema=self.schema, **fields
                )
                return set() if is_new else {0}
        packed = PackedChanges(groups)
        locks = sorted({crc32(f"{space} {key}".encode()) % _RECORD_LOCKS for space, key in packed.records})
        [(conflicts, *_)] = self._run(
            queries.APPLY[durable],
            size=packed.size,
            groups=packed.json.decode(),
            blob=packed.blob,
            now=self.now(),
            locks=f"{{{','.join(map(str, locks))}}}",
            queues=list(packed.queues),
        )
        if packed.records:
            self._note_churn(len(packed.records))
        return set(conflicts)

    def counts(
        self,
        *,
        state: RowState | None = None,
        lane: str | None = None,
        before: tuple[float, int] | None = None,
    ) -> list[Count]:
        due, order = before or (None, None)
        query = queries.counts_by_scan(lane, before is not None) if lane or before else queries.COUNTS
        parts = self._run(query, **_part(state, None, lane), now=self.now(), due=due, order=order)
        if sum(part[-1] for part in parts) > len(parts) + _FOLD_AT:
            # A reader may have no right to write.
            with suppress(StoreError):
                self._fold_tallies()
        return across_lanes(Count(*part[:-1]) for part in parts if part[2])

    def expire(self, limit: int = 1000) -> int:
        self._fold_tallies()
        [(deleted,)] = self._run(queries.EXPIRE, now=self.now(), limit=max(limit, 0))
        return int(deleted)

    def has_identity(self, identity: str) -> bool:
        # Remembered, so that transactions which fill a pooler need no further session to get on.
        if identity != self._identity:
            [(self._identity,)] = self._run(f"SELECT {queries.IDENTITY}")
        return identity == self._identity

    def borrow(self, work: Callable[[psycopg.Connection[Any]], None]) -> None:
        self._using(self._links, lambda link: work(link.connection))

    def _note_churn(self, rows: int) -> None:
        self._claimed += rows
        if self._claimed >= VACUUM_EVERY:
            self._claimed = 0
            threading.Thread(target=self._vacuum, name="buslens-vacuum", daemon=True).start()

    def _vacuum(self) -> None:
        def vacuum(link: PostgresLink) -> None:
            link.connection.patience = _VACUUM_PATIENCE
            link.connection.execute(queries.VACUUM.format(schema=f'"{self.schema}"'), prepare=False)

        try:
            self._fold_tallies()
            with closing(Pool(lambda: PostgresLink(self._server_url), self.location)) as own:
                self._using(own, vacuum)
        except (StoreError, *_UNDONE) as error:
            logger.warning("%s Its tables are left to autovacuum.", error)

    def _fold_tallies(self) -> None:
        self._run(queries.FOLD_TALLIES, schema=self.schema)

    def _run(self, query: str, *, size: int = 0, **values: Any) -> list[Any]:
        statement = query.replace("{schema}", f'"{self.schema}"')
        tries = _TRIES
        while True:
            tries -= 1
            try:
                return self._using(self._links, lambda link: link.run(statement, values, patience_for(size)))
            except _UNDONE as error:
                if not tries:
                    raise self._failure(str(error)) from None

    def _explain(self, error: Exception) -> str | None:
        if not isinstance(error, psycopg.Error) or isinstance(error, _UNDONE):
            return None
        # Without the context, which can quote a message's body.
        return error.diag.message_primary or str(error)

    def _connect(self) -> PostgresLink:
        link = PostgresLink(self._server_url)
        try:
            migrate(link.connection, self.schema)
        except BaseException:
            link.close()
            raise
        return link

    def _listen(self) -> PostgresListener:
        return PostgresListener(self._server_url, self.schema)

    def _server_time(self) -> float:
        return float(self._run(queries.SERVER_TIME)[0][0])

    def _earliest_due(self, queues: Sequence[str]) -> float:
        [(due,)] = self._run(queries.EARLIEST_DUE, queues=list(queues))
        return math.inf if due is None else float(due)

    def _rows_named(self, ids: list[str], bodies: bool) -> list[Row]:
        return self._rows(queries.rows_named(bodies), bodies, ids=list(map(_storable, ids)))

    def _rows_leased_to(self, owner: str, bodies: bool) -> list[Row]:
        return self._rows(queries.rows_leased(bodies), bodies, owner=owner)

    def _rows_in_order(
        self, state: RowState | None, queue: str | None, lane: str | None, page: Page, bodies: bool
    ) -> list[Row]:
        query = queries.rows_in_order(state is not None and queue is not None, lane, page, bodies)
        return self._rows(query, bodies, **_part(state, queue, lane), **_bounds(page))

    def _rows(self, query: str, bodies: bool, **values: Any) -> list[Row]:
        return [Row(*row) for row in self._run(query, size=CLAIM_BYTES if bodies else 0, **values)]

    def _records_named(self, space: str, keys: list[str]) -> list[Record]:
        wanted: dict[str, Any] = {
            "space": _storable(space),
            "keys": list(map(_storable, keys)),
            "now": self.now(),
        }
        return [Record(*record) for record in self._run(queries.RECORDS_NAMED, **wanted)]

    def _records_in_order(self, space: str, page: Page) -> list[Record]:
        found = self._run(
            queries.records_in_order(page), space=_storable(space), now=self.now(), **_bounds(page)
        )
        return [Record(*record) for record in found]


def _part(state: RowState | None, queue: str | None, lane: str | None) -> dict[str, Any]:
    parked = None if lane is None else int(lane != MAIN_LANE)
    return {
        "state": state,
        "queue": queue and _storable(queue),
        "lane": lane and _storable(lane),
        "parked": parked,
    }


def _bounds(page: Page) -> dict[str, Any]:
    number, key = page.after or (None, None)
    key = _storable(key) if isinstance(key, str) else key
    return {"up_to": page.up_to, "last_number": number, "last_key": key, "limit": page.limit}


def _storable(text: str) -> str:
    """PostgreSQL refuses a NUL in text. A name that someone has typed with one should just not be found."""
    return text.replace("\0", "\ufffd")
