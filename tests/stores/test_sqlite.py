"""The SQLite store among real processes, and on a disk that misbehaves."""

import os
import shutil
import signal
import sqlite3
import sys
import textwrap
import time
from contextlib import closing
from threading import Event

import pytest

from buslens.bus.errors import StoreBusy, StoreError
from buslens.bus.sqlite_file import SqliteFile
from buslens.bus.stores import store_at
from buslens.bus.stores.contract import Delete, Insert, Put, Record, Renew
from buslens.bus.stores.sqlite_schema import prepare
from support.rows import ids, insert, row
from support.waiting import wait_until

PRELUDE = """
import os, sys, time
from buslens.bus.stores import store_at
from buslens.bus.stores.contract import Delete, Insert, Row

store = store_at("bus.db", time.time)

def send(name, body=b""):
    assert not store.commit([[Insert(Row(name, "q", b"", body, 0.0))]])

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.005)
"""


def script(source):
    return PRELUDE + textwrap.dedent(source)


def start(project, source):
    return project.start("-c", script(source), program=sys.executable)


def finish(*processes):
    for process in processes:
        assert process.wait(60) == 0, process.log.read_text()


def assert_sound(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/bus.db"


@pytest.fixture
def file(tmp_path):
    file = SqliteFile(tmp_path / "bus.db", prepare, label="store")
    yield file
    file.close()


def test_eight_processes_start_together_on_a_new_file(project, store, tmp_path):
    source = """
        open(f"ready-{os.getpid()}", "w").close()
        wait_for("go")
        for n in range(80):
            send(f"{os.getpid()}-{n}")
            for row in store.claim("q", 2, "w", 30):
                assert not store.commit([[Delete(row.id, row.token)]], durable=False)
                print(row.id)
            if n % 20 == 0:
                store.expire()
                store.close()
    """
    processes = [start(project, source) for _ in range(8)]
    wait_until(lambda: len(list(tmp_path.glob("ready-*"))) == 8)
    (tmp_path / "go").touch()
    finish(*processes)
    handled = [name for process in processes for name in process.log.read_text().split()]
    assert sorted(handled) == sorted(f"{process.pid}-{n}" for process in processes for n in range(80))
    assert store.counts() == []
    assert_sound(store.path)


def test_a_stuck_writer_blocks_only_writers_and_only_while_it_lives(project, store, file, tmp_path):
    insert(store, row("kept"))
    holder = start(
        project,
        """
        with store._file.write() as connection:
            connection.execute("DELETE FROM messages")
            open("holding", "w").close()
            wait_for("never")
        """,
    )
    wait_until((tmp_path / "holding").exists)
    assert ids(store.rows()) == ["kept"]
    with pytest.raises(StoreBusy, match=r"store at .*bus\.db: another writer"), file.write(timeout=0.05):
        pass

    sender = start(project, "open('sending', 'w').close(); send('patient')")
    wait_until((tmp_path / "sending").exists)
    holder.send_signal(signal.SIGKILL)
    finish(sender)
    assert ids(store.rows()) == ["kept", "patient"]


def test_two_objects_for_one_file_share_its_lock(file, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    other = SqliteFile(tmp_path / "link/bus.db", prepare, label="store")
    with file.write(), pytest.raises(StoreBusy) as caught, other.write(timeout=0.01):
        pass
    assert isinstance(caught.value.__cause__, TimeoutError)


def test_an_interrupted_write_is_undone(store, file):
    def interrupted():
        with file.write() as connection:
            connection.execute("DELETE FROM messages")
            raise KeyboardInterrupt

    insert(store, row("a"))
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    insert(store, row("b"))
    assert ids(store.rows()) == ["a", "b"]


def test_each_write_gets_the_durability_that_it_asks_for(file):
    full, normal = 2, 1
    for durable in (True, False, False, True):
        with file.write(durable) as connection:
            assert connection.execute("PRAGMA synchronous").fetchall() == [(full if durable else normal,)]


def test_the_log_and_the_file_shrink_once_a_long_reader_leaves(store, file, tmp_path):
    log = tmp_path / "bus.db-wal"
    with file.read() as reader:
        assert reader.execute("SELECT count(*) FROM messages").fetchall() == [(0,)]
        for n in range(12):
            insert(store, row(n, body=bytes(1_000_000)))
        store.expire()
        assert reader.execute("SELECT count(*) FROM messages").fetchall() == [(0,)]
        assert log.stat().st_size > 12_000_000
    store.commit([[Delete(each.id, each.token) for each in store.rows()]])
    store.expire()
    assert log.stat().st_size == 0
    assert store.path.stat().st_size < 200_000


def test_a_full_disk_is_an_error_that_loses_nothing_accepted(project, store):
    printed = project.python(
        script("""
        import resource
        from buslens.bus.errors import StoreError

        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, usual[1]))
        try:
            for accepted in range(100):
                send(str(accepted), bytes(50_000))
        except StoreError as error:
            print(accepted, error)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        send("later")
        """)
    )
    accepted, error = printed.split(" ", 1)
    assert int(accepted) > 0
    assert str(store.path) in error
    assert "space" in error
    assert ids(store.rows()) == [*map(str, range(int(accepted))), "later"]
    assert_sound(store.path)


def test_a_sender_killed_at_any_moment_loses_nothing_that_it_was_promised(project, store):
    source = """
        for n in range(10**9):
            send(f"{os.getpid()}-{n}")
            print(f"{os.getpid()}-{n}", flush=True)
    """
    senders = [start(project, source) for _ in range(3)]
    for sender in senders:
        wait_until(lambda sender=sender: sender.log.stat().st_size > 2000)
        sender.send_signal(signal.SIGKILL)
        sender.wait()
    promised = {line for sender in senders for line in sender.log.read_text().split("\n")[:-1]}
    stored = ids(store.rows(limit=10**9))
    assert promised <= set(stored)
    assert store.counts()[0].total == len(stored)
    assert_sound(store.path)


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"], ids=["python", "without hooks"])
def test_forked_children_use_the_parents_store(project, store, fork):
    project.python(
        script(f"""
        import ctypes

        send("at import")
        for child in range(4):
            if {fork}() == 0:
                for n in range(50):
                    send(f"{{child}}-{{n}}")
                sys.exit()
        assert [os.wait()[1] for _ in range(4)] == [0] * 4
        send("afterwards")
        """)
    )
    assert store.counts()[0].total == 202
    assert_sound(store.path)


def test_a_child_that_outlives_its_parent_loses_nothing(project, store, tmp_path):
    parent = start(
        project,
        """
        send("parent")
        if os.fork() == 0:
            send("early")
            open("sent", "w").close()
            wait_for("orphaned")
            send("late")
            open("done", "w").close()
            os._exit(0)
        wait_for("sent")
        store.close()
        """,
    )
    finish(parent)
    (tmp_path / "orphaned").touch()
    wait_until((tmp_path / "done").exists)
    assert ids(store.rows()) == ["parent", "early", "late"]


def test_forking_beside_busy_threads_leaves_no_lock_held(project, store):
    sent = project.python(
        script("""
        import threading

        stop, sent = threading.Event(), []

        def keep_sending():
            while not stop.is_set():
                send(f"thread-{len(sent)}")
                sent.append(store.rows(limit=1))

        threads = [
            threading.Thread(target=keep_sending),
            threading.Thread(target=store.wait, args=(["idle"], 60, stop)),
        ]
        for thread in threads:
            thread.start()
        for n in range(10):
            if os.fork() == 0:
                send(f"child-{n}")
                os._exit(0)
            assert os.wait()[1] == 0
        stop.set()
        for thread in threads:
            thread.join()
        print(len(sent))
        """)
    )
    assert store.counts()[0].total == int(sent) + 10


@pytest.mark.parametrize("lost", ["folder", "file"])
def test_a_deleted_store_is_made_again_for_everyone(tmp_path, clock, lost):
    first, second = (store_at("state/bus.db", clock) for _ in range(2))
    insert(first, row("old"))
    assert ids(second.rows()) == ["old"]
    shutil.rmtree(tmp_path / "state") if lost == "folder" else first.path.unlink()
    insert(first, row("a"))
    insert(second, row("b"))
    assert ids(first.rows()) == ids(second.rows()) == ["a", "b"]
    first.close()
    second.close()


def test_a_replaced_file_is_not_mixed_with_the_old_log(store, clock):
    backup = store_at("backup.db", clock)
    insert(backup, row("restored"))
    backup.close()
    insert(store, *map(row, range(100)))
    os.replace(backup.path, store.path)
    assert ids(store.rows()) == ["restored"]
    assert_sound(store.path)


def test_a_sender_on_an_existing_file_does_not_import_the_migration_library(project, store):
    store.open()
    assert project.python(script("send('a'); print('sqlite_utils' in sys.modules)")) == "False"


def test_work_does_not_grow_with_the_backlog(url, monkeypatch):
    """Counts the instructions that SQLite runs, which unlike time are the same on any machine."""
    from buslens.bus import sqlite_file

    steps = []
    connect = sqlite_file._connect

    def counting(path):
        connection = connect(path)
        connection.set_progress_handler(lambda: steps.append(1), 10)
        return connection

    monkeypatch.setattr(sqlite_file, "_connect", counting)
    store = store_at(url, time.time)
    calls = {
        "claim": lambda: store.claim("q", 5, "w", 30),
        "claim in a lane": lambda: store.claim("q", 5, "w", 30, lane="long"),
        "renew": lambda: store.commit([[Renew("w", 5.0)]]),
        "expired leases": lambda: store.rows(state="leased", due_by=10.0, limit=5),
        "head of a lane": lambda: store.rows(queue="q", lane="long", limit=5),
        "by id": lambda: store.rows(ids=["0-1"], state="ready", queue="q", lane=""),
        "deep page": lambda: store.rows(state="dead", after=(0.0, 10**9), limit=5),
        "newest": lambda: store.rows(descending=True, limit=5),
        "lane count": lambda: store.counts(lane="0-1"),
        "record by key": lambda: store.records("s", keys=["0-1"]),
        "deep record page": lambda: store.records("s", after=(0.0, "z"), limit=5),
        "wait": lambda: store.wait(["delayed"], 0, Event()),
        "expire": store.expire,
    }

    def cost_after_adding(count):
        for n in range(count):
            name = f"{count % 100}-{n}"
            changes.append(Insert(row(name, lane=name)))
            changes.append(Put(Record("s", name, b"", expires=1e12)))
            for kind, fields in enumerate([{}, {"lane": "long"}, {"state": "dead"}, delayed]):
                changes.append(Insert(row(f"{name}-{kind}", **fields)))
        assert store.commit([changes]) == set()
        changes.clear()
        costs = {}
        for name, call in calls.items():
            steps.clear()
            call()
            costs[name] = len(steps)
        return costs

    changes, delayed = [], {"queue": "delayed", "due": 1e12}
    small, large = cost_after_adding(100), cost_after_adding(5001)
    store.close()
    assert {name: cost for name, cost in large.items() if cost > 2 * small[name] + 20} == {}


def test_tidying_takes_up_a_lock_file_that_was_deleted(project, file, tmp_path):
    file.tidy()
    (tmp_path / "bus.db-lock").unlink()
    file.tidy()
    source = """
        import fcntl
        try:
            fcntl.lockf(open("bus.db-lock", "a"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("held")
    """
    with file.write():
        assert project.python(source) == "held"
    assert project.python(source) == ""


def test_a_sqlite_without_returning_is_named_before_a_file_is_made(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"3\.35 or newer"):
        store_at("bus.db", time.time).open()
    assert not os.path.exists("bus.db")
