"""Bulk operations, and the record of who did what."""

from msgspec import Struct

from . import audit
from .bulk import records
from .bulk.model import Operation
from .sources import Sources

OPERATIONS_SHOWN = 8


class ActivityView(Struct, frozen=True, kw_only=True):
    operations: list[Operation]
    """Those under way, then the latest. Only the first page has them."""
    items: list[audit.Entry]
    next: str | None
    missing: tuple[str, ...] = ()


def activity_view(sources: Sources, cursor: str | None = None, limit: int = 50) -> ActivityView:
    entries = sources.store(lambda store: audit.entries(store, cursor, limit))
    return ActivityView(
        operations=[] if cursor else latest_operations(sources),
        items=entries.items if entries else [],
        next=entries.next if entries else None,
        missing=sources.missing,
    )


def latest_operations(sources: Sources, limit: int = OPERATIONS_SHOWN) -> list[Operation]:
    return sources.store(lambda store: records.latest(store, limit)) or []
