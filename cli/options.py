"""The options that commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from ..bus.errors import ConfigurationError
from ..bus.quantities import parse_duration, parse_size

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

limit_option = click.option("--limit", type=int, default=50, show_default=True, help="How many, up to 1000.")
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


def with_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several, which are listed in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


location_options = with_options(
    click.option("--bus", metavar="URL", help="The store. Default: $BUSLENS_BUS, else .buslens/bus.db."),
    click.option(
        "--traces", metavar="PATH", help="The traces. Default: $BUSLENS_TRACES, else .buslens/traces.db."
    ),
)
paging_options = with_options(limit_option, click.option("--cursor", help="Continue from an earlier page."))
# For a command that changes whatever its options name.
target_options = with_options(
    click.option("--queue", help="Those on this queue."),
    click.option("--type", help="Those of this type, by its class name."),
    click.option("--key", help="Those under this key of a limit."),
    click.option("--limit", help="The key's limit, when several have such a key."),
    click.option("--query", help="Those that match a search, such as 'type:SendEmail since:1h'."),
    dry_run_option,
    reason_option,
    location_options,
    json_option,
)
