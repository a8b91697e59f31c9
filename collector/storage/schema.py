"""The tables of the traces file."""

import sqlite3
from typing import TYPE_CHECKING

from ...bus.sqlite_migrations import migrate

if TYPE_CHECKING:
    from sqlite_utils import Database

_TABLES = (
    """CREATE TABLE messages (
        key INTEGER PRIMARY KEY, -- in order of arrival, never reused
        id TEXT NOT NULL UNIQUE,
        type TEXT NOT NULL,
        queue TEXT, -- null for an inline message
        dispatched_at REAL NOT NULL,
        parent_id TEXT,
        flow_id TEXT, -- null on the first message of a flow
        request_id TEXT,
        trace_id TEXT,
        chain_id TEXT,
        chain_position INTEGER,
        chain_length INTEGER,
        on_error TEXT,
        keys TEXT, -- JSON: the limit, digest and label of each
        state TEXT NOT NULL,
        reason TEXT,
        updated_at REAL NOT NULL,
        due_at REAL,
        attempts INTEGER NOT NULL,
        wait REAL,
        duration REAL,
        worker TEXT,
        error_type TEXT,
        error_message TEXT,
        release TEXT,
        failure_group TEXT, -- the fingerprint of its last death
        died_at REAL,
        lapses_at REAL, -- when the state changes if nothing more is heard
        heard_at REAL, -- when its process last said that it is still running
        payload_size INTEGER,
        commit_sequence INTEGER NOT NULL, -- of the last commit that changed it
        events TEXT NOT NULL -- JSON; the events view has one row for each
    )""",
    "CREATE INDEX messages_by_parent ON messages (parent_id, dispatched_at) WHERE parent_id IS NOT NULL",
    "CREATE INDEX messages_by_lapse ON messages (lapses_at) WHERE lapses_at IS NOT NULL",
    "CREATE INDEX messages_by_chain ON messages (chain_id, chain_position) WHERE chain_id IS NOT NULL",
    "CREATE INDEX dead_by_group ON messages (failure_group, died_at, state) WHERE state = 'dead'",
    """CREATE TABLE chains (
        id TEXT PRIMARY KEY, -- of its first step, so in order of time
        step INTEGER NOT NULL REFERENCES messages (key), -- the furthest that it has reached
        position INTEGER NOT NULL,
        state TEXT NOT NULL, -- running, failed, completed or discarded
        quiet_since REAL NOT NULL -- when that step last moved, or is due to
    ) WITHOUT ROWID""",
    "CREATE INDEX chains_by_state ON chains (state, id)",
    """CREATE TABLE payloads (
        message INTEGER PRIMARY KEY REFERENCES messages (key),
        preview TEXT, -- null when the body is short enough to be read for a list
        truncated INTEGER,
        origin TEXT,
        stamps TEXT,
        failure TEXT, -- JSON, on a chain's on_error message
        body TEXT
    )""",
    """CREATE TABLE stacks (
        digest TEXT PRIMARY KEY,
        frames TEXT NOT NULL
    )""",
    """CREATE TABLE failures (
        message INTEGER NOT NULL REFERENCES messages (key),
        attempt INTEGER NOT NULL,
        position INTEGER NOT NULL,
        stack TEXT NOT NULL REFERENCES stacks (digest),
        failure TEXT NOT NULL, -- JSON, less the frames
        PRIMARY KEY (message, attempt, position)
    )""",
    "CREATE INDEX failures_by_stack ON failures (stack)",
    """CREATE TABLE logs (
        message INTEGER NOT NULL REFERENCES messages (key),
        attempt INTEGER NOT NULL,
        position INTEGER NOT NULL, -- a gap stands for lines that were left out
        at REAL NOT NULL,
        level TEXT NOT NULL,
        logger TEXT NOT NULL,
        handler TEXT NOT NULL,
        text TEXT NOT NULL,
        duration REAL, -- set on one of the application's spans, whose position is negative
        PRIMARY KEY (message, attempt, position)
    )""",
    """CREATE TABLE requests (
        id TEXT PRIMARY KEY, -- in order of time
        at REAL NOT NULL,
        address TEXT NOT NULL, -- a digest of its path and query
        redirects_to TEXT, -- likewise
        document TEXT NOT NULL -- JSON
    )""",
    "CREATE INDEX messages_by_request ON messages (request_id) WHERE request_id IS NOT NULL",
    """CREATE TABLE profiles (
        request_id TEXT NOT NULL,
        message_id TEXT NOT NULL,
        handler TEXT NOT NULL,
        report TEXT NOT NULL,
        PRIMARY KEY (request_id, message_id)
    )""",
    """CREATE TABLE outgoing (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        items INTEGER NOT NULL, -- spans to export; in a spool, events to ship
        size INTEGER NOT NULL, -- before compression
        tried_at REAL NOT NULL DEFAULT 0, -- when the receiver last failed on it
        strikes INTEGER NOT NULL DEFAULT 0,
        document BLOB NOT NULL -- gzipped JSON
    )""",
    "CREATE INDEX outgoing_in_turn ON outgoing (tried_at, key, items, at)",
    """CREATE TABLE producers (
        id TEXT PRIMARY KEY, -- of one process
        heard_at REAL NOT NULL,
        shipment INTEGER NOT NULL, -- the last one stored
        resource TEXT -- JSON: its OpenTelemetry attributes
    ) WITHOUT ROWID""",
    "CREATE TABLE releases (name TEXT PRIMARY KEY, first_seen REAL NOT NULL) WITHOUT ROWID",
    "CREATE TABLE workers (id TEXT PRIMARY KEY, heard_at REAL NOT NULL) WITHOUT ROWID",
    """CREATE TABLE rollups (
        width INTEGER NOT NULL, -- seconds
        type TEXT NOT NULL, -- empty for the sum of all types
        queue TEXT NOT NULL, -- empty for inline messages
        start INTEGER NOT NULL,
        counts TEXT NOT NULL, -- JSON, by outcome
        wait TEXT NOT NULL, -- JSON, by histogram bin
        run TEXT NOT NULL,
        PRIMARY KEY (width, start, type, queue)
    ) WITHOUT ROWID""",
    """CREATE TABLE search_blocks (
        block INTEGER PRIMARY KEY,
        earliest REAL NOT NULL,
        latest REAL NOT NULL,
        commit_sequence INTEGER NOT NULL DEFAULT 0, -- of the last commit that touched it
        stale INTEGER NOT NULL DEFAULT 0 -- its terms still name deleted messages
    )""",
    """CREATE TABLE search_terms (
        block INTEGER NOT NULL,
        term TEXT NOT NULL,
        members TEXT NOT NULL,
        PRIMARY KEY (block, term)
    ) WITHOUT ROWID""",
    "CREATE TABLE counters (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID",
    "CREATE TABLE leases (duty TEXT PRIMARY KEY, owner TEXT NOT NULL, until REAL NOT NULL) WITHOUT ROWID",
    """CREATE VIEW events AS
        SELECT messages.id AS message_id,
            json_extract(event.value, '$[0]') AS kind,
            strftime('%Y-%m-%d %H:%M:%f', json_extract(event.value, '$[1]'), 'unixepoch') AS at,
            json_extract(event.value, '$[2]') AS attempt,
            json_extract(event.value, '$[3]') AS producer,
            json_extract(event.value, '$[4]') AS sequence,
            json_remove(event.value, '$[0]', '$[0]', '$[0]', '$[0]', '$[0]') AS detail
        FROM messages, json_each(messages.events) AS event""",
    """CREATE VIEW recent_messages AS
        SELECT id, datetime(dispatched_at, 'unixepoch') AS dispatched, type, queue, state, attempts,
            wait, duration, error_type, error_message, body AS payload
        FROM messages LEFT JOIN payloads ON message = key
        ORDER BY key DESC""",
)


def create_tables(database: "Database") -> None:
    for statement in _TABLES:
        database.execute(statement)


def bring_up_to_date(connection: sqlite3.Connection) -> None:
    migrate(connection, "buslens_traces", [create_tables])
