"""The options that commands share, and the store and traces that they name."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from ..operations import Operations
    from ..operations.sources import Source

CommandT = TypeVar("CommandT", bound=Callable[..., object])

json_option = click.option("--json", "as_json", is_flag=True, help="Print what the JSON API returns.")


def location_options(command: CommandT) -> CommandT:
    bus = click.option("--bus", metavar="URL", help="The store. Default: $BUSLENS_BUS, else .buslens/bus.db.")
    traces = click.option(
        "--traces", metavar="PATH", help="The traces. Default: $BUSLENS_TRACES, else .buslens/traces.db."
    )
    return bus(traces(command))


def paging_options(command: CommandT) -> CommandT:
    limit = click.option("--limit", type=int, default=50, show_default=True, help="How many, up to 1000.")
    cursor = click.option("--cursor", help="Continue from an earlier page.")
    return limit(cursor(command))


@contextmanager
def opened(
    bus_url: str | None,
    traces_path: str | None,
    *,
    needs: "Source | None" = None,
    creates_traces: bool = False,
) -> Iterator["Operations"]:
    """Operations on the files that exist. A mistyped path must not become a reassuring empty file."""
    from ..bus import Bus
    from ..bus.errors import StoreError
    from ..collector import Collector
    from ..operations import Operations

    with closing(Bus(bus_url)) as bus, closing(Collector(traces_path)) as collector:
        absent = absent_files(bus.store.location, collector.location)
        if creates_traces:
            absent.pop("traces", None)
        if needs in absent:
            raise StoreError(absent[needs])
        yield Operations(bus, collector, absent=absent)


def absent_files(store_url: str, traces_path: str) -> dict["Source", str]:
    """A sentence for each of the two that does not exist."""
    absent: dict[Source, str] = {}
    store_path = store_url.removeprefix("sqlite:///")
    if not os.path.exists(store_path):
        absent["store"] = f"There is no store at {store_path}. Name one with --bus or $BUSLENS_BUS."
    if not os.path.exists(traces_path):
        absent["traces"] = (
            f"There are no traces at {traces_path}. Name them with --traces or $BUSLENS_TRACES."
        )
    return absent
