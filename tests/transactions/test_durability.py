"""An outbox row goes only once the store has its message for good, and its receipt only after the row."""

import contextlib
import sqlite3
import subprocess

import psycopg
import pytest
import redis
from sqlalchemy import create_engine, event
from sqlalchemy.orm import sessionmaker

from benchmarks.servers import Postgres, Redis
from buslens.bus import Bus, StoreError
from buslens.bus.stores.redis_link import RedisLink
from buslens.bus.transactions import transaction
from buslens.bus.transactions.relay import RECEIPTS_SPACE
from buslens.bus.transactions.sweep import sweep_connection
from support.buses import drain, listening
from support.held import Mail, prepare, sent
from support.servers import started
from support.waiting import wait_until


def test_a_sweep_waits_for_redis_to_write_what_a_sender_has_relayed(tmp_path, monkeypatch):
    slow_disk = tmp_path / "slow_disk.so"
    source = "#include <unistd.h>\nint fdatasync(int file) { return usleep(600000); }"
    subprocess.run(["gcc", "-shared", "-o", slow_disk, "-xc", "-"], input=source, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(slow_disk))
    with (
        started(Redis) as server,
        contextlib.closing(prepare(Bus(server.url))) as bus,
        contextlib.closing(sqlite3.connect("shop.db")) as shop,
    ):
        with monkeypatch.context() as sender_still_waits, bus.transaction(shop):
            bus.dispatch(Mail(1))
            with redis.Redis.from_url(server.url) as client:
                wait_until(lambda: client.info("persistence")["aof_pending_bio_fsync"])
            sender_still_waits.setattr(RedisLink, "await_append", lambda *_: None)
        sweep_connection(bus, shop)
        server.restart()
        sweep_connection(bus, shop)
        assert sent(bus) == [1]


def test_a_database_that_commits_lazily_and_crashes_has_nothing_relayed_again(bus):
    with started(Postgres, "-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s") as server:
        bus.follow(server.url)
        with psycopg.connect(server.url, autocommit=True) as shop:
            with bus.transaction(shop):
                bus.dispatch(Mail(1))
            shop.execute("CHECKPOINT")
        drain(bus)
        server.restart()
        drain(bus)
    assert bus.ran == [1]


def test_a_django_database_without_autocommit_is_swept_once(project, bus, postgres_server, postgres_url):
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": postgres_url.rpartition("/")[2],
        "USER": "test",
        "HOST": "127.0.0.1",
        "PORT": postgres_server.port,
        "AUTOCOMMIT": False,
    }
    bus.follow(postgres_url)
    with psycopg.connect(postgres_url, autocommit=True) as shop:
        with bus.transaction(shop):
            bus.dispatch(Mail(1))
        project.python(f"""
            from django.conf import settings
            settings.configure(DATABASES={{"default": {database}}})
            import django.db
            from buslens.bus import Bus
            bus = Bus({bus.store.url!r})
            bus.follow("default")
            bus.transactions.sources[0].sweep(bus)
        """)
        assert shop.execute("SELECT * FROM buslens_outbox").fetchall() == []


@pytest.fixture
def dispatching_in(bus):
    """Commits Mail(1), while a hook of the application's dispatches Mail(2)."""
    engine = create_engine("sqlite:///shop.db")
    sessions = sessionmaker(engine)
    bus.follow(sessions)

    def commit(hook):
        event.listen(sessions, hook, lambda session: bus.dispatch(Mail(2)))
        with sessions.begin():
            bus.dispatch(Mail(1))

    yield commit
    engine.dispose()


@pytest.fixture
def failing_relay(monkeypatch):
    def fail(*arguments):
        raise StoreError("The store is down.")

    monkeypatch.setattr(transaction, "relay", fail)


@pytest.mark.parametrize("hook", ["before_commit", "after_commit"])
def test_what_a_sessions_hook_dispatches_leaves_no_receipt_behind(bus, dispatching_in, hook):
    dispatching_in(hook)
    drain(bus)
    assert (bus.ran, bus.store.records(RECEIPTS_SPACE)) == ([1, 2], [])


def test_what_a_hook_dispatches_before_the_commit_is_in_the_outbox(bus, dispatching_in, failing_relay):
    dispatching_in("before_commit")
    drain(bus)
    assert bus.ran == [1, 2]


def test_what_missed_the_outbox_is_not_said_to_wait_there(bus, dispatching_in, failing_relay, caplog):
    with listening(bus) as heard:
        dispatching_in("after_commit")
    assert [each.envelope.message for each in heard.events("discarded")] == [Mail(2)]
    assert [record.levelname for record in caplog.records] == ["WARNING", "ERROR"]
    drain(bus)
    assert bus.ran == [1]
