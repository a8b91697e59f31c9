"""Applications and handlers that fork."""

import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import grpc
import pytest

from benchmarks.servers import free_port
from buslens.collector import Collector
from support.buses import stored
from support.otlp import spans_in
from support.servers import on_every_store
from support.waiting import wait_until

APP = """
    import multiprocessing, os, signal, sqlite3, sys, time
    from dataclasses import dataclass
    from buslens.bus import Bus, Retry
    from buslens.collector import Collector

    bus = Bus()
    Collector().attach(bus)
    forking = multiprocessing.get_context("fork")

    @dataclass
    class Job:
        does: str = "nothing"

    bus.route(Job, retry=Retry(max_retries=0))

    def in_child(work):
        child = forking.Process(target=work)
        child.start()
        child.join()

    def sleep_after(started):
        started.set()
        time.sleep(600)

    @bus.handler
    def work(message: Job):
        outcome = ""
        match message.does:
            case "exit in a child":
                if not os.fork():
                    bus.dispatch(Job("follow"))
                    sys.exit(7)
                outcome = os.waitstatus_to_exitcode(os.wait()[1])
            case "terminate a child":
                child = forking.Process(target=sleep_after, args=[started := forking.Event()])
                child.start()
                started.wait()
                child.terminate()
                child.join()
                outcome = child.exitcode
            case "dispatch in a child":
                in_child(lambda: bus.dispatch(Job("follow"), after_current=True))
        with open("ran", "a") as lines:
            lines.write(f"{message.does} {outcome}".strip() + "\\n")
"""
SITE = """
    import os
    from app import Job, bus

    bus.dispatch(Job())

    def site(environ, start_response):
        bus.dispatch(Job())
        start_response("200 OK", [])
        return [str(os.getpid()).encode()]
"""


@on_every_store
def test_gunicorn_with_preload_loses_no_message_and_no_trace(project, bus):
    def request(_):
        with opener.open(f"http://127.0.0.1:{port}/", timeout=30) as answer:
            return answer.read()

    project.write(APP)
    project.write(SITE, "web.py")
    port, opener = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server = project.start(
        *("web:site", "--preload", "--workers", 4, "--bind", f"127.0.0.1:{port}"),
        program=Path(sys.executable).with_name("gunicorn"),
        env={"HOME": str(project.folder), "XDG_RUNTIME_DIR": str(project.folder)},
    )
    wait_until(lambda: server.log.read_text().count("Booting worker") == 4)
    with ThreadPoolExecutor(8) as clients:
        assert len(set(clients.map(request, range(200)))) > 1
    server.terminate()
    assert server.wait(60) == 0
    with closing(Collector()) as collector:
        traced = sorted(collector.traces.ids(""))
    assert (len(traced), traced) == (201, sorted(row.id for row in stored(bus)))


@pytest.mark.parametrize(
    ("does", "ran"),
    [
        ("exit in a child", ["exit in a child 7", "follow"]),
        ("terminate a child", ["terminate a child -15"]),
        ("dispatch in a child", ["dispatch in a child", "follow"]),
    ],
)
def test_a_handlers_child_is_no_worker_and_no_handler(project, bus, does, ran):
    project.write(APP)
    project.python(f"from app import *; bus.dispatch(Job({does!r}))")
    assert project.start("worker", "app:bus", "--burst").wait(20) == 0
    assert (project.lines("ran"), stored(bus)) == (ran, [])
    with closing(Collector()) as collector:
        assert collector.traces.count("") == collector.traces.count("state:succeeded") == len(ran)


def test_a_child_is_outside_its_parents_transaction(project, bus):
    project.write(APP)
    project.python("""
        from app import *
        with bus.transaction(sqlite3.connect("shop.db")):
            in_child(lambda: bus.dispatch(Job("child")))
            bus.dispatch(Job("parent"))
    """)
    assert [row.body for row in stored(bus)] == [b'{"does":"child"}', b'{"does":"parent"}']


