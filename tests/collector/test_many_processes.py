import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from buslens.bus import journal
from support.waiting import wait_until

APP = """
    import os, signal
    from dataclasses import dataclass
    from buslens.bus import Bus, signals
    from buslens.collector import Collector

    @dataclass
    class Job:
        n: int

    @dataclass
    class Call:
        n: int

    bus = Bus()
    collector = Collector()
    collector.attach(bus)
    bus.route(Job, queue="jobs")

    @bus.handler
    def work(message: Job | Call):
        pass

    def call(count):
        for n in range(count):
            bus.dispatch(Call(n))
"""


@pytest.fixture(autouse=True)
def app(project):
    project.write(APP)


def test_processes_that_start_together_on_a_new_file_lose_nothing_at_exit(project, collector):
    processes = [project.start("-c", "import app; app.call(500)", program=sys.executable) for _ in range(6)]
    assert [(process.wait(), process.log.read_text()) for process in processes] == [(0, "")] * 6
    assert collector.traces.state_counts()["succeeded"] == 3000


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_children_record_their_own_and_not_their_parents(project, collector, method):
    project.python(f"""
        import multiprocessing, app
        app.call(1)
        context = multiprocessing.get_context("{method}")
        children = [context.Process(target=app.call, args=[50]) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        app.call(1)
    """)
    assert collector.traces.state_counts()["succeeded"] == 152
    with closing(sqlite3.connect(collector.location)) as connection:
        counts = connection.execute(
            "SELECT count(DISTINCT producer), count(DISTINCT producer || sequence) FROM events"
        )
        assert counts.fetchone() == (4, 304)


def test_exit_gives_up_on_a_locked_file_and_says_so(project, collector):
    collector.traces.health()
    with closing(sqlite3.connect(collector.location, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        process = project.start("-c", "import app; app.call(1)", program=sys.executable)
        assert process.wait() == 0
    assert "2 events were not recorded" in process.log.read_text()


def test_a_worker_killed_just_after_an_acknowledgement_leaves_its_messages_succeeded(project, bus, collector):
    project.python("import app; app.bus.dispatch_many([app.Job(n) for n in range(500)])")
    killed = project.start(
        "-c",
        "import app, os; from buslens.bus.workers import Worker, WorkerOptions\n"
        "die = lambda bus, event: event.envelope.message.n > 100 and os.kill(os.getpid(), 9)\n"
        "app.signals.message_handled.connect(die)\n"
        "Worker(app.bus, WorkerOptions(queues=('jobs',))).run()",
        program=sys.executable,
    )
    assert killed.wait() == -signal.SIGKILL
    handled = 500 - sum(count.total for count in bus.store.counts())
    assert collector.traces.state_counts()["succeeded"] < handled

    collector.start_duties()
    wait_until(lambda: collector.traces.state_counts()["succeeded"] == handled)
    wait_until(lambda: not bus.store.records(journal.SPACE))
    assert collector.traces.messages("state:succeeded payload.n:101").items[0].worker.count(str(killed.pid))
