"""`buslens chains`."""

import time

import click
from rich.text import Text

from ..operations.chains import FILTERS, ChainView, chain_list
from ..operations.documents import to_json
from ..operations.sources import require_answer
from ..operations.wording import short_name
from .listing import Listing
from .opening import opened
from .options import json_option, location_options, paging_options
from .output import STATE_LOOKS, Look, ago, figures, line, note, note_next_page, warn, write, write_json


@click.command()
@click.option("--state", type=click.Choice(FILTERS, case_sensitive=False), help="Only these.")
@paging_options
@location_options
@json_option
def chains(
    state: str | None, limit: int, cursor: str | None, bus: str | None, traces: str | None, as_json: bool
) -> None:
    """List chains, newest first. To resume one, retry the id of its dead step."""
    with opened(bus, traces, needs="traces") as operations:
        found = require_answer(chain_list(operations.sources(), state or "", cursor, limit))
    warn(found.missing)
    if as_json:
        return write_json(to_json(found))
    if not found.items:
        return note("There are no such chains." if state or cursor else "No chains are recorded yet.")
    listing = Listing("State", figures("Step"), "Its id", figures("Started"), detail="Steps")
    now = time.time()
    for chain in found.items:
        listing.add(
            chain.id,
            line("stalled" if chain.stalled else chain.state, STATE_LOOKS[chain.front.state].colour),
            line(f"{chain.position + 1:,} of {chain.length:,}"),
            line(chain.front.id, "dim"),
            line(ago(chain.started_at, now)),
            detail=_steps(chain),
        )
    write(listing)
    return note_next_page(found.next)


def _steps(chain: ChainView) -> Text:
    looks = [STATE_LOOKS[step.message.state] if step.message else Look("·", "dim") for step in chain.steps]
    names = [short_name(step.type or "?") for step in chain.steps]
    return Text("  ").join(
        line(f"{icon} {name}", colour) for (icon, colour), name in zip(looks, names, strict=True)
    )
