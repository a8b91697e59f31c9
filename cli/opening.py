"""The store and the traces that a command names, and who is acting on them."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psutil

from ..bus import Bus, StoreError
from ..bus.stores.contract import Store
from ..collector import Collector
from ..operations import Operations
from ..operations.sources import Source


@contextmanager
def opened(
    bus_url: str | None,
    traces_path: str | None,
    *,
    needs: Source | None = None,
    creates_traces: bool = False,
) -> Iterator[Operations]:
    """Operations on the files that exist. A mistyped path must not become a reassuring empty file."""
    with closing(Bus(bus_url)) as bus, closing(Collector(traces_path)) as collector:
        try:
            absent = absent_files(bus.store, collector.location)
        except StoreError as error:
            # The traces can still answer while a server is away.
            absent = absent_files(None, collector.location) | {"store": str(error)}
        if creates_traces:
            absent.pop("traces", None)
        if needs in absent:
            raise StoreError(absent[needs])
        yield Operations(bus, collector, absent=absent)


def absent_files(store: Store | None, traces_path: str) -> dict[Source, str]:
    """A sentence for each of the two that does not exist."""
    absent: dict[Source, str] = {}
    if store and not store.exists():
        place = store.location.removeprefix("sqlite:///")
        absent["store"] = f"There is no store at {place}. Name one with --bus or $BUSLENS_BUS."
    if not os.path.exists(traces_path):
        absent["traces"] = (
            f"There are no traces at {traces_path}. Name them with --traces or $BUSLENS_TRACES."
        )
    return absent


def actor() -> str:
    """Who the record of actions says has run a command."""
    return f"{psutil.Process().username()} (command line)"
