import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psycopg
import pytest
from hypothesis import given, settings

from buslens.bus import Bus, Deduplicate, StoreError
from buslens.bus.stores import postgres, store_at
from buslens.bus.stores.contract import Delete, Drop, Put, Record, Renew, moved
from buslens.bus.transactions import transaction
from support.buses import drain, listening, stored
from support.held import Mail, Undo, blocks, check_against_model, prepare, sent
from support.rows import ids, insert, row
from support.servers import SERVER_STORES, started, unique_name
from support.waiting import wait_until


@dataclass(frozen=True)
class Once:
    n: int


@pytest.fixture
def database(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture(params=["direct", "pgbouncer"])
def url(request, postgres_url):
    if request.param == "direct":
        return postgres_url
    pooler = request.getfixturevalue("pgbouncer_server")
    return f"{pooler.url.rpartition('/')[0]}/{postgres_url.rpartition('/')[2]}"


@pytest.fixture
def bus(url):
    with contextlib.closing(prepare(Bus(url))) as bus:
        bus.route(Once, limits=[Deduplicate("once", key=lambda message: message.n)])
        bus.message(Once, allow_no_handler=True)
        yield bus


@pytest.fixture
def shop(url):
    with contextlib.closing(psycopg.connect(url, prepare_threshold=None)) as connection:
        yield connection


def test_the_applications_transaction_writes_the_messages_itself(bus, shop, database):
    with listening(bus) as heard, bus.transaction(shop):
        bus.dispatch(Mail(1))
        shop.execute("SAVEPOINT mine")
        bus.dispatch(Mail(2))
        shop.execute("ROLLBACK TO SAVEPOINT mine")
        bus.dispatch(Mail(3))
        assert shop.execute("SELECT count(*) FROM buslens.messages").fetchone() == (2,)
        assert stored(bus) == []
    assert sent(bus) == [1, 3]
    assert [event.envelope.message.n for event in heard.events("sent")] == [1, 3]
    assert [event.envelope.message.n for event in heard.events("discarded")] == [2]
    assert database.execute("SELECT to_regclass('buslens_outbox')").fetchone() == (None,)


def test_random_trees_of_savepoints_match_the_model(bus, shop):
    @settings(max_examples=30)
    @given(blocks)
    def check(block):
        check_against_model(bus, block, lambda depth: bus.transaction(shop))

    check()


@pytest.mark.parametrize("sender_dies", [False, True])
def test_a_deduplicated_message_keeps_its_place_in_a_transaction(bus, shop, monkeypatch, sender_dies):
    with monkeypatch.context() as patch, bus.transaction(shop):
        if sender_dies:
            patch.setattr(transaction, "relay", lambda *_: None)
        for message in (Mail(1), Once(2), Once(2), Mail(3)):
            bus.dispatch(message)
    assert sent(bus) == ([1] if sender_dies else [1, 2, 3])
    with listening(bus) as heard:
        drain(bus)
    assert [event.envelope.message.n for event in heard.events("message_handled")] == [1, 2, 3]


def test_an_open_transaction_holds_up_no_worker_or_sender(bus, shop):
    with contextlib.suppress(Undo), bus.transaction(shop):
        bus.dispatch_many([Mail(1), Once(2)])
        bus.dispatch_many([Mail(3), Once(2)], after_commit=False)
        drain(bus)
        raise Undo
    assert (bus.ran, stored(bus)) == ([3], [])


def test_a_claim_skips_a_row_that_is_locked(store, shop):
    insert(store, row("a"), row("b"))
    shop.execute("SELECT FROM buslens.messages WHERE id = 'a' FOR UPDATE")
    assert ids(store.claim("q", 9, "w", 30)) == ["b"]


def test_guards_hold_under_a_stricter_default_isolation(store, database):
    database.execute(
        f"ALTER DATABASE {database.info.dbname} SET default_transaction_isolation = serializable"
    )

    def take(_):
        return [n for n in range(40) if not store.commit([[Put(Record("s", str(n), b""), 0)]])]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(n for won in pool.map(take, range(4)) for n in won) == list(range(40))


def test_only_a_durable_commit_waits_for_the_disk(store, database):
    store.open()
    database.execute("""
        CREATE TABLE seen (n serial, setting text);
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO seen (setting) VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON buslens.messages
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION see()""")
    insert(store, row("a"))
    [claimed] = store.claim("q", 1, "w", 30)
    store.commit([[Delete("a", claimed.token)]], durable=False)
    insert(store, row("b"))
    assert [each for (each,) in database.execute("SELECT setting FROM seen ORDER BY n")] == [
        "on",
        "off",
        "off",
        "on",
    ]


def test_a_pooler_is_left_no_settings_statements_or_channels(url, store, shop):
    insert(store, row("a"))
    for _ in range(5):
        store.wait(["q"], 0, threading.Event())
    left = """
        SELECT current_setting('enable_seqscan'), (SELECT count(*) FROM pg_listening_channels()),
            (SELECT count(*) FROM pg_prepared_statements)"""
    shop.autocommit = True
    assert {shop.execute(left).fetchone() for _ in range(6)} == {("on", 0, 0)}


def test_churn_sets_off_a_vacuum_and_tallies_stay_few(store, database, monkeypatch):
    monkeypatch.setattr(postgres, "VACUUM_EVERY", 30)
    for n in range(30):
        insert(store, row(n))
        store.claim("q", 1, "w", 30)
    vacuumed = "SELECT FROM pg_class WHERE oid = 'buslens.messages'::regclass AND reltuples = 30"
    wait_until(lambda: database.execute(vacuumed).rowcount)
    assert database.execute("SELECT change, state FROM buslens.tallies").fetchall() == [(30, "leased")]


@pytest.mark.parametrize("url", ["direct"], indirect=True)
@pytest.mark.parametrize("rows_when_analysed", [0, 2])
def test_plans_made_on_an_empty_table_do_not_read_a_backlog(store, database, rows_when_analysed):
    def use_everything():
        [claimed] = store.claim("q", 1, "w", 30)
        [parked] = store.rows(state="ready", queue="q", lane="key")
        record = Record("s", "k", b"")
        changes = [
            Renew("w", 1.0),
            moved(claimed, state="ready"),
            moved(parked),
            Put(record, 0),
            Drop("s", "k"),
        ]
        assert store.commit([changes, [Delete("absent", "")]]) == {1}
        store.rows(ids=["a"]), store.rows(limit=1), store.rows(owner="w"), store.counts(lane="key")
        store.records("s", limit=1), store.records("s", keys=["k"]), store.expire()

    def rows_read():
        store.borrow(lambda connection: connection.execute("SELECT pg_stat_force_next_flush()"))
        total = """
            SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class
            WHERE relnamespace = 'buslens'::regnamespace"""
        return database.execute(total).fetchone()[0]

    store.open()
    for table in ("messages", "records"):
        database.execute(f"ALTER TABLE buslens.{table} SET (autovacuum_enabled = off)")
    first = [row("a"), row("b", lane="key")]
    insert(store, *first[:rows_when_analysed])
    store.commit([[Put(Record("s", f"first {n}", b"")) for n in range(rows_when_analysed)]])
    database.execute("VACUUM ANALYZE")
    insert(store, *first[rows_when_analysed:])
    for _ in range(12):
        use_everything()
    insert(store, *(row(n, due=1.0, lane=str(n) * (n % 2)) for n in range(5000)))
    store.commit([[Put(Record("s", str(n), b"")) for n in range(5000)]])
    before = rows_read()
    use_everything()
    assert 0 < rows_read() - before < 1000


def test_a_dropped_schema_is_made_again_and_a_newer_one_is_refused(url, store, database):
    insert(store, row("a"))
    database.execute("DROP SCHEMA buslens CASCADE")
    insert(store, row("b"))
    assert ids(store.rows()) == ["b"]
    database.execute("INSERT INTO buslens.buslens_migrations VALUES ('next')")
    with pytest.raises(StoreError, match="newer version"):
        store_at(url, time.time).open()


def test_a_role_needs_only_a_schema_of_its_own(postgres_url, database):
    role = unique_name()
    database.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'p@ss/word'; CREATE SCHEMA bus AUTHORIZATION {role}")
    url = postgres_url.replace("test@", f"{role}:p@ss/word@")
    with pytest.raises(StoreError, match="permission denied for database"):
        store_at(url, time.time).open()
    with contextlib.closing(store_at(f"{url}?schema=bus", time.time)) as store:
        insert(store, row("a"))


def test_settings_that_lose_messages_are_risks(postgres_url, database):
    database.execute(f"ALTER DATABASE {database.info.dbname} SET synchronous_commit = off")
    with contextlib.closing(store_at(postgres_url, time.time)) as store:
        assert [(risk.setting, risk.is_grave) for risk in store.risks()] == [
            ("fsync", True),
            ("synchronous_commit", False),
        ]


@pytest.mark.parametrize("url", ["direct"], indirect=True)
def test_it_works_in_a_database_that_publishes_all_its_tables(bus, database):
    database.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    bus.dispatch_many([Mail(1), Once(2)])
    bus.store.expire()
    drain(bus)
    assert (bus.ran, stored(bus)) == ([1], [])


def test_a_standby_that_is_listed_first_is_passed_over(postgres_url):
    with started(SERVER_STORES["postgres"]) as standby:
        (standby.folder / "data/standby.signal").touch()
        standby.restart()
        hosts = postgres_url.replace("test@", f"test@127.0.0.1:{standby.port},").rpartition("/")[0]
        with contextlib.closing(store_at(f"{hosts}/postgres?schema={unique_name()}", time.time)) as store:
            insert(store, row("a"))
            assert ids(store.rows()) == ["a"]


@pytest.mark.parametrize("url", ["direct"], indirect=True)
def test_a_commit_that_no_server_could_take_is_refused_with_its_size(store):
    body = bytes(16 * 1024 * 1024)
    with pytest.raises(StoreError, match="takes 480 MiB in one commit"):
        insert(store, *(row(n, body=body) for n in range(70)))
    assert store.rows() == []
