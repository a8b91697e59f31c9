import asyncio
import contextlib
import sqlite3
import threading
from datetime import timedelta

import pytest

from buslens.bus import Chain
from buslens.bus.testing import Harness
from buslens.collector import Collector
from support.held import Inline, Mail, Undo, prepare


@pytest.fixture
def harness(bus):
    with Harness(prepare(bus)) as harness:
        yield harness


def test_it_lists_what_really_went_out_and_leaves_no_file(bus, harness, tmp_path):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        with contextlib.suppress(Undo), bus.transaction(connection):
            bus.dispatch(Mail(1))
            raise Undo
        with bus.transaction(connection):
            bus.dispatch(Mail(2))
            bus.dispatch(Inline(3))
    assert harness.dispatched() == [Inline(3), Mail(2)]
    assert harness.dispatched(Mail) == harness.queued() == [Mail(2)]
    assert list(tmp_path.iterdir()) == []


def test_drain_runs_whole_chains_on_this_thread(bus, harness):
    threads = set()

    @bus.handler
    def where(message: Mail):
        threads.add(threading.current_thread())

    bus.dispatch(Chain(Mail(1), Inline(2), Mail(3)))
    harness.drain()
    assert harness.dispatched() == [Mail(1), Inline(2), Mail(3)]
    assert (bus.ran, threads, harness.queued()) == ([1, 2, 3], {threading.current_thread()}, [])


def test_the_clock_brings_delays_and_retries_due_and_a_dead_letter_is_raised(bus, harness):
    @bus.handler
    def fails(message: Mail):
        raise OSError("no route to the mail server")

    bus.dispatch(Mail(1), delay=timedelta(days=1))
    harness.drain()
    assert bus.ran == []
    for _ in range(3):
        harness.advance(timedelta(days=1))
        harness.drain()
    harness.advance(60)
    with pytest.raises(OSError, match="mail server"):
        harness.drain()
    assert (bus.ran, harness.dead_letters()) == ([1], [Mail(1)])


def test_drain_async_runs_handlers_on_the_tests_loop(bus, harness):
    loops = []

    @bus.handler
    async def where(message: Mail):
        loops.append(asyncio.get_running_loop())

    async def test():
        await bus.dispatch_async(Mail(1))
        await harness.drain_async()
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(test())


def test_the_bus_gets_its_own_store_back(bus):
    store = bus.store
    with Harness(bus):
        assert bus.store is not store
    assert bus.store is store


def test_a_tests_messages_stay_out_of_the_history(bus, tmp_path):
    with contextlib.closing(Collector()) as collector:
        collector.attach(prepare(bus))
        with Harness(bus) as harness:
            bus.dispatch(Mail(1))
            harness.drain()
        collector.flush()
        assert (bus.ran, list(tmp_path.iterdir())) == ([1], [])
        afterwards = bus.dispatch(Inline(2))
        collector.flush()
        assert [each.id for each in collector.traces.messages().items] == [afterwards.id]
