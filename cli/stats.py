"""`buslens stats`."""

from collections.abc import Iterator

import click
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ..bus.quantities import format_duration, format_size
from ..operations.documents import to_json
from ..operations.stats import QueueStats, Stats
from ..operations.wording import counted
from .opening import opened
from .options import json_option, location_options
from .output import ago, figures, line, state_label, table, text, warn, write, write_json


@click.command()
@location_options
@json_option
def stats(bus: str | None, traces: str | None, as_json: bool) -> None:
    """Show queues, pauses and counts by state."""
    with opened(bus, traces, needs="store") as operations:
        # Without the store, an empty table of queues would say that all is well.
        operations.bus.store.open()
        current = operations.stats()
    warn(current.missing)
    if as_json:
        write_json(to_json(current))
    else:
        write(*_report(current))


def _report(current: Stats) -> Iterator[RenderableType]:
    yield _queues(current.queues) if current.queues else text("Every queue is empty.")
    for pause in current.pauses:
        yield line(f"The {pause.target} {pause.name} is paused by {pause.actor}.", "yellow")
    yield ""
    yield text(
        f"{counted(len(current.workers), 'worker')} running." if current.workers else "No worker is running."
    )
    if health := current.traces:
        yield ""
        since = f", the oldest from {ago(health.oldest_at, current.at)}" if health.oldest_at else ""
        yield text(f"Traces: {counted(health.messages, 'message')} in {format_size(health.size)}{since}")
        counts = [Text.assemble(state_label(state), f" {n:,}") for state, n in current.states.items() if n]
        if counts:
            yield Text("   ").join(counts)
        if health.dropped_events:
            yield text(
                f"Dropped: {counted(health.dropped_events, 'event')}, so some history is missing", "yellow"
            )


def _queues(queues: list[QueueStats]) -> Table:
    listing = table(
        "Queue",
        *map(figures, ("Queued", "Throttled", "Delayed", "Running", "Dead", "Oldest wait", "Workers")),
    )
    for queue in queues:
        listing.add_row(
            line(queue.name, "bold"),
            _count(queue.queued + queue.paused),
            _count(queue.throttled),
            _count(queue.delayed),
            _count(queue.running),
            _count(queue.dead, "red"),
            "" if queue.oldest_wait is None else format_duration(queue.oldest_wait),
            line("none", "red") if queue.is_stranded else _count(queue.workers),
        )
    return listing


def _count(number: int, style: str = "") -> Text:
    return line(f"{number:,}", style if number else "dim")
