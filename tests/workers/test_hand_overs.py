"""Processes killed on either side of a write lose nothing and double nothing."""

import importlib
import itertools
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import pytest

from buslens.bus import Bus, Chain
from support.buses import drain, listening, stored
from support.depot import ShipOrder
from support.servers import on_every_store

CHAIN_APP = """
    import os, signal
    from dataclasses import dataclass
    from buslens.bus import Bus, Chain, signals
    from buslens.bus.stores.contract import Delete

    bus = Bus()

    @dataclass
    class Step:
        name: str

    class Inline(Step): ...
    class Queued(Step): ...

    bus.route(Queued)

    def note(file, line):
        with open(file, "a") as lines:
            lines.write(line + "\\n")

    @bus.handler
    def step(message: Step):
        note("ran", message.name)
        if message.name == "a":
            bus.dispatch(Queued("follower"), after_current=True)

    passed = 0

    def gate():
        global passed
        passed += 1
        if passed == int(os.environ["KILL_AT"]) and not os.path.exists("killed"):
            note("killed", "")
            os.kill(os.getpid(), signal.SIGKILL)

    def gated_claim(*arguments, claim=bus.store.claim, **options):
        rows = claim(*arguments, **options)
        if rows:
            gate()
        return rows

    def gated_commit(groups, commit=bus.store.commit, **options):
        acknowledged = [change.id for group in groups for change in group if isinstance(change, Delete)]
        if acknowledged:
            gate()
        conflicts = commit(groups, **options)
        for message_id in acknowledged:
            note("acknowledged", message_id)
        if acknowledged:
            gate()
        return conflicts

    bus.store.claim, bus.store.commit = gated_claim, gated_commit
"""


@pytest.fixture
def chain_app(project, monkeypatch):
    """Imported here too, so that a dispatch takes no process of its own."""
    project.write(CHAIN_APP)
    monkeypatch.syspath_prepend(project.folder)
    with closing((app := importlib.import_module("app")).bus):
        yield app
    del sys.modules["app"]


@on_every_store
def test_a_worker_killed_around_every_write_of_a_chain(project, bus, chain_app, monkeypatch):
    for kill_at in itertools.count(1):
        for name in ("ran", "killed", "acknowledged"):
            (project.folder / name).unlink(missing_ok=True)
        monkeypatch.setenv("KILL_AT", str(kill_at))
        chain_app.bus.dispatch(Chain(chain_app.Queued("a"), chain_app.Inline("b"), chain_app.Queued("c")))
        assert project.start("worker", "app:bus", "--burst").wait() == 0
        ran = project.lines("ran")
        assert [name for name, _ in itertools.groupby(each for each in ran if each != "follower")] == list(
            "abc"
        )
        assert "follower" in ran
        # A run that was never acknowledged may repeat. No message is ever made twice.
        assert sorted(Counter(project.lines("acknowledged")).values()) == [1, 1, 1, 1]
        assert stored(bus) == []
        if not project.lines("killed"):
            break
    assert kill_at > 9


def test_a_step_keeps_its_id_when_a_servers_crash_undoes_the_acknowledgement_before_it():
    def ids_run_in(path):
        with closing(Bus(path)) as bus, listening(bus) as heard:
            bus.route(ShipOrder)

            @bus.handler
            def ship(message: ShipOrder): ...

            drain(bus)
        return [event.envelope.id for event in heard.events("message_handled")]

    with closing(Bus("bus.db")) as bus:
        bus.route(ShipOrder)
        bus.dispatch(Chain(*map(ShipOrder, range(3))))
    with closing(sqlite3.connect("bus.db")) as store, closing(sqlite3.connect("undone.db")) as undone:
        store.backup(undone)
    first = ids_run_in("bus.db")
    assert len(set(first)) == 3
    assert ids_run_in("undone.db") == first


