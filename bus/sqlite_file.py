"""A SQLite file that many threads and processes write to.

SQLite before 3.51.3 can corrupt its write-ahead log when one connection checkpoints while another writes,
so every write, checkpoint and close happens under a lock of our own.
"""

import ctypes
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from .errors import StoreBusy, StoreError
from .file_locks import FileLock, lock_at
from .fork_gate import ForkGate

WRITE_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 1.0
_FOREIGN_LOCK_TIMEOUT = 5.0
_READERS_TIMEOUT = 0.05
_LOG_SIZE_KEPT = 8 * 1024 * 1024
_PAGES_FREED_AT_ONCE = 4096
_LOG_SUFFIXES = ("-wal", "-shm")

_CURES = {
    sqlite3.SQLITE_FULL: "Free some space on its disk.",
    sqlite3.SQLITE_IOERR: "Check that its disk has space and is a local one.",
    sqlite3.SQLITE_READONLY: "Let this user write to the file and its folder.",
    sqlite3.SQLITE_CANTOPEN: "Name a file that this user can read and write.",
    sqlite3.SQLITE_NOTADB: "Name a SQLite file made by Buslens, or a new one.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or rescue it with sqlite3's .recover command.",
}


class UnusableFile(Exception):
    """Raised by `prepare` to refuse a file. Its text gives the cause and the cure."""


class SqliteFile:
    """Opens on first use, and again after a fork, a `close`, or the file's deletion or replacement."""

    def __init__(
        self, path: str | os.PathLike[str], prepare: Callable[[sqlite3.Connection], None], *, label: str
    ) -> None:
        """`prepare` creates or migrates the schema, inside a write transaction. `label` is for errors."""
        self.path = Path(os.path.realpath(path))
        self._name = str(self.path)
        self._lock_name = f"{self.path}-lock"
        self._prepare = prepare
        self._label = label
        self._connections: _Connections | None = None

    @contextmanager
    def write(self, durable: bool = True, timeout: float = WRITE_TIMEOUT) -> Iterator[sqlite3.Connection]:
        """One transaction. Unless `durable`, it survives a crash of the process but maybe not a power cut."""
        lock = lock_at(self._lock_name)
        try:
            with _gate:
                lock.acquire(timeout)
                try:
                    writer = self._opened(lock, timeout).writer
                    try:
                        writer.begin(durable)
                        yield writer
                        if writer.in_transaction:
                            writer.execute("COMMIT")
                    except BaseException:
                        writer.rollback()
                        raise
                finally:
                    lock.release()
        except (sqlite3.Error, OSError, UnusableFile) as error:
            raise self._explained(error) from error

    @contextmanager
    def read(self, snapshot: bool = True) -> Iterator[sqlite3.Connection]:
        """A connection that waits for no writer. With `snapshot`, all its queries see the same moment."""
        try:
            with _gate:
                connections = self._connections
                if connections is None or not connections.are_current():
                    with self._locked(WRITE_TIMEOUT) as lock:
                        connections = self._opened(lock, WRITE_TIMEOUT)
                reader = connections.take_reader()
                try:
                    if snapshot:
                        reader.execute("BEGIN")
                    yield reader
                finally:
                    reader.rollback()
                    connections.idle_readers.append(reader)
        except (sqlite3.Error, OSError, UnusableFile) as error:
            raise self._explained(error) from error

    def tidy(self) -> None:
        """Give some unused pages back to the disk, and empty the log unless a reader still needs it."""
        with self.write(durable=False) as writer:
            writer.commit()
            lock_at(self._lock_name).reopen(WRITE_TIMEOUT)
            # `execute` would free only one page.
            writer.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})")
            writer.execute(f"PRAGMA busy_timeout = {_READERS_TIMEOUT * 1000:.0f}")
            try:
                writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                writer.execute(f"PRAGMA busy_timeout = {_FOREIGN_LOCK_TIMEOUT * 1000:.0f}")

    def close(self) -> None:
        """Let go of the connections. One that is in use closes when its user has finished."""
        if self._connections is None:
            return
        with _gate:
            try:
                with self._locked(_CLOSE_TIMEOUT) as lock:
                    self._disconnect()
                    lock.close()
            except OSError:
                # Safe without the lock: only a file's last connection checkpoints as it closes.
                self._connections = None

    @contextmanager
    def _locked(self, timeout: float) -> Iterator[FileLock]:
        lock = lock_at(self._lock_name)
        lock.acquire(timeout)
        try:
            yield lock
        finally:
            lock.release()

    def _opened(self, lock: FileLock, timeout: float) -> "_Connections":
        connections = self._connections
        if connections is None or not connections.are_current():
            lock.reopen(timeout)
            self._disconnect()
            connections = self._connections = _Connections(self._name, self._prepare)
            _open_files.add(self)
        return connections

    def _disconnect(self) -> None:
        connections, self._connections = self._connections, None
        if connections is not None:
            connections.close()

    def _explained(self, error: Exception) -> StoreError:
        start = f"Cannot use the {self._label.removeprefix('the ')} at {self.path}"
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if isinstance(error, TimeoutError) or code == sqlite3.SQLITE_BUSY:
            return StoreBusy(f"{start}: another writer has held it for too long. Look for a stuck process.")
        if isinstance(error, OSError):
            return StoreError(
                f"{start}: {error.strerror} ({error.filename}). Name a file in a folder that this user can "
                "write to, on a disk with free space."
            )
        return StoreError(f"{start}: {str(error).rstrip('.')}. {_CURES.get(code, '')}".rstrip())


