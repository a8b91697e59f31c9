"""Starting a target, and a run on it under faults."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import click

from benchmarks.servers import Postgres, RabbitMQ, Redis, Server
from buslens.bus import Bus, StoreError

from .checks import CHECKS
from .evidence import ask_dashboard, gather, query
from .fleet import TOKEN, Fleet

SERVERS: dict[str, Callable[[], Server] | None] = {
    "sqlite": None,
    "postgres": Postgres,
    "redis": Redis,
    "rabbitmq": RabbitMQ,
}
_BETWEEN_HARMS = 1.5
_PATIENCE = 120.0
# The journal and the dead letters reach the traces within a few seconds.
_AGREES_WITHIN = 20.0
_BROKER_COUNTS_EVERY = 5.0


@contextmanager
def started(
    folder: Path, store: str, seed: int, rate: float, **variables: str
) -> Iterator[tuple[Fleet, Bus]]:
    with ExitStack() as stack:
        server = stack.enter_context(make()) if (make := SERVERS[store]) else None
        url = str(folder / ".buslens/bus.db")
        if isinstance(server, RabbitMQ):
            variables["CHAOS_BROKER"] = server.url
        elif server:
            url = server.url
        # The caller's own variables could point the run at real queues.
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("BUSLENS_", "OTEL_", "CHAOS_"))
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


def _is_settled(folder: Path, fleet: Fleet, bus: Bus) -> bool:
    """Asked in the order in which a message travels, so that none can slip between two answers."""
    with suppress(StoreError, OSError):
        ask_dashboard(fleet, "/healthz")
        unswept = query(folder / "application.db", "SELECT id FROM buslens_outbox LIMIT 1")
        if unswept or (isinstance(fleet.server, RabbitMQ) and _held_by_broker(fleet.server)):
            return False
        return all(count.state == "dead" for count in bus.store.counts())
    return False


def _held_by_broker(broker: RabbitMQ) -> int:
    """Unacknowledged deliveries too, which AMQP itself cannot count."""
    time.sleep(_BROKER_COUNTS_EVERY)
    return int(broker.control("list_queues", "messages", "--quiet", "--no-table-headers") or 0)


def _before(deadline: float, complaint: str) -> None:
    if time.monotonic() > deadline:
        raise click.ClickException(f"{complaint}.")
