"""`buslens cancel` and `buslens hasten`."""

from functools import partial
from typing import Any

import click

from ..operations.message_actions import act_on_message
from .bulk import Action, act, choosing_options

_NOUN = "waiting message"
CANCEL = Action(
    "cancel",
    "Cancel",
    _NOUN,
    "Cancelled {}. For a day, `buslens failed restore ID` undoes it.",
    partial(act_on_message, action="cancel"),
)
HASTEN = Action(
    "hasten", "Bring forward", _NOUN, "Put {} first in line.", partial(act_on_message, action="hasten")
)


@click.command()
@choosing_options
def cancel(**options: Any) -> None:
    """Cancel waiting messages. It can be undone for a day."""
    act(CANCEL, **options)


@click.command()
@choosing_options
def hasten(**options: Any) -> None:
    """Run waiting messages now.

    It ends a delay or backoff, and puts them first in line. Limits and pauses still hold.
    """
    act(HASTEN, **options)
