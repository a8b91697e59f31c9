"""URLs of servers, and what is said when one cannot be used. None of it repeats a password."""

import os
import socket
import sys
import time
import traceback
from contextlib import closing

import psycopg
import pytest

from benchmarks.servers import PASSWORD, free_port
from buslens.bus import ConfigurationError, StoreError
from buslens.bus.servers.address import Address
from buslens.bus.stores import postgres_link, redis_link, store_at
from support.servers import on_server_stores, unique_name
from support.waiting import wait_until


@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("postgres://ada:hunter2@db/shop", "postgresql://ada@db/shop"),
        (" PostgreSQL+psycopg://ada:hunter2@db:6432/shop\n", "postgresql://ada@db:6432/shop"),
        ("postgresql://a:1,b:2/shop?password=x@hunter2&schema=bus", "postgresql://a:1,b:2/shop?schema=bus"),
        ("postgresql://ada:a/b#c@hunter2?@[::1]/shop?sslmode=require", "postgresql://ada@[::1]/shop"),
        ("postgresql:///shop", "postgresql:///shop"),
        ("redis://cache", "redis://cache/0"),
        ("valkey://:hunter2@cache/2?prefix=shop", "redis://cache/2?prefix=shop"),
        ("rediss://ada:hunter2@cache?db=3&ssl_ca_certs=ca.pem", "rediss://ada@cache/3"),
    ],
)
def test_a_location_names_the_store_without_its_password(url, location):
    assert store_at(url, time.time).location == location


@pytest.mark.parametrize("typed", ["p@ss/w#rd?", "p%40ss%2Fw%23rd%3F"])
def test_a_password_may_be_pasted_or_escaped(typed):
    address = Address.read(f"redis://:{typed}@cache/0", "")
    assert (address.password, address.hosts) == ("p@ss/w#rd?", "cache")
    assert Address.read(address.url, "") == address


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://ada:hunter2/shop", "malformed"),
        ("postgresql:/ada:hunter2@db/shop", "malformed"),
        ("postgresql://ada:hunter2@db:99999/shop", "malformed"),
        ("postgresql://ada:hunter2@db/shop?shema=bus", "no option shema"),
        ("postgresql://ada:hunter2@db/shop?schema=a%22b", "letters, digits"),
        ("redis://:hunter2@cache/shop", "database's number"),
        ("redis://:hunter2@cache?prefx=a", "Use prefix"),
        ("redis://:hunter2@cache?prefix=a*", "letters, digits"),
        ("amqp://ada:hunter2@broker/", "transport beside the store"),
    ],
)
def test_a_wrong_url_gets_its_cure(url, advice):
    with pytest.raises(ConfigurationError, match=advice) as caught:
        store_at(url, time.time)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "library", "extra"),
    [("postgres://db/shop", "psycopg", "postgres"), ("redis://db", "redis", "redis")],
)
def test_a_missing_extra_names_its_install_command(url, library, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"buslens.bus.stores.{extra}", raising=False)
    with pytest.raises(ConfigurationError, match=rf"pip install 'buslens\[{extra}\]'"):
        store_at(url, time.time)


def refusal_of(url):
    with closing(store_at(url, time.time)) as store, pytest.raises(StoreError) as caught:
        store.open()
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert store.location in str(caught.value)
    return str(caught.value)


def test_a_wrong_password_is_named(postgres_server, redis_server):
    assert "password authentication failed" in refusal_of(postgres_server.url.replace("test@", "ada:secret@"))
    assert "refused the user name or password" in refusal_of(redis_server.url.replace(PASSWORD, "secret"))


@pytest.mark.parametrize("scheme", ["postgresql", "redis"])
def test_a_dead_or_silent_host_is_named(scheme, monkeypatch):
    assert "refused" in refusal_of(f"{scheme}://ada:secret@127.0.0.1:{free_port()}/0")
    monkeypatch.setitem(postgres_link.DEFAULTS, "connect_timeout", "2")
    monkeypatch.setattr(redis_link, "REPLY_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timeout" in refusal_of(f"{scheme}://ada:secret@127.0.0.1:{silent.getsockname()[1]}/0").lower()


def test_commands_name_a_server_that_is_away_and_still_read_the_traces(project, monkeypatch):
    monkeypatch.setenv("BUSLENS_BUS", f"redis://:secret@127.0.0.1:{free_port()}")
    project.python("""
        from dataclasses import dataclass
        from buslens.bus import Bus
        from buslens.collector import Collector

        @dataclass
        class Ping: ...

        bus = Bus()
        bus.message(Ping, allow_no_handler=True)
        Collector().attach(bus)
        bus.dispatch(Ping())
    """)
    assert "Ping" in project.buslens("messages").stdout
    for command in (["stats"], ["dashboard", "--port", 0], ["demo", "--bus", os.environ["BUSLENS_BUS"]]):
        [line] = project.buslens(*command).stderr.splitlines()
        assert "Connection refused" in line
        assert "secret" not in line


@on_server_stores
def test_a_command_does_not_make_a_store_that_is_not_there(project, bus):
    assert f"There is no store at {bus.store.location}" in project.buslens("stats").stderr
    assert not bus.store.exists()


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_no_command_shows_or_stores_the_password(project, empty_store_url, monkeypatch, kind):
    url = empty_store_url(kind)
    if kind == "postgres":
        role = unique_name()
        with psycopg.connect(url.partition("?")[0], autocommit=True) as connection:
            connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
            connection.execute(f"GRANT CREATE ON DATABASE postgres TO {role}")
        url = url.replace("test@", f"{role}:{PASSWORD}@")
    monkeypatch.setenv("BUSLENS_BUS", url)
    project.write("""
        from dataclasses import dataclass
        from buslens.bus import Bus, Unrecoverable
        from buslens.collector import Collector

        bus = Bus()
        Collector().attach(bus)

        @dataclass
        class Doomed: ...

        bus.route(Doomed)

        @bus.handler
        def fail(message: Doomed):
            raise Unrecoverable("no")
    """)
    dead = project.python("from app import *; print(bus.dispatch(Doomed()).id)")
    worker = project.buslens("worker", "app:bus", "--burst")
    assert worker.returncode == 0
    assert f"Store:  {store_at(url, time.time).location}" in worker.stdout
    dashboard = project.start("dashboard", "--port", 0)
    others = [project.buslens("doctor", "app:bus"), project.buslens("replay", "app:bus", dead)]
    assert "Unrecoverable" in others[1].stdout
    wait_until(lambda: "Dashboard" in dashboard.log.read_text())
    assert [done.args for done in (worker, *others) if PASSWORD in done.stdout + done.stderr] == []
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []
