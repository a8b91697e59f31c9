"""Runs each trial in a new process and an empty folder."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from .comparisons import Comparison
from .servers import MissingProgram, Server
from .trials.measuring import SERVER

ROOT = Path(__file__).parent.parent


def run_trial(python: str, trial: str, count: int, folder: Path, server: type[Server] | None = None) -> float:
    # A bus URL in the environment would point a trial at someone's real queues.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("BUSLENS_", "OTEL_"))}
    # Installed code is compiled once, as the peers' is.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory(prefix="trial-", dir=folder) as scratch, ExitStack() as stack:
        try:
            env[SERVER] = stack.enter_context(server()).url if server else ""
        except MissingProgram as error:
            raise click.ClickException(f"The trial {trial} {error}") from None
        done = subprocess.run(
            [python, "-m", "benchmarks.trials", trial, str(count)],
            cwd=scratch,
            env=env | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise click.ClickException(f"The trial {trial} failed.\n{done.stderr.strip()}")
    *details, figure = done.stdout.splitlines()
    if details:
        (folder / f"{trial.partition(':')[2]}.txt").write_text("\n".join(details))
    return float(figure)


def measure(comparison: Comparison, peers: str, folder: Path, quick: bool) -> list[list[float]]:
    """For each round, Buslens's figure and then the peer's. They take turns, to share any noise."""
    sides = [(sys.executable, comparison.trial)]
    if comparison.peer:
        sides.append((sys.executable if comparison.peer.is_buslens else peers, comparison.peer.trial))
    count, rounds = (max(comparison.count // 5, 1), 1) if quick else (comparison.count, comparison.rounds)
    return [
        [run_trial(python, trial, count, folder, comparison.server) for python, trial in sides]
        for _ in range(rounds)
    ]
