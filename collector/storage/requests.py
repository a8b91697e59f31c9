"""The web requests that a toolbar has seen, and handlers' profiles. Only the latest are kept."""

import sqlite3

import msgspec
from msgspec import Struct

from .bulk import as_json, select_one, select_rows

# A request is written at its answer and again at its end, so this keeps a thousand or more.
_WRITES_KEPT = 2000
_MOST_PROFILES = 3
_REDIRECTED_WITHIN = 10.0
_LONGEST_TRAIL = 5


class MiddlewareRun(Struct):
    name: str
    duration: float = 0.0
    """Its own, less what it called."""
    added: list[str] = []
    removed: list[str] = []
    """Types of stamps."""


class DispatchNote(Struct):
    """What the traces do not keep of a message that was dispatched during a request."""

    id: str
    middleware: list[MiddlewareRun] = []
    results: dict[str, str] = {}
    """By handler."""


class CallSite(Struct):
    type: str
    origin: str | None
    messages: int = 0
    calls: int = 0


class RequestRecord(Struct, kw_only=True):
    id: str
    at: float
    method: str
    target: str
    """Its path and query, redacted."""
    kind: str
    """page, htmx or fetch."""
    status: int | None = None
    duration: float | None = None
    error: str | None = None
    dispatches: list[DispatchNote] = []
    """The first few from each site."""
    sites: list[CallSite] = []


def store_request(
    connection: sqlite3.Connection, record: RequestRecord, address: str, redirects_to: str | None
) -> None:
    connection.execute(
        "REPLACE INTO requests VALUES (?, ?, ?, ?, ?)",
        (record.id, record.at, address, redirects_to, as_json(record)),
    )
    if oldest := select_one(
        connection,
        "SELECT id FROM requests WHERE rowid <= last_insert_rowid() - ? ORDER BY rowid DESC",
        _WRITES_KEPT,
    ):
        connection.execute("DELETE FROM requests WHERE id <= ?", (oldest,))
        connection.execute("DELETE FROM profiles WHERE request_id <= ?", (oldest,))


def store_profile(
    connection: sqlite3.Connection, *, request_id: str, message_id: str, handler: str, report: str
) -> None:
    sql = """
        INSERT OR IGNORE INTO profiles SELECT ?1, ?2, ?3, ?4
        WHERE (SELECT count(*) FROM profiles WHERE request_id = ?1) < ?5"""
    connection.execute(sql, (request_id, message_id, handler, report, _MOST_PROFILES))


def read_profiles(connection: sqlite3.Connection, request_id: str) -> list[tuple[str, str]]:
    """Each is a handler and its report."""
    return connection.execute(
        "SELECT handler, report FROM profiles WHERE request_id = ?", (request_id,)
    ).fetchall()


def read_requests(connection: sqlite3.Connection, ids: list[str]) -> list[RequestRecord]:
    """Oldest first."""
    return _records(connection, "WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id", as_json(ids))


def read_latest_requests(connection: sqlite3.Connection, limit: int) -> list[RequestRecord]:
    return _records(connection, "ORDER BY id DESC LIMIT ?", limit)


def read_redirects(connection: sqlite3.Connection, request_id: str) -> list[str]:
    """The requests that redirected to this one. A cookie would be surer, but would change the response."""
    sql = """
        SELECT iif(earlier.redirects_to = this.address, earlier.id, NULL) FROM requests AS this
        CROSS JOIN requests AS earlier ON earlier.id < this.id AND earlier.at > this.at - ?
            AND this.address IN (earlier.redirects_to, earlier.address)
        WHERE this.id = ? ORDER BY earlier.id DESC LIMIT 1"""
    trail = [request_id]
    while len(trail) <= _LONGEST_TRAIL and (
        earlier := select_one(connection, sql, _REDIRECTED_WITHIN, trail[0])
    ):
        trail.insert(0, earlier)
    return trail[:-1]


def _records(connection: sqlite3.Connection, ending: str, *parameters: object) -> list[RequestRecord]:
    rows = select_rows(connection, 1, f"SELECT document FROM requests {ending}", *parameters)
    return [msgspec.json.decode(document, type=RequestRecord) for (document,) in rows]
