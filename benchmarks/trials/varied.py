"""Buslens beside itself: each feature through each interface, with recording on."""

import asyncio
import multiprocessing
import sqlite3
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from buslens.bus import Chain
from buslens.operations import Operations
from buslens.operations.bulk.choosing import Scope

from . import varied_app as app
from .dashboard import carry_out
from .measuring import running, seconds_for, send_rate, tenant, title, verify, wait_for
from .varied_app import Plain, bus, collector

AT_ONCE = 50
PRODUCERS = 4
CHAIN_LENGTH = 4
DELAYED_FOR_EACH = 50
# 100 KB, with about a thousand different words.
_PROSE = " ".join(f"word{position * position % 5000:05}" for position in range(10_000))


def dispatch(count: int) -> float:
    return _stored(send_rate(_send, count), count)


def dispatch_async(count: int, tasks: int = 1) -> float:
    async def send(numbers: range) -> None:
        for number in numbers:
            await bus.dispatch_async(_work(Plain, number))

    async def send_all() -> None:
        await asyncio.gather(*(send(range(first, count, tasks)) for first in range(tasks)))

    bus.store.open()
    return _stored(count / seconds_for(lambda: asyncio.run(send_all())), count)


def dispatch_from_tasks(count: int) -> float:
    return dispatch_async(count, AT_ONCE)


def dispatch_from_processes(count: int) -> float:
    bus.store.open()
    shares = [range(first, count, PRODUCERS) for first in range(PRODUCERS)]
    with ProcessPoolExecutor(PRODUCERS, multiprocessing.get_context("fork")) as producers:
        seconds = seconds_for(lambda: list(producers.map(_send_all, shares)))
    return _stored(count / seconds, count)


def dispatch_large(count: int) -> float:
    return _stored(send_rate(lambda number: bus.dispatch(_large(number)), count), count)


def dispatch_in_transaction(count: int) -> float:
    connection = sqlite3.connect("shop.db")
    connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders (number)")

    def order(number: int) -> None:
        with bus.transaction(connection):
            connection.execute("INSERT INTO orders VALUES (?)", (number,))
            _send(number)

    return _stored(send_rate(order, count), count)


def drain(count: int, kind: Any = Plain, *options: str, outcome: str = "succeeded") -> float:
    return _drain((_work(kind, number) for number in range(count)), count, kind, *options, outcome=outcome)


def drain_async(count: int) -> float:
    return drain(count, app.Awaited)


def drain_pydantic(count: int) -> float:
    return drain(count, app.Model)


def drain_three_handlers(count: int) -> float:
    return drain(count, app.Shared)


def drain_failing(count: int) -> float:
    return drain(count, app.Failing, outcome="dead")


def drain_two_workers(count: int) -> float:
    return drain(count, Plain, "--processes=2")


def drain_limited(count: int) -> float:
    return drain(count, app.Limited)


def drain_limited_keys(count: int, *options: str) -> float:
    messages = (app.Limited(number, f"tenant{number}", title(number)) for number in range(count))
    return _drain(messages, count, app.Limited, *options)


def drain_limited_keys_at_once(count: int) -> float:
    return drain_limited_keys(count, f"--concurrency={AT_ONCE}")


def drain_exclusive(count: int) -> float:
    return drain(count, app.Exclusive)


def drain_large(count: int) -> float:
    return _drain(map(_large, range(count)), count, Plain)


def drain_chains(count: int) -> float:
    steps = [_work(Plain, number) for number in range(count)]
    return _drain(
        (Chain(*steps[at : at + CHAIN_LENGTH]) for at in range(0, count, CHAIN_LENGTH)), count, Plain
    )


def drain_behind_delayed(count: int) -> float:
    _store((_work(Plain, number) for number in range(DELAYED_FOR_EACH * count)), delay=86400)
    return drain(count)


def retry_all(count: int) -> float:
    drain_failing(count)
    operations = Operations(bus, collector)
    return count / seconds_for(lambda: carry_out(operations, "retry", Scope(query="declined"), count))


def import_time(count: int) -> float:
    return _start_up(count, sys.executable, "-c", "import buslens.bus, buslens.collector")


def command_time(count: int) -> float:
    _send(0)
    collector.flush()
    return _start_up(count, Path(sys.executable).with_name("buslens"), "stats")


def _start_up(count: int, *command: str | Path) -> float:
    def run() -> None:
        subprocess.run(command, check=True, capture_output=True)

    return 1000 * statistics.median(seconds_for(run) for _ in range(count))


def _work(kind: Callable[..., Any], number: int) -> Any:
    return kind(number=number, tenant=tenant(number), title=title(number))


def _large(number: int) -> Any:
    return Plain(number, tenant(number), _PROSE[number % 100 :])


def _send(number: int) -> None:
    bus.dispatch(_work(Plain, number))


def _send_all(numbers: range) -> None:
    for number in numbers:
        _send(number)


def _store(messages: Iterable[Any], **options: Any) -> None:
    left = iter(messages)
    while batch := list(islice(left, 1000)):
        bus.dispatch_many(batch, **options)
    collector.flush()


def _stored(figure: float, count: int) -> float:
    verify("Messages stored", sum(each.total for each in bus.store.counts()), count)
    return figure


def _drain(
    messages: Iterable[Any], count: int, kind: type, *options: str, outcome: str = "succeeded"
) -> float:
    """Messages a second, from the first handler until every trace has the outcome."""
    _store(messages)
    with running(("buslens", "worker", f"{app.__name__}:bus", kind.__name__, *options)) as worker:
        wait_for(app.STARTED.exists, worker)
        began = time.monotonic()
        wait_for(lambda: collector.traces.state_counts().get(outcome) == count, worker)
        return count / (time.monotonic() - began)
