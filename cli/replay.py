"""`buslens replay`."""

import contextlib
import pdb
import sys
from collections.abc import Iterator

import click
from rich.console import RenderableType
from rich.text import Text

from ..bus.handling.verdict import leaves
from ..bus.loading import load_bus
from ..bus.quantities import format_duration
from ..operations.documents import to_json
from ..operations.failures.replay import Replay, replayed, stored_original
from .opening import opened
from .options import json_option
from .output import dotted_name, indented, json_text, line, state_label, write, write_json
from .tracebacks import failure_lines


@click.command()
@click.argument("target", metavar="APP:BUS")
@click.argument("message_id", metavar="ID")
@click.option("--pdb", "debugs", is_flag=True, help="Open the debugger where it fails.")
@click.option("--all-handlers", is_flag=True, help="Also run the handlers that have succeeded.")
@click.option("--bus", "url", metavar="URL", help="The store to read it from. Default: the application's.")
@json_option
def replay(
    target: str, message_id: str, debugs: bool, all_handlers: bool, url: str | None, as_json: bool
) -> None:
    """Run a stored message here. What it dispatches is captured, and nothing stored changes.

    Its handlers really run, so what else they do, such as calling an API, really happens.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext():
            bus = load_bus(target)
            with opened(url or bus.store.url, None, needs="store") as operations:
                row = stored_original(operations.bus.store, message_id)
            report, errors = stack.enter_context(replayed(bus, row, all_handlers=all_handlers))
        write_json(to_json(report)) if as_json else write(*_described(report))
        if debugs and errors:
            pdb.post_mortem(next(leaves(errors[0])).__traceback__)
    if not report.succeeded:
        raise click.exceptions.Exit(1)


def _described(report: Replay) -> Iterator[RenderableType]:
    outcome = state_label("succeeded" if report.succeeded else "failed")
    yield Text.assemble(dotted_name(report.type), "  ", outcome, f" in {format_duration(report.duration)}")
    for handler in report.handlers:
        said = "skipped, as it has succeeded" if handler.outcome == "skipped" else handler.outcome
        yield Text.assemble("  ", dotted_name(handler.name, ""), " ", line(said, "dim"))
    for failure in report.failures:
        yield ""
        yield from failure_lines(failure)
    for message in report.dispatched:
        yield ""
        yield Text.assemble("Dispatched ", dotted_name(message.type), " ", line(f"({message.fate})", "dim"))
        yield indented(json_text(message.payload))
