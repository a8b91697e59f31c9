import asyncio
import contextlib
import sqlite3
import threading
from dataclasses import dataclass

import psycopg
import pytest
from hypothesis import given, settings

from buslens.bus import Bus, Chain, ConfigurationError, StoreError
from support.buses import drain, listening, stored
from support.held import Inline, Mail, Undo, blocks, check_against_model, prepare, sent
from support.servers import on_stores


@dataclass(frozen=True)
class Placed:
    pass


@pytest.fixture(params=["sqlite", "psycopg", "psycopg autocommit"])
def connection(request, bus):
    if request.param == "sqlite":
        connection = sqlite3.connect("shop.db")
        connection.row_factory = lambda cursor, row: {"odd": row}
    else:
        url = request.getfixturevalue("postgres_url")
        bus.follow(url)
        connection = psycopg.connect(
            url, autocommit="autocommit" in request.param, row_factory=psycopg.rows.dict_row
        )
    with contextlib.closing(connection):
        yield connection


@pytest.fixture
def shop():
    with contextlib.closing(sqlite3.connect("shop.db")) as connection:
        yield connection


def test_one_two_four(bus, connection):
    with listening(bus) as heard, bus.transaction(connection):
        connection.execute("CREATE TABLE orders (n INTEGER)")
        bus.dispatch(Mail(1))
        with bus.transaction(connection):
            bus.dispatch(Mail(2))
        with contextlib.suppress(Undo), bus.transaction(connection):
            connection.execute("INSERT INTO orders VALUES (3)")
            bus.dispatch(Mail(3))
            raise Undo
        bus.dispatch(Mail(4))
        assert stored(bus) == []
    assert sent(bus) == [1, 2, 4]
    assert connection.execute("SELECT * FROM orders").fetchall() == []
    assert [event.reason for event in heard.events("discarded")] == ["its savepoint rolled back"]
    assert [name for name in heard.names if name != "discarded"] == ["dispatched", "held"] * 4 + [
        "released",
        "sent",
    ] * 3
    # The sweep meets the same rows, before and after they have run.
    drain(bus)
    drain(bus)
    assert bus.ran == [1, 2, 4]
    assert connection.execute("SELECT * FROM buslens_outbox").fetchall() == []


def test_random_trees_of_savepoints_match_the_model(bus, connection):
    @settings(max_examples=60)
    @given(blocks)
    def check(block):
        check_against_model(bus, block, lambda depth: bus.transaction(connection))

    check()


def test_a_savepoint_rolled_back_by_hand_takes_its_messages_along(bus, connection):
    with bus.transaction(connection):
        connection.execute("SAVEPOINT mine")
        bus.dispatch(Mail(1))
        connection.execute("ROLLBACK TO SAVEPOINT mine")
        bus.dispatch(Mail(2))
    drain(bus)
    assert bus.ran == [2]


def test_a_commit_that_fails_discards(bus, shop):
    shop.executescript("""
        PRAGMA foreign_keys = ON;
        CREATE TABLE shows (id INTEGER PRIMARY KEY);
        CREATE TABLE episodes (show REFERENCES shows DEFERRABLE INITIALLY DEFERRED);
    """)
    with pytest.raises(sqlite3.IntegrityError), bus.transaction(shop):  # noqa: PT012
        shop.execute("INSERT INTO episodes VALUES (7)")
        bus.dispatch(Mail(1))
    drain(bus)
    assert (bus.ran, shop.in_transaction) == ([], False)


def test_a_failed_postgres_transaction_is_not_taken_for_a_commit(bus, postgres_url):
    bus.follow(postgres_url)
    refused = pytest.raises(psycopg.errors.InFailedSqlTransaction)
    with psycopg.connect(postgres_url) as connection, refused, bus.transaction(connection):
        bus.dispatch(Inline(1), after_commit=True)
        with contextlib.suppress(psycopg.Error):
            connection.execute("SELECT * FROM absent")
    assert bus.ran == []


def test_an_async_connection(bus, postgres_url):
    bus.follow(postgres_url)

    async def request():
        async with (
            await psycopg.AsyncConnection.connect(postgres_url) as connection,
            bus.transaction(connection),
        ):
            await bus.dispatch_async(Mail(1))
            bus.dispatch(Mail(2))
            with contextlib.suppress(Undo):
                async with bus.transaction(connection):
                    await bus.dispatch_async(Mail(3))
                    raise Undo
            assert stored(bus) == []

    asyncio.run(request())
    assert sent(bus) == [1, 2]


def test_when_the_store_is_down_after_the_commit_the_sweep_delivers(bus, shop, monkeypatch, caplog):
    def down(*_):
        raise StoreError("The store is down.")

    with monkeypatch.context() as outage, bus.transaction(shop):
        bus.dispatch(Mail(1))
        outage.setattr(bus.store, "commit", down)
    assert "stay in the outbox" in caplog.text
    drain(bus)
    assert bus.ran == [1]


