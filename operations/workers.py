"""The workers of the last hour, what each is running, and their graceful stop."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from ..bus.messages.headers import decode_headers
from ..bus.signals import WorkerStatus
from ..bus.stores.contract import Store
from ..bus.workers import roster
from . import audit
from .inputs import check_page_size, resolve_name
from .sources import Sources

Health = Literal["lost", "stopping", "live", "stopped"]
RUNNING_SHOWN = 4
ENDED_SHOWN = 20
_ORDER = ("live", "stopping", "lost", "stopped")


class Running(Struct, frozen=True):
    id: str
    type: str


class WorkerView(WorkerStatus, frozen=True, kw_only=True):
    health: Health
    stopped_by: str | None
    current: list[Running]
    """The first few of `running` that it still holds."""


class WorkerList(Struct, frozen=True, kw_only=True):
    items: list[WorkerView]
    """The live ones by id, then the others, the latest first."""
    total: int
    at: float
    missing: tuple[str, ...] = ()


def health_of(status: WorkerStatus, now: float) -> Health:
    if roster.is_live(status, now):
        return "live"
    return "lost" if status.lost or status.stop_reason is None else "stopped"


def worker_list(sources: Sources, limit: int = 1000) -> WorkerList:
    check_page_size(limit)
    now = sources.now()
    known = sources.store(roster.known_workers) or []
    known.sort(
        key=lambda each: (_ORDER.index(health := health_of(each, now)), each.id if health == "live" else "")
    )
    items = (
        sources.store(
            lambda store: _views(
                store,
                known[: min(limit, sum(roster.is_live(each, now) for each in known) + ENDED_SHOWN)],
                now,
            )
        )
        or []
    )
    return WorkerList(items=items, total=len(known), at=now, missing=sources.missing)


def stop_worker(store: Store, typed: str, *, actor: str, reason: str | None = None) -> str:
    """It finishes what it is running, and its supervisor does not replace it. Gives its id."""
    reason = audit.clean_reason(reason)
    worker = resolve_name(typed, (each.id for each in roster.known_workers(store)), "worker")
    roster.request_stop(store, worker, actor=actor)
    audit.record(
        store, actor=actor, action="stopped", subject=f"the worker {worker}", reason=reason, link="/workers"
    )
    return worker


def _views(store: Store, statuses: list[WorkerStatus], now: float) -> list[WorkerView]:
    asked = roster.stop_requests(store, [status.id for status in statuses])
    ids = [
        each for status in statuses if status.stop_reason is None for each in status.running[:RUNNING_SHOWN]
    ]
    rows = store.rows(ids=ids, state="leased", limit=len(ids))
    return [
        WorkerView(
            **asdict(status),
            health="stopping"
            if (health := health_of(status, now)) == "live" and status.id in asked
            else health,
            stopped_by=asked.get(status.id),
            current=[
                Running(row.id, decode_headers(row.headers).type) for row in rows if row.owner == status.id
            ],
        )
        for status in statuses
    ]
