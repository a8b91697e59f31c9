"""The collector: one traces file, and this process's part in writing it."""

import multiprocessing.util
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..bus import signals
from ..bus.errors import ConfigurationError
from ..bus.quantities import Duration, format_size, parse_size, seconds
from ..bus.sqlite_file import SqliteFile
from ..bus.stores.contract import Store
from .duties.rounds import Duties
from .recording.recorder import Recorder
from .recording.writer import Writer
from .storage.counters import set_counter
from .storage.schema import bring_up_to_date
from .traces import Traces

if TYPE_CHECKING:
    from ..bus import Bus

DEFAULT_PATH = ".buslens/traces.db"
_EXIT_DEADLINE = 5.0
_SMALLEST_SIZE = 1024 * 1024


class _Threads:
    """What belongs to one process. A forked child makes its own, and leaves its parent's notes alone."""

    def __init__(self, writer: Writer, duties: Duties) -> None:
        self.writer = writer
        self.duties = duties
        # Runs once, at the latest on exit. Unlike atexit, that includes the exit of a multiprocessing child.
        self.stop = multiprocessing.util.Finalize(None, self._stop, exitpriority=-100)

    def _stop(self) -> None:
        self.writer.stop(_EXIT_DEADLINE)
        self.duties.stop(1.0)


class Collector:
    """Records the buses that it is attached to. It opens nothing, and starts no thread, until it is used."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        max_age: Duration | None = None,
        max_failure_age: Duration | None = None,
        max_size: int | str | None = None,
        buffer_size: int | str = "64 MiB",
        search_timeout: Duration = 2.0,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """The `max_` limits are saved in the file, and hold for every process that does not give its own.

        Without a `clock`, it keeps the time of the first bus that it is attached to.
        """
        ages = {"max_age": max_age, "max_failure_age": max_failure_age}
        self._limits = {
            name: seconds(age, name, positive=True) for name, age in ages.items() if age is not None
        }
        if max_size is not None:
            self._limits["max_size"] = _size(max_size, "max_size")
        self._buffer_size = _size(buffer_size, "buffer_size")
        self._clock = clock
        self.buses: list[Bus] = []
        self._threads: dict[int, _Threads] = {}
        self.location = str(_traces_path(path))
        self._file = SqliteFile(self.location, self._prepare, label="traces")
        self._recorder = Recorder(self._writer)
        timeout = seconds(search_timeout, "search_timeout", positive=True)
        self.traces = Traces(self._file, self._now, self._unstored_drops, timeout)

    def attach(self, bus: "Bus") -> None:
        """Record this bus from now on. Attaching it again changes nothing."""
        if bus not in self.buses:
            self.buses.append(bus)
            bus.observers.append(self)
            self._recorder.connect(bus)
            signals.worker_started.connect(self._on_worker_started, bus)

    def flush(self, timeout: Duration = 30.0) -> bool:
        """Wait until all that this process has recorded is stored. False if that failed or took too long."""
        threads = self._threads.get(os.getpid())
        return threads is None or threads.writer.flush(seconds(timeout, "timeout"))

    def write_later(self, errand: Callable[[sqlite3.Connection], None]) -> None:
        """Have the writer's thread make this write."""
        self._writer().errands.append(errand)

    def start_duties(self) -> None:
        """Take part in the upkeep of the traces. A process that records does so by itself."""
        self._own_threads().duties.begin(with_stores=True)

    def catch_up(self) -> None:
        """Flush, and do all upkeep now, so that the traces have every dead letter of the attached buses."""
        self.flush()
        self._own_threads().duties.catch_up()

    def close(self) -> None:
        """Stop recording, store what is buffered, and let go of the file. The traces can still be read."""
        self._recorder.disconnect()
        signals.worker_started.disconnect(self._on_worker_started)
        if threads := self._threads.pop(os.getpid(), None):
            threads.stop()
        while self.buses:
            self.buses.pop().observers.remove(self)
        self._file.close()

    def _prepare(self, connection: sqlite3.Connection) -> None:
        bring_up_to_date(connection)
        for name, limit in self._limits.items():
            set_counter(connection, name, limit)

    def _on_worker_started(self, bus: "Bus", event: signals.WorkerStatus) -> None:
        self.start_duties()

    def _writer(self) -> Writer:
        return (self._threads.get(os.getpid()) or self._own_threads()).writer

    def _own_threads(self) -> _Threads:
        if (pid := os.getpid()) not in self._threads:
            duties = Duties(self._file, self._now, self._stores)
            threads = _Threads(Writer(self._file, self._now, self._buffer_size, duties.begin), duties)
            # Of threads that race to here, one wins.
            if self._threads.setdefault(pid, threads) is threads:
                threads.writer.start()
                threads.duties.start()
        return self._threads[pid]

    def _now(self) -> float:
        return (self._clock or next((bus.clock for bus in self.buses), time.time))()

    def _stores(self) -> list[Store]:
        return list({bus.store.location: bus.store for bus in self.buses}.values())

    def _unstored_drops(self) -> int:
        threads = self._threads.get(os.getpid())
        return threads.writer.unstored_drops if threads else 0


def _traces_path(path: str | os.PathLike[str] | None) -> Path:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise ConfigurationError(
            f"Collector takes the path of a traces file, not a {type(path).__name__}. To record a bus, "
            "write collector = Collector(), then collector.attach(bus)."
        )
    text = os.fspath(path or "").strip() or os.environ.get("BUSLENS_TRACES", "").strip() or DEFAULT_PATH
    if "://" in text or text == ":memory:":
        raise ConfigurationError(
            "The traces location must be the path of a file, such as traces.db, not a URL or :memory:."
        )
    resolved = Path(text).expanduser().resolve()
    if resolved.is_dir():
        raise ConfigurationError(
            f"The traces location {resolved} is a folder. Name a file, such as {resolved / 'traces.db'}."
        )
    return resolved


def _size(value: int | str, name: str) -> int:
    size = parse_size(value) if isinstance(value, str) else value
    if not isinstance(size, int) or size < _SMALLEST_SIZE:
        raise ConfigurationError(
            f"{name} must be {format_size(_SMALLEST_SIZE)} or more, such as '500 MiB', not {value!r}."
        )
    return size
