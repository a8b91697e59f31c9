"""The two kinds of run: a short one under faults, and a long calm one that watches for growth."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import click
import psutil

from benchmarks.servers import Postgres, Redis, Server
from buslens.bus import Bus, StoreError

from .checks import CHECKS
from .evidence import ask_dashboard, gather, query
from .fleet import TOKEN, Fleet

SERVERS: dict[str, Callable[[], Server] | None] = {
    "sqlite": None,
    "postgres": Postgres,
    "redis": Redis,
}
_BETWEEN_HARMS = 1.5
_PATIENCE = 120.0
# The journal and the dead letters reach the traces within a few seconds.
_AGREES_WITHIN = 20.0


@contextmanager
def started(
    folder: Path, store: str, seed: int, rate: float, **variables: str
) -> Iterator[tuple[Fleet, Bus]]:
    with ExitStack() as stack:
        server = stack.enter_context(make()) if (make := SERVERS[store]) else None
        url = server.url if server else str(folder / ".buslens/bus.db")
        # The caller's own variables could point the run at real queues.
        env = {
            name: value for name, value in os.environ.items() if not name.startswith(("BUSLENS_", "OTEL_"))
        }
        env |= {
            "BUSLENS_BUS": url,
            "BUSLENS_TOKEN": TOKEN,
            "PYTHONPATH": str(Path(__file__).parent.parent),
            **variables,
        }
        query(folder / "application.db", "PRAGMA journal_mode = WAL")
        query(folder / "application.db", "CREATE TABLE committed (key TEXT PRIMARY KEY)")
        fleet = Fleet(folder, env, server, seed, rate)
        stack.callback(fleet.stop)
        fleet.keep_running()
        yield fleet, stack.enter_context(closing(Bus(url)))


def under_faults(folder: Path, store: str, seed: int, messages: int, rate: float, breakage: str) -> bool:
    """Whether every promise held."""
    with started(folder, store, seed, rate, CHAOS_BREAK=breakage) as (fleet, bus):
        ledger, give_up_at = folder / "ledger", time.monotonic() + _PATIENCE + 20 * messages / rate
        while not ledger.exists() or ledger.read_bytes().count(b"accepted") < messages:
            _before(give_up_at, "The producers made no headway")
            time.sleep(_BETWEEN_HARMS)
            if ledger.exists() and not breakage:
                fleet.do_harm()
            fleet.keep_running()
        fleet.stop("producer")
        give_up_at = time.monotonic() + _PATIENCE + messages / 500
        while not _is_settled(folder, fleet, bus):
            _before(give_up_at, "The workers did not finish")
            fleet.keep_running()
            time.sleep(0.2)
        give_up_at = time.monotonic() + _AGREES_WITHIN
        while True:
            evidence = gather(folder, fleet, bus)
            breaches = {check.__name__.replace("_", " "): list(check(evidence)) for check in CHECKS}
            only_the_dashboard = [name for name, found in breaches.items() if found] == [
                "the dashboard agrees"
            ]
            if not only_the_dashboard or time.monotonic() > give_up_at:
                break
            time.sleep(1)
    repeats = sum(len(runs) > 1 for runs in evidence.runs.values())
    click.echo(
        f"{store}, seed {seed}: {len(evidence.accepted):,} accepted, {len(evidence.dead):,} dead, "
        f"{repeats:,} repeated, {len(fleet.harms)} faults"
    )
    for name, found in breaches.items():
        click.echo(
            f"  {'BROKEN' if found else 'held':<6}  {name}"
            + (f": {len(found):,}, such as: {found[0]}" if found else "")
        )
    return not any(breaches.values())


def calm(folder: Path, store: str, minutes: int, rate: float) -> None:
    """Prints what each process holds, a line a minute, while the dashboard's pages are being read."""
    with started(folder, store, 0, rate, CHAOS_TRACES_SIZE="20 MiB") as (fleet, _):
        click.echo(f"minute  traces MiB  store MiB  then MiB/handles of: {', '.join(fleet.processes)}")
        for minute in range(1, minutes + 1):
            for path in ("/", "/messages", "/chains", "/limits", "/dead-letters", "/workers") * 2:
                time.sleep(5)
                ask_dashboard(fleet, path)
            sizes = (
                sum(each.stat().st_size for each in folder.glob(f".buslens/{name}.db*")) / 2**20
                for name in ("traces", "bus")
            )
            held = [_held_by(fleet.family(name)) for name in fleet.processes]
            click.echo(f"{minute:>6}  {'  '.join(f'{size:>9.1f}' for size in sizes)}  {'  '.join(held)}")


def _held_by(family: list[psutil.Process]) -> str:
    memory = sum(each.memory_info().rss for each in family)
    return f"{memory / 2**20:.0f}/{sum(each.num_fds() for each in family)}"


def _is_settled(folder: Path, fleet: Fleet, bus: Bus) -> bool:
    with suppress(StoreError, OSError):
        ask_dashboard(fleet, "/healthz")
        unswept = query(folder / "application.db", "SELECT id FROM buslens_outbox LIMIT 1")
        return not unswept and all(count.state == "dead" for count in bus.store.counts())
    return False


def _before(deadline: float, complaint: str) -> None:
    if time.monotonic() > deadline:
        raise click.ClickException(f"{complaint}.")
