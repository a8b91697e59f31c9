"""`buslens schedules`."""

from typing import get_args

import click

from ..operations.documents import to_json
from ..operations.schedules import Action, act_on_schedule, schedule_list
from ..operations.sources import require_answer
from .escaping import one_line
from .opening import actor, opened
from .options import json_option, location_options
from .output import ago, line, local_time, note, state_label, table, write, write_json


@click.command()
@click.argument("action", type=click.Choice(get_args(Action), case_sensitive=False), required=False)
@click.argument("name", required=False)
@location_options
@json_option
def schedules(
    action: Action | None, name: str | None, bus: str | None, traces: str | None, as_json: bool
) -> None:
    """List schedules; or run one now, or forget one that is no longer declared."""
    with opened(bus, traces, needs="store") as operations:
        if action:
            outcome = act_on_schedule(operations.bus.store, name or "", action, actor=actor())
            return write_json(to_json({"outcome": outcome})) if as_json else click.echo(one_line(outcome))
        found = require_answer(schedule_list(operations.sources()))
    if as_json:
        return write_json(to_json(found))
    if not found.items:
        return note("No worker has declared a schedule.")
    listing = table("Schedule", "When", "Last run", "", "Next run", "")
    for each in found.items:
        listing.add_row(
            line(each.name, "bold"),
            line(f"{each.cron} ({each.zone})"),
            ago(each.last_at, found.at) if each.last_at else "never",
            state_label(each.last_message.state) if each.last_message else "",
            local_time(each.next_at)[:19],
            line(each.error or ("overdue" if each.overdue else ""), "red"),
        )
    return write(listing)
