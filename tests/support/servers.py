"""Servers of the tests' own. A test that stops or reconfigures one starts it itself, with `started`."""

import uuid
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from benchmarks.servers import MissingProgram, PgBouncer, Postgres, RabbitMQ, Redis

SERVER_STORES = {"postgres": partial(Postgres, "-F"), "redis": Redis}


@contextmanager
def started(kind, *arguments):
    with ExitStack() as stack:
        try:
            server = stack.enter_context(kind(*arguments))
        except MissingProgram as error:
            pytest.skip(str(error))
        yield server


def unique_name():
    return f"test_{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def postgres_server():
    with started(SERVER_STORES["postgres"]) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer_server(postgres_server):
    with started(PgBouncer, postgres_server) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with started(Redis) as server:
        yield server


@pytest.fixture(scope="session")
def rabbitmq_server():
    with started(RabbitMQ, "max_message_size = 1000000") as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database."""
    import psycopg

    name = unique_name()
    with psycopg.connect(postgres_server.url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server.url.rpartition('/')[0]}/{name}"


@pytest.fixture
def empty_store_url(request, tmp_path):
    """`empty_store_url(kind)`, on the session's server of that kind."""

    def url_of(kind):
        if kind == "sqlite":
            return f"sqlite:///{tmp_path}/bus.db"
        option = "prefix" if kind == "redis" else "schema"
        return f"{request.getfixturevalue(f'{kind}_server').url}?{option}={unique_name()}"

    return url_of


@pytest.fixture(autouse=True)
def default_store(request, own_folder, empty_store_url, monkeypatch):
    """The kind of store that `Bus()` opens, here and in every process that the test starts.

    `on_stores` chooses it for a test, and --store for all the others.
    """
    kind = getattr(request, "param", None) or request.config.getoption("--store")
    if kind != "sqlite":
        monkeypatch.setenv("BUSLENS_BUS", empty_store_url(kind))
    return kind


def on_stores(*kinds):
    return pytest.mark.parametrize("default_store", kinds, indirect=True)


on_every_store = on_stores("sqlite", *SERVER_STORES)
on_server_stores = on_stores(*SERVER_STORES)
