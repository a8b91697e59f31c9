"""States that time alone changes: a delay ends, or a running message goes silent."""

from ..storage.bulk import select_rows
from ..storage.ingest import Batch
from .lease import Lease

_AT_ONCE = 1000


def settle_lapses(lease: Lease) -> None:
    while True:
        now = lease.clock()
        with lease.file.read() as connection:
            rows = select_rows(
                connection, 1, "SELECT id FROM messages WHERE lapses_at <= ? LIMIT ?", now, _AT_ONCE
            )
        if rows:
            with lease.write() as connection:
                Batch([], lapsed=[row[0] for row in rows]).store(connection, now)
        if len(rows) < _AT_ONCE:
            return
