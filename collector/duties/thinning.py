"""Sampling: plain successes are deleted soon after they have been counted, which keeps the counts exact."""

import msgspec
from msgspec import Struct

from ..search.members import BLOCK_SIZE
from ..storage.bulk import as_json, select_one
from ..storage.counters import read_counter, set_counter
from .lease import Lease
from .retention import Retention, delete_messages, scrub_block

# A flow's id ends in 32 random bits. One whose sending is not stored yet would come back as queued.
_UNWANTED = """
    SELECT json_group_array(key) FROM (
        SELECT key FROM messages
        WHERE key BETWEEN ? AND ? AND commit_sequence <= ?
            AND state = 'succeeded' AND attempts = 1 AND duration < ?
            AND substr(coalesce(flow_id, id), -8) >= ? AND coalesce(trace_id, request_id, chain_id) IS NULL
            AND (instr(events, '["sent",') OR instr(events, '["dispatched",'))
        LIMIT 1024
    )"""


class _Progress(Struct):
    """In commit sequences."""

    done: int = 0
    mark: int = 0
    marked_at: float = 0.0


def thin_out(lease: Lease, after: float) -> None:
    """Of the messages that have not changed for `after` seconds."""
    with lease.file.read() as connection:
        if (retention := Retention.of_file(connection)).sample == 1:
            return
        progress = msgspec.json.decode(read_counter(connection, "thinning") or "{}", type=_Progress)
        if abs(lease.clock() - progress.marked_at) < after:
            return
        latest, now = read_counter(connection, "commit_sequence") or 0, lease.clock()
        sql = "SELECT block FROM search_blocks WHERE commit_sequence > ?"
        blocks = connection.execute(sql, (progress.done,)).fetchall()
    mark, kept_below = progress.mark if after else latest, f"{int(retention.sample * 2**32):08x}"
    for (block,) in blocks:
        keys, more = (block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE - 1), True
        while more:
            with lease.write() as connection:
                more = delete_messages(
                    connection,
                    block,
                    select_one(connection, _UNWANTED, *keys, mark, retention.slow, kept_below),
                )
        scrub_block(lease, block)
    with lease.write() as connection:
        set_counter(connection, "thinning", as_json(_Progress(mark, latest, now)))
