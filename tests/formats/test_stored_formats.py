"""Each folder here holds what a released version stored. Add one when a format changes; never edit one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from formats.sample import MADE_AT, application

from buslens.bus import StoreError
from buslens.operations import Operations
from support.buses import drain, stored


def restore(version):
    Path(".buslens").mkdir()
    for name in ("bus", "traces"):
        with closing(sqlite3.connect(f".buslens/{name}.db")) as database:
            database.executescript((Path(__file__).parent / version / f"{name}.sql").read_text())


def test_what_the_first_version_stored_opens_whole():
    restore("0.1")
    bus, collector, seen = application(MADE_AT + 4000)
    with closing(bus), closing(collector):
        operations = Operations(bus, collector)
        assert collector.traces.count("state:succeeded") == 3
        [dead] = operations.messages("carrier state:dead").items
        view = operations.message(dead.id)
        assert (view.payload, view.chain.length) == ({"number": 2, "customer": "b"}, 3)
        assert view.attempts[0].failures[0].type == "ConnectionError"
        operations.retry(dead.id, actor="operator")
        drain(bus)
        assert (sorted(seen), stored(bus)) == ([(2,), (3,), (6,), (7, "café")], [])
        collector.flush()
        assert collector.traces.count("state:succeeded") == 7


@pytest.mark.parametrize("name", ["bus", "traces"])
def test_a_newer_versions_file_is_refused_untouched(name):
    restore("0.1")
    path = Path(f".buslens/{name}.db")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE _sqlite_migrations SET name = 'from_the_future'")
    before = path.read_bytes()
    bus, collector, _ = application(MADE_AT)
    with closing(bus), closing(collector), pytest.raises(StoreError, match="newer version"):
        bus.store.open() if name == "bus" else collector.traces.health()
    assert path.read_bytes() == before


def test_only_their_owner_can_read_the_files():
    bus, collector, _ = application(MADE_AT)
    with closing(bus), closing(collector):
        drain(bus)
        collector.catch_up()
        modes = {path.name: path.stat().st_mode & 0o077 for path in Path(".buslens").glob("*.db*")}
    assert {"bus.db", "bus.db-wal", "traces.db", "traces.db-wal"} <= modes.keys()
    assert set(modes.values()) == {0}