def test_two_buses_on_one_database_keep_their_own_messages(bus, shop):
    with contextlib.closing(prepare(Bus("sqlite:///other.db"))) as other:
        for each, n in ((bus, 1), (other, 2)):
            with each.transaction(shop):
                each.dispatch(Mail(n))
        drain(other)
        drain(bus)
    assert (bus.ran, other.ran) == ([1], [2])


def test_after_commit_by_type_and_by_call(bus, shop):
    bus.message(Inline, after_commit=True)
    with bus.transaction(shop):
        bus.dispatch(Inline(1))
        bus.dispatch(Inline(2), after_commit=False)
        bus.dispatch(Mail(3), after_commit=False)
        assert (bus.ran, sent(bus)) == ([2], [3])
    assert bus.ran == [2, 1]
    bus.dispatch(Inline(4))
    assert bus.ran == [2, 1, 4]


@pytest.mark.parametrize(("commits", "ran"), [(True, ["now", "end", "later"]), (False, ["now", "end"])])
def test_after_commit_by_handler(bus, shop, commits, ran):
    @bus.handler(after_commit=True)
    def later(message: Placed):
        bus.ran.append("later")

    @bus.handler
    def now(message: Placed):
        bus.ran.append("now")

    with contextlib.suppress(Undo), bus.transaction(shop):
        bus.dispatch(Placed())
        bus.ran.append("end")
        if not commits:
            raise Undo
    assert bus.ran == ran


def test_a_failure_after_the_commit_stops_no_other_message(bus, shop):
    @bus.handler(after_commit=True)
    def fails(message: Placed):
        raise OSError("after the commit")

    with pytest.raises(OSError, match="after the commit"), bus.transaction(shop):
        bus.dispatch_many([Placed(), Mail(1)])
    assert sent(bus) == [1]


def test_after_current_inside_a_transaction_needs_both_to_succeed(bus, shop):
    @bus.handler
    def place(message: Placed):
        with contextlib.suppress(Undo), bus.transaction(shop):
            bus.dispatch(Mail(1), after_current=True)
            raise Undo
        bus.dispatch(Mail(2), after_current=True)

    with bus.transaction(shop):
        bus.dispatch(Placed())
        assert sent(bus) == []
    assert sent(bus) == [2]


def test_threads_and_tasks_never_see_each_others_transactions(bus, shop):
    @bus.handler
    def place(message: Placed):
        bus.dispatch(Mail(4))

    async def other_task():
        await bus.dispatch_async(Mail(1))

    async def request():
        async with bus.transaction(shop):
            await asyncio.create_task(other_task())
            await asyncio.to_thread(bus.dispatch, Mail(2))
            # These two are this task's own dispatches, wherever they happen to run.
            await asyncio.gather(bus.dispatch_async(Mail(3)), bus.dispatch_async(Placed()))
            raise Undo

    with pytest.raises(Undo):
        asyncio.run(request())
    assert sent(bus) == [1, 2]


def test_a_connection_cannot_be_shared_between_threads(bus):
    refusals = []

    def intrude():
        with pytest.raises(ConfigurationError, match="another thread's") as refusal, bus.transaction(shared):
            pass
        refusals.append(refusal)

    with (
        contextlib.closing(sqlite3.connect("shop.db", check_same_thread=False)) as shared,
        bus.transaction(shared),
    ):
        thread = threading.Thread(target=intrude)
        thread.start()
        thread.join()
    assert len(refusals) == 1


@pytest.mark.parametrize(
    ("path", "said"), [(":memory:", "No worker could sweep"), (".buslens/bus.db", "own store")]
)
@on_stores("sqlite")
def test_a_sqlite_database_that_cannot_work_is_refused(bus, path, said):
    bus.store.open()
    with (
        contextlib.closing(sqlite3.connect(path)) as connection,
        pytest.raises(ConfigurationError, match=said),
    ):
        bus.transaction(connection).__enter__()


def test_other_connections_are_refused(bus, postgres_url):
    with pytest.raises(
        ConfigurationError, match=r"takes a sqlite3 or psycopg 3 connection, not a builtins\.str"
    ):
        bus.transaction("shop.db")
    with psycopg.connect(postgres_url) as connection, pytest.raises(ConfigurationError, match=r"bus\.follow"):
        bus.transaction(connection).__enter__()
    with pytest.raises(ConfigurationError, match="not in mysql"):
        bus.follow("mysql+pymysql://host/shop")


def test_a_chain_waits_behind_an_inline_step_that_is_held(bus, shop):
    bus.message(Placed, after_commit=True, allow_no_handler=True)
    with bus.transaction(shop):
        bus.dispatch(Chain(Inline(1), Placed(), Inline(2)))
        assert bus.ran == [1]
    assert bus.ran == [1, 2]
