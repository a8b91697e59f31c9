"""Processes that share nothing but the server."""

import json
import os
import subprocess
import sys
import time

import pytest

from buslens.bus import Bus
from buslens.bus.workers.roster import live_workers
from support.buses import stored
from support.demo import start_demo
from support.project import Project
from support.servers import on_server_stores, on_stores
from support.waiting import wait_until

APP = """
    import json, os, time
    from dataclasses import dataclass

    real_time = time.time
    time.time = lambda: real_time() + float(os.environ.get("SKEW", 0))

    from buslens.bus import Bus, RateLimit

    bus = Bus()

    @dataclass
    class Call:
        n: int
        seconds: float = 0

    class Limited(Call): ...

    bus.route(Call)
    bus.route(Limited, limits=[RateLimit("api", 10, per=1)])

    @bus.handler
    def call(message: Call):
        with open("starts", "a") as lines:
            lines.write(json.dumps([real_time(), message.n]) + "\\n")
        time.sleep(message.seconds)
"""


@pytest.fixture
def hosts(tmp_path, bus):
    """Three workers in folders of their own, with clocks five minutes apart."""
    hosts = [Project(tmp_path / name) for name in "abc"]
    for host, skew in zip(hosts, (-300, 0, 300), strict=True):
        host.folder.mkdir()
        host.write(APP)
        host.start("worker", "app:bus", "--lease", 2, env={"SKEW": str(skew)})
    wait_until(lambda: len(live_workers(bus.store)) == 3)
    yield hosts
    for host in hosts:
        host.stop_all()


def starts_on(hosts):
    return sorted(json.loads(line) for host in hosts for line in host.lines("starts"))


@on_server_stores
def test_a_rate_limit_holds_across_hosts(hosts, bus):
    hosts[0].python("from app import *; bus.dispatch_many(Limited(n, 0.15) for n in range(40))")
    wait_until(lambda: not stored(bus))
    starts = starts_on(hosts)
    assert sorted(n for _, n in starts) == list(range(40))
    assert all(later - earlier >= 1 for (earlier, _), (later, _) in zip(starts, starts[10:], strict=False))
    assert all(host.lines("starts") for host in hosts)


@on_server_stores
def test_clocks_that_differ_start_nothing_early_and_steal_no_lease(hosts, bus, monkeypatch):
    monkeypatch.setenv("SKEW", "-300")
    sent_at = time.time()
    hosts[0].python("from app import *; bus.dispatch_many([Call(n, 2.5) for n in range(2)], delay=1.5)")
    wait_until(lambda: not stored(bus))
    starts = starts_on(hosts)
    assert sorted(n for _, n in starts) == [0, 1]
    assert starts[0][0] >= sent_at + 1.5


@on_stores("postgres", "pgbouncer", "redis")
def test_processes_start_together_on_a_new_store_and_forks_use_their_own_connections(project, bus):
    project.write(APP)
    script = """if True:
        import os, sys
        from app import *
        print(flush=True)
        sys.stdin.read()
        bus.dispatch(Call(0))
        child = os.fork()
        for n in range(25):
            bus.dispatch(Call(n))
        sys.exit(child and os.waitstatus_to_exitcode(os.wait()[1]))"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    senders = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(4)]
    for sender in senders:
        with sender.stdout:
            sender.stdout.readline()
    for sender in senders:
        sender.stdin.close()
    assert [sender.wait() for sender in senders] == [0] * 4
    assert [count.total for count in bus.store.counts()] == [len(stored(bus))] == [4 * 51]


@on_server_stores
def test_the_demo_keeps_to_a_store_of_its_own_and_removes_it(project, bus):
    demo = start_demo(project, ["--port", 0, "--bus", os.environ["BUSLENS_BUS"]])
    wait_until(lambda: "Ctrl-C" in demo.process.log.read_text())
    location = demo.process.log.read_text().partition("Its store is ")[2].split()[0]
    own = Bus(f"{os.environ['BUSLENS_BUS'].partition('?')[0]}?{location.partition('?')[2]}")
    wait_until(lambda: len(live_workers(own.store)) == 2)
    own.close()
    demo.process.terminate()
    assert demo.process.wait() == 0
    assert (own.store.exists(), bus.store.exists()) == (False, False)
    own.close()
