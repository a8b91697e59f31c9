"""`python -m benchmarks`."""

from pathlib import Path

import click

from . import report
from .comparisons import COMPARISONS, WIDE
from .running import ROOT, measure

ROWS = COMPARISONS | WIDE


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option(
    "--peers",
    required=True,
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="The Python of an environment made from benchmarks/peers.txt.",
)
@click.option("--quick", is_flag=True, help="One run with a fifth of the messages.")
@click.option("--wide", is_flag=True, help="Each feature through each interface, with no peer.")
@click.option(
    "--folder",
    # Not the system's temporary folder, which is often in memory, where an fsync is free.
    default=ROOT / ".buslens",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder on the disk to measure. The default is .buslens in the checkout.",
)
def main(rows: tuple[str, ...], peers: Path, quick: bool, wide: bool, folder: Path) -> None:
    """Measure these rows, or all, each beside its peer."""
    folder.mkdir(parents=True, exist_ok=True)
    click.echo(report.heading(quick))
    for name in rows or (WIDE if wide else COMPARISONS):
        comparison = ROWS[name]
        # Resolving the link would leave the peers' environment.
        figures = measure(comparison, str(peers.absolute()), folder.absolute(), quick)
        click.echo(report.result(comparison, figures))


main()
