"""PGQueuer on asyncpg and uvloop. Run as a module, this is its worker."""

import asyncio
import json
import os
from typing import Any

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from . import measuring
from .measuring import note_handled, tenant, title, verify

WORKER = ("python", "-m", "benchmarks.trials.pgqueuer_peer")
BATCH = 100

_run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run


async def _connect() -> Queries:
    return Queries(AsyncpgDriver(await asyncpg.connect(os.environ[measuring.SERVER])))


def _installed() -> Queries:
    queries = _run(_connect())
    _run(queries.install())
    return queries


def _payload(number: int) -> bytes:
    return json.dumps([number, tenant(number), title(number)]).encode()


def _stored(queries: Queries) -> int:
    return sum(each.count for each in _run(queries.queue_size()))


def dispatch(count: int) -> float:
    queries = _installed()
    rate = measuring.async_send_rate(_run, lambda number: queries.enqueue("process", _payload(number)), count)
    verify("Messages stored", _stored(queries), count)
    return rate


def drain(count: int) -> float:
    queries = _installed()
    _run(queries.enqueue(["process"] * count, list(map(_payload, range(count))), [0] * count))
    # As autovacuum would have done in time. Without statistics it chooses a slow plan.
    _run(queries.driver.execute("ANALYZE"))
    return measuring.drain_rate(WORKER, count, lambda: not _stored(queries), in_order=False)


def pickup(count: int) -> float:
    queries = _installed()
    return measuring.pickup_delay(
        WORKER, count, lambda number: _run(queries.enqueue("process", _payload(number))), measuring.SHORT_IDLE
    )


async def _work() -> None:
    manager = QueueManager(await _connect())

    @manager.entrypoint("process")
    async def process(job: Any) -> None:
        note_handled(json.loads(job.payload)[0])

    await manager.run(batch_size=BATCH)


if __name__ == "__main__":
    _run(_work())
