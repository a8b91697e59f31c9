"""The collector: one traces file, and this process's part in writing it."""

import multiprocessing.util
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..bus import signals
from ..bus.errors import ConfigurationError
from ..bus.quantities import Duration, format_size, parse_size, seconds
from ..bus.sqlite_file import SqliteFile
from ..bus.stores.contract import Store
from .duties.rounds import Duties
from .forwarding.courier import Courier
from .forwarding.receiving import read_batch
from .forwarding.remote import spool
from .otlp.export import set_up_export
from .place import read_place
from .recording.recorder import Recorder
from .recording.writer import Writer
from .storage.counters import set_counter
from .storage.schema import bring_up_to_date
from .storage.shipments import store_once, store_shipment
from .traces import Traces

if TYPE_CHECKING:
    from ..bus import Bus

_SPOOL_SIZE = 256 * 1024 * 1024
_EXIT_DEADLINE = 5.0
_SMALLEST_SIZE = 1024 * 1024


class _Threads:
    """What belongs to one process. A forked child makes its own, and leaves its parent's notes alone."""

    def __init__(self, writer: Writer, duties: Duties, courier: Courier | None) -> None:
        self.writer = writer
        self.duties = duties
        self.courier = courier
        # Runs once, at the latest on exit. Unlike atexit, that includes the exit of a multiprocessing child.
        self.stop = multiprocessing.util.Finalize(None, self._stop, exitpriority=-100)

    def _stop(self) -> None:
        self.writer.stop(_EXIT_DEADLINE)
        self.duties.stop(1.0)
        if self.courier:
            self.courier.stop()


class Collector:
    """Records the buses that it is attached to. It opens nothing, and starts no thread, until it is used."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        max_age: Duration | None = None,
        max_failure_age: Duration | None = None,
        max_size: int | str | None = None,
        sample: float | None = None,
        slow: Duration | None = None,
        token: str | None = None,
        export_payloads: bool = False,
        buffer_size: int | str = "64 MiB",
        search_timeout: Duration = 2.0,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """`path` is the traces file, or the URL of a dashboard that takes events with `token`.

        The `max_` limits and the sampling are saved in the file, and hold for every process that gives none.
        Without a `clock`, it keeps the time of the first bus that it is attached to.
        """
        ages = {"max_age": max_age, "max_failure_age": max_failure_age, "slow": slow}
        self._limits = {
            name: seconds(age, name, positive=True) for name, age in ages.items() if age is not None
        }
        if max_size is not None:
            self._limits["max_size"] = _size(max_size, "max_size")
        if sample is not None:
            if not isinstance(sample, int | float) or not 0 <= sample <= 1:
                raise ConfigurationError(
                    f"sample is the share of successes to keep, from 0 to 1, not {sample!r}."
                )
            self._limits["sample"] = sample
        self._buffer_size = _size(buffer_size, "buffer_size")
        self._clock = clock
        self.buses: list[Bus] = []
        self._pauses = 0
        self._threads: dict[int, _Threads] = {}
        place = read_place(path, token)
        self._remote = place.remote
        self.location = place.remote.name if place.remote else str(place.file)
        if place.remote:
            if given := self._limits.keys() - {"max_size", "max_age"}:
                raise ConfigurationError(
                    f"{min(given)} is set where the traces are kept, on the dashboard's own collector."
                )
            self._limits.setdefault("max_size", _SPOOL_SIZE)
        self._file = SqliteFile(str(place.file), self._prepare, label="traces")
        self._recorder = Recorder(self._writer)
        self._export = set_up_export(self._file, self._recorder.logs, export_payloads is True)
        self._tracing = self._export.tracing if self._export else None
        timeout = seconds(search_timeout, "search_timeout", positive=True)
        self.traces = Traces(self._file, self._now, self._unstored_drops, timeout)

    def attach(self, bus: "Bus") -> None:
        """Record this bus from now on. Attaching it again changes nothing."""
        if bus not in self.buses:
            self.buses.append(bus)
            bus.observers.append(self)
            self._recorder.connect(bus)
            if self._tracing:
                bus.instruments.append(self._tracing)
            signals.worker_started.connect(self._on_worker_started, bus)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Record no messages, and leave the buses' stores alone, until the block ends."""
        self._pauses += 1
        self._recorder.disconnect()
        try:
            yield
        finally:
            self._pauses -= 1
            for bus in () if self._pauses else self.buses:
                self._recorder.connect(bus)

    def flush(self, timeout: Duration = 30.0) -> bool:
        """Wait until all that this process has recorded is stored. False if that failed or took too long."""
        threads = self._threads.get(os.getpid())
        return threads is None or threads.writer.flush(seconds(timeout, "timeout"))

    def write_later(self, errand: Callable[[sqlite3.Connection], None]) -> None:
        """Have the writer's thread make this write."""
        self._writer().errands.append(errand)

    def receive(self, batch: bytes) -> None:
        """Store what a remote collector has sent. Raises `MalformedBatch` or `OversizedBatch`."""
        shipments = read_batch(batch)
        # Durable, since its sender deletes it on our word.
        with self._file.write() as connection:
            for shipment in shipments:
                store_once(connection, shipment, self._now())

    def require_local(self) -> None:
        if self._remote:
            raise ConfigurationError(
                f"The traces are kept at {self.location}. To read them here, name a traces file instead."
            )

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
            (bus := self.buses.pop()).observers.remove(self)
            if self._tracing:
                bus.instruments.remove(self._tracing)
        self._file.close()

    def _prepare(self, connection: sqlite3.Connection) -> None:
        bring_up_to_date(connection)
        for name, limit in self._limits.items():
            set_counter(connection, name, limit)

    def _on_worker_started(self, bus: "Bus", event: signals.WorkerStatus) -> None:
        if not self._pauses:
            self.start_duties()

    def _writer(self) -> Writer:
        return (self._threads.get(os.getpid()) or self._own_threads()).writer

    def _own_threads(self) -> _Threads:
        if (pid := os.getpid()) not in self._threads:
            duties = Duties(self._file, self._now, self._stores)
            sink = spool if self._remote else store_shipment
            writer = Writer(self._file, self._now, self._buffer_size, duties.begin, sink, self._resource)
            destination = self._remote or (self._export.make_backend() if self._export else None)
            courier = (
                Courier(self._file, self._now, destination, lambda: duties.begun) if destination else None
            )
            threads = _Threads(writer, duties, courier)
            # Of threads that race to here, one wins.
            if self._threads.setdefault(pid, threads) is threads:
                threads.writer.start()
                threads.duties.start()
                if courier:
                    courier.start()
        return self._threads[pid]

    def _now(self) -> float:
        return (self._clock or next((bus.clock for bus in self.buses), time.time))()

    def _resource(self) -> dict[str, Any]:
        return self._tracing.resource() if self._tracing else {}

    def _stores(self) -> list[Store]:
        if self._remote or self._pauses:
            return []
        return list({bus.store.location: bus.store for bus in self.buses}.values())

    def _unstored_drops(self) -> int:
        threads = self._threads.get(os.getpid())
        return threads.writer.unstored_drops if threads else 0


def _size(value: int | str, name: str) -> int:
    size = parse_size(value) if isinstance(value, str) else value
    if not isinstance(size, int) or size < _SMALLEST_SIZE:
        raise ConfigurationError(
            f"{name} must be {format_size(_SMALLEST_SIZE)} or more, such as '500 MiB', not {value!r}."
        )
    return size
