"""The whole product under a SIGKILL: store, workers, collector and dashboard."""

import os
import signal

import httpx2

from support.demo import wait_for_link
from support.waiting import wait_until

APP = """
    import os, time
    from dataclasses import dataclass
    from buslens.bus import Bus
    from buslens.collector import Collector

    bus = Bus()
    Collector().attach(bus)
    handled = os.open("handled", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    @dataclass
    class Ping:
        n: int

    bus.route(Ping)

    @bus.handler
    def ping(message: Ping):
        os.write(handled, b"%d\\n" % message.n)
        if message.n == 7_000 and not os.path.islink("victim"):
            os.symlink(str(os.getpgrp()), "victim")
            time.sleep(600)
"""


def test_twenty_thousand_messages_through_two_workers_with_one_killed(project):
    project.write(APP)
    url, token = wait_for_link(project.start("dashboard", "--port", 0))
    workers = [project.start("worker", "app:bus", "--lease", 2) for _ in range(2)]
    wait_until(lambda: all("serves" in worker.log.read_text() for worker in workers))
    project.python("from app import *; bus.dispatch_many(map(Ping, range(20_000)))")
    victim = project.folder / "victim"
    wait_until(victim.is_symlink)
    os.killpg(int(os.readlink(victim)), signal.SIGKILL)

    with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
        wait_until(lambda: client.get("/api/stats").json()["states"]["succeeded"] == 20_000, timeout=90)
        assert client.get("/api/messages", params={"q": "-state:succeeded"}).json()["items"] == []
    assert set(map(int, project.lines("handled"))) == set(range(20_000))
    assert project.lines("handled").count("7000") == 2
