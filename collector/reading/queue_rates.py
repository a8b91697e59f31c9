"""How fast messages reach and leave each queue, from the finest rollups."""

import sqlite3

from msgspec import Struct

from ..storage.rollups import FINEST

WINDOW = 60

# Only the counts are read: the histograms beside them are far larger.
_COUNTS = """
    SELECT queue, total(json_extract(counts, '$.dispatched')),
        total(json_extract(counts, '$.succeeded')) + total(json_extract(counts, '$.dead'))
            + total(json_extract(counts, '$.discarded'))
    FROM rollups WHERE width = ? AND start BETWEEN ? AND ? AND queue != '' GROUP BY queue"""


class QueueRates(Struct, frozen=True):
    """Messages a second."""

    arriving: float = 0.0
    leaving: float = 0.0


def read_queue_rates(connection: sqlite3.Connection, now: float) -> dict[str, QueueRates]:
    """Over the last minute, rounded out to a whole bucket."""
    start = (now - WINDOW) // FINEST * FINEST
    return {
        queue: QueueRates(arrived / (now - start), left / (now - start))
        for queue, arrived, left in connection.execute(_COUNTS, (FINEST, start, now)).fetchall()
    }
