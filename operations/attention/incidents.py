"""Incidents: findings that alerts follow from start to end. In the store, they outlast restarts."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...bus.stores.contract import Drop, Put, Record, Store
from .findings import Attention, Finding

_SPACE = "incidents"
_MOST_FOLLOWED = 10_000


class Incident(Struct, frozen=True):
    finding: Finding
    """As it was when it was confirmed."""
    since: float
    confirmed: bool = False
    """It has lasted long enough to be told, and will be, however soon it ends."""
    announced: bool = False
    absent_since: float | None = None
    tries: int = 0
    next_try: float = 0.0
    error: str | None = None
    """Why the last delivery failed."""


def advanced(incident: Incident, attention: Attention, confirm_after: float) -> Incident | None:
    """The incident after one more look. None for one that ended before it was confirmed."""
    current = next((each for each in attention.findings if each.id == incident.finding.id), None)
    over = attention.rules_out(incident.finding)
    if incident.confirmed:
        return replace(incident, absent_since=(incident.absent_since or attention.at) if over else None)
    if current is None:
        return None
    if attention.at - incident.since >= confirm_after:
        return replace(incident, finding=current, confirmed=True)
    return incident


def read_incidents(store: Store, ids: list[str] | None = None) -> dict[str, tuple[Incident, int]]:
    """Oldest first, each with the version that guards a change to it."""
    return {
        record.key: (msgspec.json.decode(record.value, type=Incident), record.version)
        for record in store.records(_SPACE, keys=ids, limit=_MOST_FOLLOWED)
    }


def saved(incident: Incident, version: int | None) -> Put:
    return Put(Record(_SPACE, incident.finding.id, msgspec.json.encode(incident), incident.since), version)


def dropped(incident: Incident, version: int | None) -> Drop:
    return Drop(_SPACE, incident.finding.id, version)
