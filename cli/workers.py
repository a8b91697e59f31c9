"""`buslens workers`."""

import click

from ..bus.quantities import format_size
from ..operations.documents import to_json
from ..operations.sources import require_answer
from ..operations.wording import short_name
from ..operations.workers import stop_worker, worker_list
from .escaping import one_line
from .opening import actor, opened
from .options import json_option, location_options, reason_option
from .output import ago, figures, line, note, table, write, write_json

_COLOURS = {"live": "green", "stopping": "yellow", "lost": "yellow", "stopped": "dim"}


@click.command()
@click.option("--stop", metavar="WORKER", help="Have this worker finish what it is running, and exit.")
@reason_option
@location_options
@json_option
def workers(stop: str | None, reason: str | None, bus: str | None, traces: str | None, as_json: bool) -> None:
    """List the workers of the last hour, or stop one."""
    with opened(bus, traces, needs="store") as operations:
        if stop is not None:
            stopped = stop_worker(operations.bus.store, stop, actor=actor(), reason=reason)
            said = one_line(f"{stopped} stops once its running messages finish.")
            return write_json(to_json({"id": stopped, "health": "stopping"})) if as_json else click.echo(said)
        found = require_answer(worker_list(operations.sources()))
    if as_json:
        return write_json(to_json(found))
    if not found.items:
        return note("No worker has run in the last hour.")
    listing = table(
        "Worker", "State", "Release", "Queues", *map(figures, ("Handled", "Memory", "Heartbeat")), "Doing"
    )
    for worker in found.items:
        listing.add_row(
            line(worker.id, "bold"),
            line(worker.health, _COLOURS[worker.health]),
            line(worker.release),
            line(", ".join(worker.queues)),
            f"{worker.handled:,}",
            format_size(worker.memory),
            ago(worker.at, found.at),
            line(worker.stop_reason or ", ".join(short_name(each.type) for each in worker.current)),
        )
    return write(listing)
