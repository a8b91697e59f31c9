"""Reads of the store and the traces for one view, either of which may be out of reach."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Concatenate, Literal, ParamSpec, Protocol, TypeVar

from ..bus import Bus
from ..bus.errors import StoreError
from ..bus.stores.contract import Store
from ..collector import Collector, Traces

T = TypeVar("T")
P = ParamSpec("P")
ListT = TypeVar("ListT", bound="Listed")
Source = Literal["store", "traces"]

_WITHOUT = {
    "store": "The store cannot be reached, so what is queued, running or dead may be out of date.",
    "traces": "The traces cannot be reached, so history and search are missing.",
}
OUT_OF_REACH = "The store or the traces cannot be reached."


class Listed(Protocol):
    @property
    def items(self) -> Sequence[object]: ...

    @property
    def missing(self) -> tuple[str, ...]: ...


class Sources:
    """A read gives None once its source has failed, so that a view waits on a broken source only once."""

    def __init__(self, bus: Bus, collector: Collector, absent: Mapping[Source, str]) -> None:
        self._bus = bus
        self._collector = collector
        self._absent = absent
        self._errors: dict[Source, str] = {}

    def store(self, read: Callable[[Store], T]) -> T | None:
        return self._read("store", lambda: read(self._bus.store))

    def traces(self, read: Callable[[Traces], T]) -> T | None:
        return self._read("traces", lambda: read(self._collector.traces))

    def query(
        self, read: Callable[Concatenate[Connection, P], T], *arguments: P.args, **named: P.kwargs
    ) -> T | None:
        """Run one of the collector's reading functions."""

        def on_connection(traces: Traces) -> T:
            with traces.reading() as connection:
                return read(connection, *arguments, **named)

        return self.traces(on_connection)

    def now(self) -> float:
        """The store's time, which due times and leases are held against."""
        return self.store(lambda store: store.now()) or self._bus.clock()

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(f"{_WITHOUT[source]} {error}" for source, error in self._errors.items())

    def require_both(self) -> None:
        """Half of the evidence cannot show that a message does not exist."""
        if self._errors:
            raise StoreError(" ".join(["It was not found, but a source is missing.", *self._errors.values()]))

    def _read(self, source: Source, read: Callable[[], T]) -> T | None:
        if source in self._absent:
            self._errors[source] = self._absent[source]
        if source in self._errors:
            return None
        try:
            return read()
        except StoreError as error:
            self._errors[source] = str(error)
            return None


def without_causes(missing: Iterable[str]) -> tuple[str, ...]:
    """For read-only viewers: the cause of a fault names paths and hosts of the server."""
    known = _WITHOUT.values()
    told = (next((each for each in known if sentence.startswith(each)), OUT_OF_REACH) for sentence in missing)
    return tuple(dict.fromkeys(told))


def require_answer(listed: ListT) -> ListT:
    """For programs, which would read an empty list as good news when a source is missing."""
    if listed.missing and not listed.items:
        raise StoreError(" ".join(listed.missing))
    return listed
