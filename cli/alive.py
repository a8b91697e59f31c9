"""`buslens alive`."""

import time
from pathlib import Path

import click

from ..bus.quantities import format_duration
from .options import DURATION


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--within", type=DURATION, default="60s", show_default=True, help="The longest silence.")
def alive(file: Path, within: float) -> None:
    """A liveness probe: succeed if a worker has lately touched its --heartbeat-file."""
    if not file.exists():
        raise click.ClickException(f"There is no {file}. Start the worker with --heartbeat-file {file}.")
    if (silence := time.time() - file.stat().st_mtime) > within:
        raise click.ClickException(f"The worker has been silent for {format_duration(silence)}.")
