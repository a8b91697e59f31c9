"""A text is split into lines, and each line is indexed by a message of its own."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from buslens.bus import Bus, Context, Unrecoverable
from buslens.collector import Collector

LONGEST_LINE = 40

bus = Bus(default_queue="library")
collector = Collector()
collector.attach(bus)


@contextmanager
def library() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("library.db")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS words (line TEXT, word TEXT, PRIMARY KEY (line, word))")
        yield database


bus.provide(sqlite3.Connection, library)


@dataclass(frozen=True)
class IndexText:
    text: str


@dataclass(frozen=True)
class IndexLine:
    line: str


@bus.handler
def index_text(message: IndexText) -> None:
    bus.dispatch_many((IndexLine(line.strip()) for line in message.text.split(";")), after_current=True)


@bus.handler
def index_line(message: IndexLine, context: Context, database: sqlite3.Connection) -> None:
    if len(message.line) > LONGEST_LINE:
        raise Unrecoverable(f"The line has {len(message.line)} characters")
    # Keyed by the message's id, so that running it again changes nothing.
    rows = [(context.envelope.id, word) for word in message.line.lower().split()]
    database.executemany("INSERT OR IGNORE INTO words VALUES (?, ?)", rows)