SENDER = """
    import os, signal, sqlite3
    from dataclasses import dataclass
    from buslens.bus import Bus, Chain
    from buslens.bus.transactions import transaction

    URL = os.environ["DATABASE"]
    bus = Bus()

    @dataclass
    class Mail:
        n: int

    bus.route(Mail)

    @bus.handler
    def mail(message: Mail):
        with open("ran", "a") as lines:
            lines.write(f"{message.n}\\n")

    def dispatch():
        bus.dispatch(Mail(1))
        bus.dispatch(Chain(Mail(2), Mail(3)))

    def relay_or_die(*arguments, relay=transaction.relay):
        if os.environ["DIES"] == "after the relay":
            relay(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    transaction.relay = relay_or_die
"""
LIBRARIES = {
    "driver": """
    bus.follow(URL)
    if __name__ == "__main__":
        import psycopg
        with bus.transaction(sqlite3.connect("shop.db") if "sqlite" in URL else psycopg.connect(URL)):
            dispatch()
    """,
    "sqlalchemy": """
    from sqlalchemy import create_engine, orm
    Session = orm.sessionmaker(create_engine(URL.replace("postgresql", "postgresql+psycopg")))
    bus.follow(Session)
    if __name__ == "__main__":
        with Session.begin():
            dispatch()
    """,
    "sqlalchemy async": """
    import asyncio
    from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
    url = URL.replace("postgresql", "postgresql+psycopg").replace("sqlite", "sqlite+aiosqlite", 1)
    Session = async_sessionmaker(create_async_engine(url))
    bus.follow(Session)
    async def main():
        async with Session.begin():
            dispatch()
    if __name__ == "__main__":
        asyncio.run(main())
    """,
    "django": """
    import django.conf, django.db, urllib.parse
    url = urllib.parse.urlsplit(URL)
    database = {"ENGINE": "django.db.backends." + url.scheme.replace("sqlite", "sqlite3")}
    database |= {"NAME": url.path[1:], "HOST": url.hostname, "PORT": url.port, "USER": url.username}
    django.conf.settings.configure(DATABASES={"default": database})
    django.setup()
    bus.follow("default")
    if __name__ == "__main__":
        with django.db.transaction.atomic():
            dispatch()
    """,
}


@pytest.mark.parametrize(
    ("library", "database", "dies", "default_store"),
    [
        *itertools.product(LIBRARIES, ["sqlite", "postgres"], ["before the relay"], ["sqlite"]),
        *itertools.product(["driver"], ["sqlite"], ["after the relay"], ["sqlite", "postgres", "redis"]),
        ("driver", "postgres", "before the relay", "postgres"),
        ("driver", "postgres", "before the relay", "redis"),
    ],
    indirect=["default_store"],
)
def test_a_sender_killed_just_after_its_commit(project, bus, monkeypatch, request, library, database, dies):
    url = "sqlite:///shop.db" if database == "sqlite" else request.getfixturevalue("postgres_url")
    monkeypatch.setenv("DATABASE", url)
    monkeypatch.setenv("DIES", dies)
    project.write(SENDER + LIBRARIES[library])
    sender = project.start("app.py", program=sys.executable)
    assert sender.wait() == -signal.SIGKILL, sender.log.read_text()
    assert len(stored(bus)) == (2 if dies == "after the relay" else 0)
    done = project.buslens("worker", "app:bus", "--burst")
    assert (done.returncode, done.stderr, project.lines("ran")) == (0, "", ["1", "2", "3"])
    awaited = [bool(receipt.expires) for receipt in bus.store.records("receipts")]
    assert awaited == ([] if dies == "after the relay" else [True, True])


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_transaction_on_the_stores_own_database_needs_no_relay(project, monkeypatch, postgres_url, library):
    for name in ("DATABASE", "BUSLENS_BUS"):
        monkeypatch.setenv(name, postgres_url)
    monkeypatch.setenv("DIES", "before the relay")
    project.write(SENDER + LIBRARIES[library].replace("bus.follow(URL)", ""))
    sender = project.start("app.py", program=sys.executable)
    assert sender.wait() == -signal.SIGKILL, sender.log.read_text()
    with closing(Bus()) as bus:
        assert len(stored(bus)) == 2
    done = project.buslens("worker", "app:bus", "--burst")
    assert (done.returncode, done.stderr, project.lines("ran")) == (0, "", ["1", "2", "3"])
