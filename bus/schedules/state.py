"""Where each schedule stands, kept in the store. Needs none of the application's code."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..stores.contract import Drop, Put, Record, Store

SPACE = "schedules"
OVERDUE_AFTER = 60.0
_MOST = 1000


class ScheduleState(Struct, frozen=True, kw_only=True):
    name: str
    cron: str
    zone: str
    meaning: str
    declared_at: float
    """When the worker that brought this definition started. During a deploy, the newer one wins."""
    next_at: float
    last_at: float | None = None
    last_id: str | None = None
    requested_by: str | None = None
    """Who has asked for a run now."""
    claimed_until: float = 0.0
    error: str | None = None
    """Why its message could not be dispatched."""

    @property
    def turn(self) -> tuple[object, ...]:
        """Changes with each run and each new definition, and not with a claim or a request."""
        return self.cron, self.zone, self.next_at, self.last_id

    def is_overdue(self, now: float) -> bool:
        return now > self.next_at + OVERDUE_AFTER


def read_schedules(store: Store, names: list[str] | None = None) -> dict[str, tuple[ScheduleState, int]]:
    """By name, each with the version that guards a change to it."""
    records = store.records(SPACE, keys=names, limit=_MOST)
    return {each.key: (msgspec.json.decode(each.value, type=ScheduleState), each.version) for each in records}


def saved(state: ScheduleState, version: int) -> Put:
    return Put(Record(SPACE, state.name, msgspec.json.encode(state)), version)


def request_run(store: Store, name: str, *, actor: str) -> None:
    """A worker dispatches it within a second. Its occurrences stay as they are."""
    while found := read_schedules(store, [name]).get(name):
        if not store.commit([[saved(replace(found[0], requested_by=actor), found[1])]]):
            return


def forget(store: Store, name: str) -> None:
    """For one that the application no longer declares. A worker that still does brings it back."""
    store.commit([[Drop(SPACE, name)]])
