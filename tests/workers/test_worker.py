"""A worker inside the test's own process."""

import asyncio
import contextvars
import sys
import threading
from dataclasses import dataclass

import pytest

from buslens.bus import ConfigurationError, Retry, StoreError
from buslens.bus.stores.contract import Delete, Update
from buslens.bus.workers import Worker, WorkerOptions
from buslens.bus.workers.roster import live_workers
from support.buses import dead_headers, drain, stored, working
from support.servers import on_every_store
from support.waiting import wait_until


@dataclass(frozen=True)
class Plain:
    n: int = 0


@dataclass(frozen=True)
class Awaited:
    n: int = 0


def recording(bus):
    ran = []

    @bus.handler
    def plain(message: Plain):
        ran.append(message)

    @bus.handler
    async def awaited(message: Awaited):
        await asyncio.sleep(0)
        ran.append(message)

    return ran


def test_one_slot_keeps_order_across_sync_and_async_handlers(bus):
    bus.route(Plain, Awaited)
    ran = recording(bus)
    messages = [(Plain if n % 3 else Awaited)(n) for n in range(2000)]
    bus.dispatch_many(messages)
    drain(bus)
    assert ran == messages
    assert stored(bus) == []


def test_concurrency_is_reached_and_never_passed(bus):
    bus.route(Plain, Awaited)
    together, inside, most = threading.Barrier(4, timeout=20), [], []

    @bus.handler
    def plain(message: Plain):
        inside.append(message)
        most.append(len(inside))
        together.wait()
        inside.remove(message)

    @bus.handler
    async def awaited(message: Awaited):
        await asyncio.to_thread(plain, message)

    bus.dispatch_many((Plain if n % 2 else Awaited)(n) for n in range(40))
    drain(bus, concurrency=4)
    assert (len(most), max(most), stored(bus)) == (40, 4, [])


@pytest.mark.parametrize(("ordered", "second"), [(False, Awaited(0)), (True, Plain(1))])
def test_queues_take_turns_unless_ordered(bus, ordered, second):
    bus.route(Plain, queue="a")
    bus.route(Awaited, queue="b")
    ran = recording(bus)
    bus.dispatch_many([*map(Plain, range(50)), *map(Awaited, range(50))])
    drain(bus, queues=("a", "b"), ordered=ordered)
    assert ran[1] == second
    assert len(ran) == 100


def test_max_messages_is_exact(bus):
    bus.route(Plain)
    ran = recording(bus)
    bus.dispatch_many(map(Plain, range(100)))
    Worker(bus, WorkerOptions(max_messages=37, concurrency=3)).run()
    assert len(ran) == 37
    assert [row.state for row in stored(bus)] == ["ready"] * 63


@pytest.mark.parametrize(
    ("limit", "said"), [({"max_runtime": 0.01}, "10 ms"), ({"max_memory": 1024}, "1 KiB")]
)
def test_other_limits_stop_the_worker(bus, limit, said):
    bus.route(Plain)
    worker = Worker(bus, WorkerOptions(**limit))
    worker.run()
    assert f"reached its limit of {said}" in worker.stop_reason


def test_a_slow_message_does_not_hoard_those_claimed_with_it(bus):
    bus.route(Plain)
    release = threading.Event()

    @bus.handler
    def handle(message: Plain):
        if message.n == 200:
            release.wait()

    bus.dispatch_many(map(Plain, range(300)))
    with working(bus):
        try:
            wait_until(lambda: [row.state for row in stored(bus)] == ["ready"] * 99 + ["leased"])
            assert {(row.attempts, row.crashes) for row in stored(bus)} == {(0, 0)}
            assert wait_until(lambda: live_workers(bus.store)[0].running) == (stored(bus, "leased")[0].id,)
        finally:
            release.set()
    assert live_workers(bus.store) == []


def test_a_message_inherits_no_context_from_the_one_before(bus):
    bus.route(Plain, Awaited)
    tenant, seen = contextvars.ContextVar("tenant", default=None), []

    @bus.handler
    def plain(message: Plain):
        seen.append(tenant.get())
        tenant.set("leaked")

    @bus.handler
    async def awaited(message: Awaited):
        plain(message)

    bus.dispatch_many([Plain()] * 20 + [Awaited()] * 20)
    drain(bus)
    assert seen == [None] * 40


@pytest.mark.parametrize(
    "error", [SystemExit(3), KeyboardInterrupt(), asyncio.CancelledError(), StopIteration()]
)
@pytest.mark.parametrize("kind", [Plain, Awaited])
def test_no_exception_ends_the_worker(bus, kind, error):
    bus.route(kind, retry=Retry(max_retries=0))

    @bus.handler
    def plain(message: Plain | Awaited):
        raise error

    @bus.handler
    async def awaited(message: Awaited): ...

    bus.dispatch_many([kind(), kind()])
    drain(bus)
    assert len(stored(bus, "dead")) == 2


def test_an_async_handler_is_cancelled_at_its_timeout(bus):
    bus.route(Awaited, timeout=0.05, retry=Retry(1, delay=0))
    cleaned = []

    @bus.handler
    async def hangs(message: Awaited):
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    bus.dispatch(Awaited())
    drain(bus)
    [failure] = dead_headers(bus).history[-1].failures
    assert failure.type.endswith("HandlerTimeout")
    assert failure.frames[0].function.endswith("hangs")
    assert cleaned == [True, True]


def test_past_the_grace_period_an_async_handler_goes_back_uncharged(bus):
    bus.route(Awaited, retry=Retry(max_retries=0))
    started = threading.Event()

    @bus.handler
    async def hangs(message: Awaited):
        started.set()
        await asyncio.Event().wait()

    bus.dispatch(Awaited())
    with working(bus, grace=0):
        assert started.wait(20)
    [row] = stored(bus)
    assert (row.state, row.failures, row.crashes) == ("ready", 0, 0)


@pytest.mark.parametrize(("refused", "left"), [(Update, ["dead"]), (Delete, [])])
@on_every_store
def test_a_settlement_that_the_store_refuses_once_is_not_lost(bus, monkeypatch, refused, left):
    bus.route(Plain, retry=Retry(max_retries=0))
    ran, commit, refusals = [], bus.store.commit, [StoreError("The disk is full.")]

    def flaky_commit(groups, **options):
        if refusals and isinstance(groups[0][0], refused):
            raise refusals.pop()
        return commit(groups, **options)

    @bus.handler
    def handle(message: Plain):
        ran.append(message)
        if left:
            sys.exit()

    bus.dispatch(Plain())
    monkeypatch.setattr(bus.store, "commit", flaky_commit)
    drain(bus)
    assert (len(ran), refusals) == (1, [])
    assert [row.state for row in stored(bus)] == left


def test_a_misspelt_queue_is_refused(bus):
    with pytest.raises(ConfigurationError, match="routes nothing to a queue"):
        Worker(bus)
    bus.route(Plain, queue="media")
    with pytest.raises(ConfigurationError, match="Did you mean media"):
        Worker(bus, WorkerOptions(queues=("Medai",)))
