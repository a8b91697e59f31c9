"""`buslens failed edit`."""

import click

from ..operations.documents import to_json
from ..operations.failures.assignments import with_assignments
from ..operations.failures.editing import Editor
from .opening import actor, opened
from .options import dry_run_option, json_option, location_options, reason_option
from .output import text, write, write_json

_LOOKS = {"same": ("  ", "dim"), "removed": ("- ", "red"), "added": ("+ ", "green"), "gap": ("  …", "dim")}


@click.command()
@click.argument("message_id", metavar="ID")
@click.option(
    "--set",
    "assignments",
    metavar="FIELD=VALUE",
    multiple=True,
    help="Change one field, such as order.currency=EUR. Without it, your editor opens.",
)
@reason_option
@dry_run_option
@location_options
@json_option
def edit(
    message_id: str,
    assignments: tuple[str, ...],
    reason: str | None,
    dry_run: bool,
    bus: str | None,
    traces: str | None,
    as_json: bool,
) -> None:
    """Edit a dead letter's payload, and retry it. Masked fields keep their stored values."""
    if not (dry_run or (reason or "").strip()):
        raise click.UsageError("Say why with --reason. It is kept with the message.")
    with opened(bus, traces, needs="store") as operations:
        editor = Editor(operations, message_id)
        shown = editor.draft().payload
        payload = (
            with_assignments(shown, assignments)
            if assignments
            else click.edit(shown, extension=".json") or shown
        )
        change = (
            editor.preview(payload) if dry_run else editor.retry(payload, actor=actor(), reason=reason or "")
        )
    if as_json:
        write_json(to_json(change))
    else:
        write(*(text(_LOOKS[each.kind][0] + each.text, _LOOKS[each.kind][1]) for each in change.diff))
        click.echo("It is back on its queue." if change.retried else "Nothing was changed.")
