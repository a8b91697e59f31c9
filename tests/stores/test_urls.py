import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from buslens.bus.errors import ConfigurationError, StoreError
from buslens.bus.stores import store_at


@pytest.mark.parametrize(
    ("url", "path"),
    [
        (None, ".buslens/bus.db"),
        ("sqlite:///bus.db", "bus.db"),
        (" SQLite:///new/folder/my bus #1.db\n", "new/folder/my bus #1.db"),
        ("sqlite+pysqlite:///bus.db", "bus.db"),
        ("sqlite:///{here}/bus.db", "bus.db"),
        ("sqlite:///./tmp/bus.db", "tmp/bus.db"),
        ("sqlite:///~/bus.db", "home/bus.db"),
        ("bus.db", "bus.db"),
        (Path("bus.db"), "bus.db"),
    ],
)
def test_a_url_names_its_file_from_any_later_folder(url, path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    store = store_at(url.format(here=tmp_path) if isinstance(url, str) else url, time.time)
    assert list(tmp_path.iterdir()) == []
    monkeypatch.chdir(tmp_path.parent)
    store.open()
    store.close()
    assert store.location == f"sqlite:///{tmp_path / path}"
    assert (tmp_path / path).stat().st_mode & 0o777 == 0o600


def test_the_environment_gives_the_default(tmp_path, monkeypatch):
    monkeypatch.setenv("BUSLENS_BUS", "sqlite:///set.db")
    assert store_at(None, time.time).location == f"sqlite:///{tmp_path}/set.db"
    assert store_at("sqlite:///given.db", time.time).location == f"sqlite:///{tmp_path}/given.db"


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("sqlite://bus.db", "three or four slashes"),
        ("sqlite:bus.db", "three or four slashes"),
        ("sqlite://ada:hunter2@localhost/bus.db", "three or four slashes"),
        ("sqlite://{here}/bus.db", "write sqlite:///{here}/bus.db"),
        ("sqlite:///bus.db?key=hunter2", "takes no options"),
        ("sqlite:///:memory:", "temporary folder"),
        (":memory:", "temporary folder"),
        ("sqlite://", "names no file"),
        ("", "names no file"),
        ("sqlite:///{here}", "names a folder"),
        ("sqlite:///new/", "sqlite:///new/bus.db"),
        ("mysql://ada:hunter2@localhost/bus", "no store for mysql"),
        ("://ada:hunter2@localhost/bus", "scheme"),
        ("hunter2:x@localhost/bus", "scheme"),
        ("host=localhost password=hunter2", "scheme"),
        (5, "must be text"),
    ],
)
def test_a_wrong_url_gets_its_cure_and_repeats_no_password(url, advice, tmp_path):
    with pytest.raises(ConfigurationError) as caught:
        store_at(url.format(here=tmp_path) if isinstance(url, str) else url, time.time)
    assert advice.format(here=tmp_path) in str(caught.value)
    assert "hunter2" not in str(caught.value)


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize("kind", ["some other database", "newer version", "not a database"])
def test_a_file_that_is_not_ours_is_refused_and_left_alone(kind, tmp_path):
    path = tmp_path / "bus.db"
    store = store_at(path, time.time)
    if kind == "some other database":
        run_sql(path, "CREATE TABLE customers (name)")
    elif kind == "newer version":
        store.open()
        store.close()
        run_sql(path, "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('buslens-store', 'next')")
    else:
        path.write_text("Some notes.\n" * 100)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=f"store at {path}: .*{kind}"):
        store.open()
    assert path.read_bytes() == before


def test_a_path_through_a_file_is_explained(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(StoreError, match=r"Not a directory.*Name a file in a folder"):
        store_at("sqlite:///notes/bus.db", time.time).open()
