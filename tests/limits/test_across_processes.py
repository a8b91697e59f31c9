"""Four worker processes, with start times logged by the handlers themselves."""

import json
import os
import signal
import time

import pytest

from buslens.bus.limits.inspection import find_key, place_in_line
from buslens.bus.workers.roster import live_workers
from support.buses import stored
from support.waiting import wait_until

APP = """
    import json, os, time
    from dataclasses import dataclass
    from buslens.bus import Bus, ConcurrencyLimit, Context, RateLimit, Retry

    bus = Bus()

    @dataclass
    class Call:
        n: int
        tenant: str = "acme"
        seconds: float = 0

    class Exclusive(Call): ...

    by_tenant = lambda call: call.tenant
    bus.route(Call, retry=Retry(max_retries=0), limits=[RateLimit("api", 5, per=1, key=by_tenant)])
    bus.route(Exclusive, limits=[ConcurrencyLimit("account", 1, key=by_tenant)])

    @bus.handler
    def call(message: Call, context: Context):
        def note(name, at):
            with open(name, "a") as lines:
                lines.write(json.dumps([at, message.n, context.attempt, os.getpid()]) + "\\n")

        note("starts", time.time())
        time.sleep(message.seconds if context.attempt == 1 else 0)
        note("ends", time.time())
"""


@pytest.fixture
def app(project, bus):
    project.write(APP)
    project.start("worker", "app:bus", "--processes", 4)
    wait_until(lambda: len(live_workers(bus.store)) == 4)
    project.send = lambda messages: project.python(f"from app import *; bus.dispatch_many({messages})")
    project.log = lambda name: sorted(json.loads(line) for line in project.lines(name))
    return project


def test_a_hundred_messages_at_five_a_second(app, bus):
    app.send("map(Call, range(100))")
    wait_until(lambda: len(app.lines("starts")) >= 7)
    watched = stored(bus, "ready")[-3]
    asked_at, place = time.time(), place_in_line(bus.store, watched)
    wait_until(lambda: len(app.lines("starts")) == 100, timeout=90)
    starts = app.log("starts")
    times = [at for at, *_ in starts]
    assert all(later - earlier >= 1 for earlier, later in zip(times, times[5:], strict=False))
    assert {attempt for _, _, attempt, _ in starts} == {1}
    # Those admitted in one window race each other into their handlers.
    assert all(abs(n - index) < 5 for index, (_, n, _, _) in enumerate(starts))
    [real] = [at for at, n, _, _ in starts if n == 97]
    assert place.expected_at - asked_at == pytest.approx(real - asked_at, rel=0.1)


def test_ten_thousand_waiting_on_one_key_do_not_go_before_another_key(app, bus):
    app.send("[*map(Call, range(10_000)), Call(-1, 'other')]")
    wait_until(lambda: -1 in [n for _, n, _, _ in app.log("starts")])
    assert find_key(bus.store, "api", "acme").waiting > 9800


def test_messages_of_one_key_never_overlap_and_start_in_order(app):
    app.send("Exclusive(n, 'ab'[n % 2], 0.02) for n in range(60)")
    wait_until(lambda: len(app.lines("ends")) == 60)
    for parity in (0, 1):
        events = sorted(
            (at, n) for name in ("starts", "ends") for at, n, _, _ in app.log(name) if n % 2 == parity
        )
        assert [n for _, n in events] == [n for n in range(parity, 60, 2) for _ in ("start", "end")]


def test_a_killed_worker_frees_its_slot(app, bus):
    app.send("[Exclusive(1, seconds=600), Exclusive(2)]")
    [(_, _, _, pid)] = wait_until(lambda: app.log("starts"))
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: stored(bus) == [], timeout=20)
    assert sorted(n for _, n, _, _ in app.log("ends")) == [1, 2]
