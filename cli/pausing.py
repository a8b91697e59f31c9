"""`buslens pause` and `buslens resume`."""

from typing import Any

import click

from ..operations.documents import to_json
from ..operations.pausing import Target, set_paused
from .escaping import one_line
from .opening import actor, opened
from .options import (
    target_options,
)
from .output import write_json


@click.command()
@target_options
def pause(**options: Any) -> None:
    """Pause a queue, a message type or a key. Running messages finish."""
    _switch(True, **options)


@click.command()
@target_options
def resume(**options: Any) -> None:
    """Resume a queue, a message type or a key."""
    _switch(False, **options)


def _switch(paused: bool, bus: str | None, traces: str | None, as_json: bool, **target: Any) -> None:
    with opened(bus, traces, needs="store") as operations:
        done = set_paused(operations, Target(**target), paused, actor=actor())
    verb = "pause" if paused else "resume"
    if as_json:
        write_json(to_json(done))
    else:
        click.echo(
            one_line(
                f"Would {verb} {done.subject}." if done.dry_run else f"{verb.capitalize()}d {done.subject}."
            )
        )
