"""What a store holds, read from the outside, so that a space nobody thought of is counted too."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from buslens.bus.stores.contract import Store

MIB = 2**20
_BY_SPACE = "SELECT space, count(*) FROM {} GROUP BY space"


class Holdings(NamedTuple):
    size: int
    counts: Counter[str]
    """Rows by their state, and records by their kind of space."""


def holdings_of(store: Store) -> Holdings:
    read = {"sqlite": _in_sqlite, "postgresql": _in_postgres, "redis": _in_redis}[store.url.partition(":")[0]]
    size, spaces = read(store.url)
    counts: Counter[str] = Counter()
    for space, total in spaces:
        counts[f"{space.partition('/')[0]} records"] += total
    for count in store.counts():
        counts[f"{count.state} rows"] += count.total
    return Holdings(size, counts)


def file_size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def _in_sqlite(url: str) -> tuple[int, Iterable[tuple[str, int]]]:
    path = Path(url.removeprefix("sqlite:///"))
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as database:
        return file_size(path), database.execute(_BY_SPACE.format("records")).fetchall()


def _in_postgres(url: str) -> tuple[int, Iterable[tuple[str, int]]]:
    import psycopg

    with psycopg.connect(url) as database:
        [(size,)] = database.execute("SELECT pg_database_size(current_database())")
        return size, database.execute(_BY_SPACE.format("buslens.records")).fetchall()


def _in_redis(url: str) -> tuple[int, Iterable[tuple[str, int]]]:
    import redis

    start = "buslens:records:"
    with redis.Redis.from_url(url, decode_responses=True) as server:
        spaces = [(key.removeprefix(start), server.hlen(key)) for key in server.scan_iter(f"{start}*")]
        return server.info("memory")["used_memory_dataset"], spaces