@pytest.mark.parametrize("moment", ["during", "after"])
def test_children_forked_beside_a_grpc_export_go_on_exporting(project, monkeypatch, moment):
    arrived = []

    def export(body, context):
        (project.folder / "exporting").touch()
        if moment == "during":
            wait_until((project.folder / "forked").exists)
        arrived.extend(spans_in(body))
        return b""

    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    service = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService", methods
    )
    project.write(APP)
    project.write(
        f"""
        from app import *
        bus.dispatch(Job())
        traces = bus.observers[0].traces
        while not os.path.exists("exporting") or ({moment == "after"} and traces.health().export.waiting):
            time.sleep(0.01)
        for _ in range(3):
            if not os.fork():
                signal.alarm(40)
                # The parent has ended by then, so that only a child can export these.
                while not os.path.exists("orphaned"):
                    time.sleep(0.01)
                bus.dispatch_many([Job()] * 10)
                while not os.path.exists("done"):
                    time.sleep(0.01)
                open("ended", "a").write("child\\n")
                sys.exit()
        open("forked", "w").close()
        while traces.health().export.waiting:
            time.sleep(0.01)
        """,
        "forks.py",
    )
    with ThreadPoolExecutor(2) as pool:
        server = grpc.server(pool, [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            env = {
                "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
                "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            }
            parent = project.start("forks.py", program=sys.executable, env=env)
            assert parent.wait(30) == 0
            (project.folder / "orphaned").touch()
            wait_until(lambda: len({span.id for span in arrived}) == 31)
            (project.folder / "done").touch()
            wait_until(lambda: len(project.lines("ended")) == 3)
        finally:
            server.stop(0).wait()
    assert "skipping fork() handlers" not in parent.log.read_text()
    assert "failed: UNAVAILABLE" not in parent.log.read_text()


def test_a_child_that_leaves_one_handler_does_not_run_the_next(project):
    forks = """
    @bus.handler
    def fork(message: Job):
        if os.fork():
            os.wait()

    @bus.handler
    def work("""
    project.write(APP.replace("\n    @bus.handler\n    def work(", forks))
    project.python("from app import *; bus.dispatch(Job())")
    assert project.start("worker", "app:bus", "--burst").wait(20) == 0
    assert project.lines("ran") == ["nothing"]


def test_a_child_ends_though_its_sync_handler_shares_a_message_with_an_async_one(project):
    project.write(f"{APP}\n    @bus.handler\n    async def beside(message: Job): ...\n")
    project.python("from app import *; bus.dispatch(Job('exit in a child'))")
    assert project.start("worker", "app:bus", "--burst").wait(20) == 0
    assert project.lines("ran") == ["exit in a child 7", "follow"]


ORM_TRANSACTIONS = {
    "sqlalchemy": """
        from sqlalchemy import create_engine, orm, text
        sessions = orm.sessionmaker(create_engine("sqlite:///shop.db"))
        bus.follow(sessions)
        (session := sessions()).execute(text("SELECT 1"))
        roll_back = session.rollback
    """,
    "django": """
        from django.conf import settings
        from django.db import transaction
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        settings.configure(DATABASES={"default": database})
        bus.follow("default")
        (block := transaction.atomic()).__enter__()
        roll_back = lambda: block.__exit__(ValueError, None, None)
    """,
}


@pytest.mark.parametrize("library", ORM_TRANSACTIONS)
def test_a_child_neither_joins_nor_ends_its_parents_orm_transaction(project, bus, library):
    project.write(APP)
    printed = project.python(f"""
        from app import *
        from buslens.bus import signals
        signals.discarded.connect(lambda bus, event: print(event.envelope.message.does), weak=False)
        {ORM_TRANSACTIONS[library]}
        bus.dispatch(Job("parent"))
        if not os.fork():
            bus.dispatch(Job("child"))
            sys.exit()
        os.wait()
        roll_back()
    """)
    assert (printed.split(), [row.body for row in stored(bus)]) == (["parent"], [b'{"does":"child"}'])
