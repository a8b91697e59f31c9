"""Servers that crash, go silent, come back empty, or lose a reply."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from buslens.bus import Bus, Chain, Retry, StoreError
from buslens.bus.servers import pool
from buslens.bus.stores import redis_link, server, store_at
from buslens.bus.workers import recovery
from support.buses import drain, listening, stored, working
from support.relay import Relay
from support.rows import insert, row
from support.servers import SERVER_STORES, started, unique_name
from support.waiting import wait_until


@dataclass(frozen=True)
class Ping:
    n: int
    fails: bool = False


@pytest.fixture(scope="module", params=SERVER_STORES)
def fragile(request):
    with started(SERVER_STORES[request.param]) as own:
        yield own


@pytest.fixture
def url(fragile):
    return f"{fragile.url}?{'prefix' if 'redis' in fragile.url else 'schema'}={unique_name()}"


@contextlib.contextmanager
def bus_at(url):
    with contextlib.closing(Bus(url)) as bus:
        bus.route(Ping, retry=Retry(max_retries=0))
        bus.ran = []

        @bus.handler
        def ping(message: Ping):
            bus.ran.append(message.n)
            if message.fails:
                raise ValueError

        yield bus


def assert_wakes(store, monkeypatch):
    """With polling turned off, and with the listener that was there before the outage."""
    monkeypatch.setattr(server, "LOOK_EVERY", 600)
    looked, look = threading.Event(), store._earliest_due
    monkeypatch.setattr(store, "_earliest_due", lambda queues: (look(queues), looked.set())[0])
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(store.wait, ["woken"], 20, threading.Event())
        assert looked.wait(20)
        insert(store, row("late", queue="woken"))
        assert waiting.result() is True


@pytest.mark.parametrize("outage", ["three crashes", "silence", "comes back empty"])
def test_work_resumes_unaided(fragile, url, outage, monkeypatch, caplog):
    monkeypatch.setattr(pool, "REPLY_TIMEOUT", 1.0)
    monkeypatch.setattr(redis_link, "REPLY_TIMEOUT", 1.0)
    with bus_at(url) as bus, bus_at(url) as sender, working(bus):
        sender.dispatch(Ping(1))
        sender.store.wait(["woken"], 0, threading.Event())
        wait_until(lambda: bus.ran and not stored(sender))
        kept = sender.dispatch(Ping(0), delay=600)
        if outage == "silence":
            fragile.freeze()
            try:
                with pytest.raises(StoreError, match=r"did not answer|Timeout"):
                    sender.store.counts()
                wait_until(lambda: "Trying again" in caplog.text)
            finally:
                fragile.thaw()
        else:
            for _ in range(3 if outage == "three crashes" else 1):
                fragile.restart(empty=outage == "comes back empty")
        sender.dispatch(Ping(2))
        wait_until(lambda: 2 in bus.ran)
        wait_until(lambda: [each.id for each in stored(sender)] == [kept.id] * (outage != "comes back empty"))
        assert_wakes(sender.store, monkeypatch)
    # A busy loop would have logged thousands.
    assert len(caplog.records) < 40


def test_a_supervised_worker_keeps_its_message_through_a_crash(fragile, url, project, monkeypatch):
    monkeypatch.setenv("BUSLENS_BUS", url)
    project.write("""
        import os, time
        from dataclasses import dataclass
        from buslens.bus import Bus

        bus = Bus()

        @dataclass
        class Slow: ...

        bus.route(Slow)

        @bus.handler
        def slow(message: Slow):
            with open("started", "a") as lines:
                lines.write("started\\n")
            while not os.path.exists("go"):
                time.sleep(0.01)
    """)
    project.python("from app import *; bus.dispatch(Slow())")
    worker = project.start("worker", "app:bus", "--lease", 1, "--processes", 2)
    with contextlib.closing(Bus()) as bus:
        wait_until(lambda: project.lines("started") and worker.log.read_text().count("serves") == 2)
        # A durable commit, so that the claim is on disk too.
        insert(bus.store, row("flush", state="dead"))
        [held] = stored(bus, "leased")
        fragile.kill()
        wait_until(lambda: "Trying again" in worker.log.read_text() and time.time() > held.due + 1)
        fragile.start()
        back_at = time.time()
        wait_until(lambda: stored(bus, "leased")[0].due > back_at + 3)
        assert [each.token for each in stored(bus, "leased")] == [held.token]
        (project.folder / "go").touch()
        wait_until(lambda: not stored(bus, "leased"))
    assert project.lines("started") == ["started"]


@pytest.fixture
def relay(url, monkeypatch):
    monkeypatch.setattr(recovery, "LOOK_FOR_STRAYS_EVERY", 0)
    with contextlib.closing(Relay(url)) as relay:
        yield relay
    assert relay.lost == 1


def test_a_claim_whose_reply_is_lost_goes_back_uncharged(relay, url):
    with bus_at(relay.url) as bus, listening(bus) as heard:
        # Redis must know the script already, or it would be its refusal that is lost.
        bus.store.claim("elsewhere", 1, "nobody", 1)
        bus.dispatch(Ping(1))
        relay.lose_reply_to(b'"lease_end"' if "redis" in url else b"AS taken")
        drain(bus)
        assert (bus.ran, stored(bus)) == ([1], [])
    assert [event.attempt.number for event in heard.events("message_handled")] == [1]


def test_an_acknowledgement_whose_reply_is_lost_counts_once(relay, caplog):
    with bus_at(relay.url) as bus, listening(bus) as heard:
        bus.dispatch(Chain(Ping(1), Ping(2)))
        relay.lose_reply_to(b'["delete",')
        drain(bus)
        assert (bus.ran, stored(bus)) == ([1, 2], [])
    handled = [event.envelope.id for event in heard.events("message_handled")]
    assert handled == [event.envelope.id for event in heard.events("sent")]
    assert "passed to another worker" not in caplog.text


def test_a_death_whose_reply_is_lost_counts_once(relay):
    with bus_at(relay.url) as bus, listening(bus) as heard:
        bus.dispatch(Chain(Ping(1, fails=True), on_error=Ping(2)))
        relay.lose_reply_to(b'["update",')
        drain(bus)
        assert (bus.ran, [each.deaths for each in stored(bus)]) == ([1, 2], [1])
    assert heard.names.count("message_dead_lettered") == 1


def test_a_dispatch_whose_reply_is_lost_raises_and_is_not_sent_twice(relay):
    with bus_at(relay.url) as bus:
        bus.dispatch(Ping(1))
        relay.lose_reply_to(b'{"n":2,')
        with pytest.raises(StoreError):
            bus.dispatch(Ping(2))
        bus.dispatch(Ping(3))
        drain(bus)
        assert bus.ran == [1, 2, 3]


def test_the_time_is_the_servers_and_is_seldom_asked(url, monkeypatch):
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 300)
    with contextlib.closing(store_at(url, time.time)) as store:
        assert store.now() == pytest.approx(real_time(), abs=30)
        monkeypatch.setattr(store, "_using", None)
        times = [store.now() for _ in range(1000)]
    assert times == sorted(times)
