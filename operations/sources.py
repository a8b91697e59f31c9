"""Reads of the store and the traces for one view, either of which may be out of reach."""

from collections.abc import Callable
from typing import TypeVar

from ..bus import Bus
from ..bus.errors import StoreError
from ..bus.stores.contract import Store
from ..collector import Collector, Traces

T = TypeVar("T")

_WITHOUT = {
    "store": "The store cannot be reached, so what is queued, running or dead may be out of date.",
    "traces": "The traces cannot be reached, so history and search are missing.",
}


class Sources:
    """A read gives None once its source has failed, so that a view waits on a broken source only once."""

    def __init__(self, bus: Bus, collector: Collector) -> None:
        self._bus = bus
        self._collector = collector
        self._errors: dict[str, StoreError] = {}

    def store(self, read: Callable[[Store], T]) -> T | None:
        return self._read("store", lambda: read(self._bus.store))

    def traces(self, read: Callable[[Traces], T]) -> T | None:
        return self._read("traces", lambda: read(self._collector.traces))

    def now(self) -> float:
        """The store's time, which due times and leases are held against."""
        return self.store(lambda store: store.now()) or self._bus.clock()

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(f"{_WITHOUT[source]} {error}" for source, error in self._errors.items())

    def require_both(self) -> None:
        """For an answer such as "there is no such message", which half of the evidence cannot give."""
        if self._errors:
            raise StoreError(" ".join(self.missing))

    def _read(self, source: str, read: Callable[[], T]) -> T | None:
        if source in self._errors:
            return None
        try:
            return read()
        except StoreError as error:
            self._errors[source] = error
            return None
