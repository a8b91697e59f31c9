"""The options that commands share, and the store and traces that they name."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import click
import psutil

from ..bus.errors import ConfigurationError, StoreError
from ..bus.quantities import parse_duration, parse_size

if TYPE_CHECKING:
    from ..bus.stores.contract import Store
    from ..operations import Operations
    from ..operations.sources import Source

CommandT = TypeVar("CommandT", bound=Callable[..., object])

json_option = click.option("--json", "as_json", is_flag=True, help="Print what the JSON API returns.")

reason_option = click.option("--reason", help="Why, for the record.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
# A negated term starts with a dash, so a command that takes a query has no short options.
QUERY_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


class Quantity(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], float]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._parse(str(value))
        except ConfigurationError as error:
            self.fail(str(error), param, ctx)


DURATION = Quantity("duration", parse_duration)
SIZE = Quantity("size", parse_size)


def _joined_query(context: click.Context, _: click.Parameter, terms: tuple[str, ...]) -> str:
    if "-h" in terms:
        click.echo(context.get_help())
        context.exit()
    if option := next((term for term in terms if term.startswith("--")), None):
        raise click.NoSuchOption(option)
    return " ".join(terms)


query_argument = click.argument("query", nargs=-1, callback=_joined_query)


def actor() -> str:
    """Who the record of actions says has run a command."""
    return f"{psutil.Process().username()} (command line)"


def with_options(*options: Callable[[Any], Any]) -> Callable[[CommandT], CommandT]:
    """One decorator for several, which are listed in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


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
    from ..collector import Collector
    from ..operations import Operations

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


def absent_files(store: "Store | None", traces_path: str) -> dict["Source", str]:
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


target_options = with_options(
    click.option("--queue", help="Those on this queue."),
    click.option("--type", help="Those of this type, by its class name."),
    click.option("--key", help="Those under this key of a limit."),
    click.option("--limit", help="The key's limit, when several have such a key."),
    click.option("--query", help="Those that match a search, such as 'type:SendEmail since:1h'."),
)
