"""The SQLite store's tables."""

import sqlite3
from typing import TYPE_CHECKING

from ..sqlite_migrations import migrate

if TYPE_CHECKING:
    from sqlite_utils import Database


def prepare(connection: sqlite3.Connection) -> None:
    migrate(connection, "buslens-store", [create_tables])
    # A checkpoint costs a dispatch two more fsyncs.
    connection.execute("PRAGMA wal_autocheckpoint = 2000").fetchall()


def create_tables(database: "Database") -> None:
    # The body is last, so that reading any other column never walks through a large one.
    database.execute("""
        CREATE TABLE messages (
            position INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            queue TEXT NOT NULL,
            lane TEXT NOT NULL,
            state TEXT NOT NULL,
            due REAL NOT NULL,
            token TEXT NOT NULL,
            owner TEXT NOT NULL,
            attempts INTEGER NOT NULL DEFAULT 0,
            failures INTEGER NOT NULL DEFAULT 0,
            crashes INTEGER NOT NULL DEFAULT 0,
            deferrals INTEGER NOT NULL DEFAULT 0,
            deaths INTEGER NOT NULL DEFAULT 0,
            revision INTEGER NOT NULL DEFAULT 0,
            headers BLOB NOT NULL,
            body BLOB NOT NULL
        )""")
    # Partial indexes, so that an ordinary message is written to only the first.
    database.execute("CREATE INDEX main_lane ON messages (queue, state, due) WHERE lane = ''")
    database.execute("CREATE INDEX other_lanes ON messages (queue, state, due) WHERE lane != ''")
    database.execute("CREATE INDEX each_lane ON messages (lane, queue, state, due) WHERE lane != ''")

    database.execute("""
        CREATE TABLE tallies (
            queue TEXT NOT NULL,
            state TEXT NOT NULL,
            in_main_lane INTEGER NOT NULL,
            total INTEGER NOT NULL,
            PRIMARY KEY (queue, state, in_main_lane)
        ) WITHOUT ROWID""")
    database.execute("CREATE TABLE tally_mark (position INTEGER NOT NULL)")
    database.execute("INSERT INTO tally_mark VALUES (0)")
    tallied = "old.position <= (SELECT position FROM tally_mark)"
    subtract = """
        UPDATE tallies SET total = total - 1
        WHERE queue = old.queue AND state = old.state AND in_main_lane = (old.lane = '')"""
    add = """
        INSERT INTO tallies VALUES (new.queue, new.state, new.lane = '', 1)
        ON CONFLICT (queue, state, in_main_lane) DO UPDATE SET total = total + 1"""
    database.execute(f"""
        CREATE TRIGGER tally_delete AFTER DELETE ON messages WHEN {tallied}
        BEGIN {subtract}; END""")
    database.execute(f"""
        CREATE TRIGGER tally_update AFTER UPDATE OF queue, state, lane ON messages WHEN {tallied}
        BEGIN {subtract}; {add}; END""")

    database.execute("""
        CREATE TABLE records (
            space TEXT NOT NULL,
            key TEXT NOT NULL,
            rank REAL NOT NULL,
            expires REAL,
            version INTEGER NOT NULL,
            value BLOB NOT NULL,
            PRIMARY KEY (space, key)
        )""")
    database.execute("CREATE INDEX records_by_rank ON records (space, rank, key)")
    database.execute("CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL")
    database.execute("CREATE TABLE record_versions (latest INTEGER NOT NULL)")
    database.execute("INSERT INTO record_versions VALUES (0)")
