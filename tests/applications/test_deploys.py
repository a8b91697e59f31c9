"""Old and new code, running side by side."""

import os
import signal
from collections import Counter

from buslens.bus.workers.roster import live_workers
from support.buses import stored
from support.waiting import wait_until

APP = """
    import os, time
    from dataclasses import dataclass
    from buslens.bus import Bus, Context, Retry

    bus = Bus()

    def note(*words):
        with open("ran", "a") as file:
            file.write(" ".join(map(str, words)) + "\\n")

    @bus.message({message})
    @dataclass
    class {kind}:
        number: int

    bus.route({kind}, queue="jobs", retry=Retry(max_retries=3, delay=0.01))

    @bus.handler({handler})
    def {function}(message: {kind}):
        note("charge", message.number, "{release}")

    @bus.handler
    def notify(message: {kind}, context: Context):
        time.sleep(0.02)
        if context.attempt <= 2:
            raise ConnectionError
        note("notify", message.number, "{release}")
"""
OLD = {"release": "old", "kind": "Order", "message": "", "function": "bill", "handler": ""}
NEW = {
    "release": "new",
    "kind": "Purchase",
    "message": "aliases=['app.Order']",
    "function": "charge",
    "handler": "aliases=['app.bill']",
}


def test_through_a_rename_nothing_dies_and_no_finished_handler_repeats(project, bus):

    def deploy(release, workers, numbers):
        project.write(APP.format(**release))
        worker = project.start("worker", "app:bus", env={"PYTHONDONTWRITEBYTECODE": "1"})
        wait_until(lambda: len(live_workers(bus.store)) == workers)
        project.python(f"import app; app.bus.dispatch_many(map(app.{release['kind']}, {numbers}))")
        return worker

    old = deploy(OLD, 1, range(150))
    deploy(NEW, 2, range(150, 200))
    wait_until(lambda: sum(line.startswith("notify") for line in project.lines("ran")) >= 150, 90)
    old.terminate()
    wait_until(lambda: not stored(bus) or stored(bus, "dead"), 90)
    assert stored(bus) == []
    ran = [line.split() for line in project.lines("ran")]
    assert Counter(Counter((handler, number) for handler, number, _ in ran).values()) == {1: 400}
    by = {(handler, number): release for handler, number, release in ran}
    crossings = {(by["charge", str(number)], by["notify", str(number)]) for number in range(150)}
    assert {("old", "new"), ("new", "old")} <= crossings


def test_the_liveness_probe_follows_the_worker(project):
    project.write(APP.format(**OLD))
    assert "There is no" in project.buslens("alive", "beat").stderr
    worker = project.start("worker", "app:bus", "--heartbeat-file", "beat")
    first = wait_until(
        lambda: (project.folder / "beat").exists() and (project.folder / "beat").stat().st_mtime
    )
    wait_until(lambda: (project.folder / "beat").stat().st_mtime > first + 1)
    assert project.buslens("alive", "beat").returncode == 0
    os.killpg(worker.pid, signal.SIGSTOP)
    wait_until(lambda: "has been silent" in project.buslens("alive", "beat", "--within", "2s").stderr)
