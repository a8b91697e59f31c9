"""Taskiq on Redis streams. Its worker loads `broker` from here."""

import asyncio
import os
from typing import Any

import redis
import uvloop
from taskiq_redis import RedisStreamBroker

from . import measuring
from .measuring import note_handled, tenant, title, verify

WORKER = (
    "taskiq",
    "worker",
    f"{__name__}:broker",
    "--workers=1",
    "--max-async-tasks=100",
    "--log-level=ERROR",
)

broker = RedisStreamBroker(os.environ[measuring.SERVER], consumer_id="0")
_client = redis.Redis.from_url(os.environ[measuring.SERVER])
_run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run


@broker.task
async def process(number: int, tenant: str, title: str) -> None:
    note_handled(number)


def _send(number: int) -> Any:
    return process.kiq(number, tenant(number), title(number))


def dispatch(count: int) -> float:
    _run(broker.startup())
    rate = measuring.async_send_rate(_run, _send, count)
    verify("Messages stored", _client.xlen("taskiq"), count)
    return rate


def drain(count: int) -> float:
    dispatch(count)
    return measuring.drain_rate(
        WORKER, count, lambda: not _client.xpending("taskiq", "taskiq")["pending"], in_order=False
    )


def pickup(count: int) -> float:
    _run(broker.startup())
    return measuring.pickup_delay(WORKER, count, lambda number: _run(_send(number)), measuring.SHORT_IDLE)
