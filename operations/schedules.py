"""Schedules: their last and next runs, and running one now."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from ..bus.schedules import state
from ..bus.stores.contract import Store
from ..collector.model import Summary
from . import audit
from .inputs import resolve_name
from .reconcile import current_summaries
from .sources import Sources

Action = Literal["run", "forget"]


class ScheduleView(state.ScheduleState, frozen=True, kw_only=True):
    overdue: bool
    last_message: Summary | None


class ScheduleList(Struct, frozen=True, kw_only=True):
    items: list[ScheduleView]
    """The overdue first, then by name."""
    at: float
    missing: tuple[str, ...] = ()


def schedule_list(sources: Sources) -> ScheduleList:
    stored, now = [each for each, _ in (sources.store(state.read_schedules) or {}).values()], sources.now()
    ids = [each.last_id for each in stored if each.last_id]
    traced = (sources.traces(lambda traces: traces.summaries(ids)) if ids else None) or {}
    last = {summary.id: summary for summary in current_summaries(sources, list(traced.values()))}
    items = [
        ScheduleView(**asdict(each), overdue=each.is_overdue(now), last_message=last.get(each.last_id or ""))
        for each in stored
    ]
    return ScheduleList(
        items=sorted(items, key=lambda each: not each.overdue), at=now, missing=sources.missing
    )


def act_on_schedule(store: Store, typed: str, action: Action, *, actor: str) -> str:
    """Gives a sentence that says what follows."""
    name = resolve_name(typed, state.read_schedules(store), "schedule")
    state.request_run(store, name, actor=actor) if action == "run" else state.forget(store, name)
    audit.record(
        store,
        actor=actor,
        action="ran" if action == "run" else "forgot",
        subject=f"the schedule {name}",
        link="/schedules",
    )
    return (
        f"A worker will dispatch {name} now."
        if action == "run"
        else f"{name} is forgotten, until a worker declares it again."
    )