class _Connection(sqlite3.Connection):
    def __init__(self, path: str) -> None:
        self._process = os.getpid()
        self._durable: bool | None = None
        self._connected = False
        super().__init__(
            f"{Path(path).as_uri()}?mode=rw",
            uri=True,
            timeout=_FOREIGN_LOCK_TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
        )
        self._connected = True

    def begin(self, durable: bool) -> None:
        if self._durable != durable:
            self._durable = None
            self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self.execute("BEGIN IMMEDIATE")

    # The defaults keep these two reachable while the interpreter shuts down.
    def __del__(
        self,
        getpid: Callable[[], int] = os.getpid,
        keep_forever: Callable[[object], object] = ctypes.PYFUNCTYPE(None, ctypes.py_object)(  # noqa: B008
            ("Py_IncRef", ctypes.pythonapi)
        ),
    ) -> None:
        if self._process != getpid():
            # Inherited through a fork that ran no hooks. Closing it could delete the parent's log.
            keep_forever(self)
        elif self._connected:
            self.close()


class _Connections:
    """One process's connections to one incarnation of a file. Made and closed under the file's lock."""

    def __init__(self, path: str, prepare: Callable[[sqlite3.Connection], None]) -> None:
        self._path = path
        self._process = os.getpid()
        self.idle_readers: list[_Connection] = []
        if sqlite3.sqlite_version_info < (3, 35):
            raise UnusableFile(
                f"this Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or newer."
            )
        _create_if_absent(path)
        self._inode = _inode(path)
        self.writer = _connect(path)
        try:
            _set_up(self.writer, prepare)
        except BaseException:
            self.writer.close()
            raise
        self._logs = {path + suffix: _inode(path + suffix) for suffix in _LOG_SUFFIXES}

    def are_current(self) -> bool:
        return self._process == os.getpid() and self._inode == _inode(self._path)

    def take_reader(self) -> _Connection:
        try:
            return self.idle_readers.pop()
        except IndexError:
            reader = _connect(self._path)
            reader.execute("PRAGMA query_only = ON")
            return reader

    def close(self) -> None:
        if self._process != os.getpid():
            return
        if self._inode != _inode(self._path):
            # SQLite would replay the old file's log into the file that took its place.
            for log, inode in self._logs.items():
                if inode == _inode(log):
                    Path(log).unlink(missing_ok=True)
        with suppress(IndexError):
            while True:
                self.idle_readers.pop().close()
        self.writer.close()


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _connect(path: str) -> _Connection:
    connection = _Connection(path)
    connection.execute("PRAGMA temp_store = MEMORY")
    # On macOS, a plain fsync leaves the data in the drive's cache.
    connection.execute("PRAGMA fullfsync = ON")
    return connection


def _create_if_absent(path: str) -> None:
    # An existing file is never opened here: closing it again would drop SQLite's own locks.
    if not os.path.exists(path):
        for suffix in _LOG_SUFFIXES:
            Path(path + suffix).unlink(missing_ok=True)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def _set_up(writer: _Connection, prepare: Callable[[sqlite3.Connection], None]) -> None:
    if writer.execute("PRAGMA page_count").fetchall() == [(0,)]:
        writer.execute("PRAGMA auto_vacuum = INCREMENTAL")
    writer.begin(durable=True)
    prepare(writer)
    writer.commit()
    # Only now, so that a file that `prepare` refuses is left as it was.
    writer.execute("PRAGMA journal_mode = WAL").fetchall()
    writer.execute(f"PRAGMA journal_size_limit = {_LOG_SIZE_KEPT}").fetchall()
    # The first read in this mode creates the log files.
    writer.execute("PRAGMA schema_version").fetchall()


def _close_open_files() -> None:
    # SQLite notes its locks in process memory. A child that inherited those notes would believe that it held
    # the locks, take none, and have its log deleted when the parent closed.
    for file in list(_open_files):
        file.close()


_open_files: WeakSet[SqliteFile] = WeakSet()
_gate = ForkGate(before_fork=_close_open_files)
