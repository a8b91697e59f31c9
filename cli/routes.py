"""`buslens routes`."""

import contextlib
import sys
from typing import Any

import click
from rich.table import Column
from rich.text import Text

from ..bus import Retry
from ..bus.loading import load_bus
from ..bus.quantities import format_duration, seconds
from ..bus.routing.plans import RouteSummary
from ..operations.documents import to_json
from .options import json_option
from .output import dotted_name, figures, line, note, table, text, write, write_json


@click.command()
@click.argument("target", metavar="APP:BUS")
@json_option
def routes(target: str, as_json: bool) -> None:
    """Show each message type's queue, handlers, retries and limits."""
    # What the application prints as it is imported must not end up in the answer.
    with contextlib.redirect_stdout(sys.stderr):
        found = load_bus(target).routes()
    if as_json:
        write_json(to_json({"items": [_document(route) for route in found]}))
        return
    if not found:
        note("This bus has no routes and no handlers. Is the module that declares them imported?")
        return
    message, handlers = Column("Message", overflow="fold"), Column("Handlers", overflow="fold")
    listing = table(message, "Queue", handlers, "Retries", figures("Timeout"), "Limits")
    for route in found:
        listing.add_row(
            dotted_name(route.type),
            line(route.queue, "cyan") if route.queue else line("inline", "dim"),
            Text("\n").join(dotted_name(name, "") for name in route.handlers) or line("none", "yellow"),
            text(_retries(route.retry, route.in_caller) if route.retry else ""),
            format_duration(route.timeout) if route.timeout else "",
            line(", ".join(route.limits)),
        )
    write(listing)


def _retries(retry: Retry, in_caller: bool) -> str:
    if not retry.max_retries:
        return "none"
    if in_caller:
        return f"{retry.max_retries} at once"
    first = format_duration(min(seconds(retry.delay, "delay"), seconds(retry.max_delay, "max_delay")))
    growth = f", then ×{retry.multiplier:g}" if retry.multiplier > 1 and retry.max_retries > 1 else ""
    return f"{retry.max_retries} after {first}{growth}"


def _document(route: RouteSummary) -> dict[str, Any]:
    retry = route.retry and {
        "max_retries": route.retry.max_retries,
        "delay": seconds(route.retry.delay, "delay"),
        "multiplier": route.retry.multiplier,
        "max_delay": seconds(route.retry.max_delay, "max_delay"),
        "jitter": route.retry.jitter,
    }
    return {
        "type": route.type,
        "queue": route.queue,
        "handlers": route.handlers,
        "retry": retry,
        "timeout": route.timeout,
        "limits": route.limits,
    }
