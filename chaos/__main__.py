"""`make chaos`."""

import shutil
import tempfile
from pathlib import Path

import click

from .runs import SERVERS, under_faults
from .soak import SHORTEST, stays_flat


@click.command()
@click.argument("stores", nargs=-1, type=click.Choice(list(SERVERS), case_sensitive=False))
@click.option(
    "--seed", default=1, show_default=True, help="Fixes the messages and the faults, though not their timing."
)
@click.option("--messages", default=100_000, show_default=True)
@click.option("--rate", default=1500.0, show_default=True, help="Messages a second.")
@click.option(
    "--break",
    "breakage",
    type=click.Choice(["early", "never"]),
    help="Break acknowledgements, and nothing else, to see the checks fail.",
)
@click.option(
    "--soak",
    type=click.IntRange(SHORTEST),
    metavar="MINUTES",
    help="Do no harm, and fail unless memory, handles and disk stay flat.",
)
def main(
    stores: tuple[str, ...], seed: int, messages: int, rate: float, breakage: str | None, soak: int | None
) -> None:
    """Run each store, and RabbitMQ, under random faults. The files of a run that fails are kept."""
    held = []
    for store in stores or SERVERS:
        folder = Path(tempfile.mkdtemp(prefix="buslens-chaos-"))
        click.echo(f"Running in {folder}", err=True)
        held.append(
            stays_flat(folder, store, soak, rate)
            if soak
            else under_faults(folder, store, seed, messages, rate, breakage or "")
        )
        if held[-1]:
            shutil.rmtree(folder)
    raise SystemExit(not all(held))


main()
