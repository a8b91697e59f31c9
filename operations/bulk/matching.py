"""The stored messages that match a search, whether or not a collector has recorded them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...bus.stores.contract import Row, RowState, Store
from ...collector.reading.stored_rows import matching_rows, searchable
from ...collector.search.grammar import narrowed, parse
from ..inputs import InputError
from .model import Item, item_of

if TYPE_CHECKING:
    from ..service import Operations

BATCH = 1000
_BODIES_AT_ONCE = 100
_TRACED_AS = {
    "dead": ("dead",),
    "ready": ("queued", "delayed", "throttled", "retrying"),
    "removed": ("discarded",),
}


def walk(store: Store, state: RowState, queue: str | None = None) -> Iterator[list[Row]]:
    """It ends although dead letters are retried and die again meanwhile. A row that moves can come twice."""
    due_by, after = store.now() if state != "ready" else None, None
    while rows := store.rows(state=state, queue=queue, due_by=due_by, after=after, limit=BATCH):
        yield rows
        after = rows[-1].due, rows[-1].order


def traced_as(state: RowState, query: str) -> str:
    return narrowed(f"state:{','.join(_TRACED_AS[state])}", query)


def matching(operations: "Operations", state: RowState, query: str) -> Iterator[Item]:
    _check(query)
    operations.attach()
    operations.collector.catch_up() if state == "dead" else operations.collector.flush()
    store, traces = operations.bus.store, operations.traces
    # The store is read first, so that the search has seen whatever the traces are then found to have.
    batches = []
    for rows in walk(store, state):
        with traces.reading() as connection:
            known = searchable(connection, [row.id for row in rows], _TRACED_AS[state])
        batches.append(([*map(item_of, rows)], [row.id for row in rows if row.id not in known]))
    found = set(traces.ids(traced_as(state, query)))
    for items, unknown in batches:
        found.difference_update(unknown)
        for start in range(0, len(unknown), _BODIES_AT_ONCE):
            if whole := store.rows(ids=unknown[start : start + _BODIES_AT_ONCE], state=state, bodies=True):
                found.update(matching_rows(whole, query, store.now()))
        yield from (item for item in items if item.id in found)


def _check(query: str) -> None:
    if not query.strip():
        raise InputError("The query is empty. To choose every message, ask for all of them.")
    # Search passes over punctuation, so such a query would choose everything.
    typed = "".join((clause.field or "") + value.text for clause in parse(query) for value in clause.values)
    if not any(map(str.isalnum, typed)):
        raise InputError(f"The query {query[:60]!r} has no word or field to search for.")
