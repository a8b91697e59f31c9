"""Which messages a bulk operation covers. The traces may search, but the store decides."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ...bus.diagnostics.redaction import Redactor
from ...bus.messages.headers import decode_headers
from ...bus.stores.contract import Row, RowState, Store
from ..failures.groups import clean_group_id
from ..inputs import InputError, clean_id, clean_ids
from ..names import key_named, queue_named, type_named
from ..wording import key_name, short_name
from .matching import BATCH, matching, traced_as, walk
from .model import UNFIT, Item, Kind, Selection, item_of

if TYPE_CHECKING:
    from ..service import Operations

STATE_OF: dict[Kind, RowState] = {
    "retry": "dead",
    "careful": "dead",
    "remove": "dead",
    "cancel": "ready",
    "hasten": "ready",
    "restore": "removed",
}


class Scope(Struct, kw_only=True, forbid_unknown_fields=True):
    """One of `deaths`, `ids`, `query`, `group` and `all`; or any of `queue`, `type` and `key` together."""

    deaths: dict[str, int] | None = None
    """By id, the death that the operator saw."""
    ids: list[str] | None = None
    query: str | None = None
    group: str | None = None
    all: bool = False
    queue: str | None = None
    type: str | None = None
    key: str | None = None
    limit: str | None = None


def choose(operations: "Operations", kind: Kind, scope: Scope) -> Selection:
    store, state = operations.bus.store, STATE_OF[kind]
    _check(scope)
    if scope.deaths is not None or scope.ids is not None:
        return Selection(_named(store, state, scope), "")
    if scope.group is not None:
        group = clean_group_id(scope.group)
        items = _once_each(matching(operations, state, f"group:{group}"))
        example = operations.traces.messages(f"group:{group}", None, 1).items
        cause = short_name(example[0].error_type or group) if example else group
        return Selection(items, f"that died of {cause}", group)
    if scope.query is not None:
        items = _once_each(matching(operations, state, scope.query))
        return Selection(items, f"matching {Redactor().text(scope.query.strip(), 200)}")
    return _from_the_store(operations, state, scope)


def estimate(operations: "Operations", kind: Kind, scope: Scope) -> int:
    """About how many `choose` would give for a query, a group or all."""
    state = STATE_OF[kind]
    if scope.all:
        return sum(count.total for count in operations.bus.store.counts(state=state))
    if state != "dead":
        # The upkeep of the traces reads back dead letters alone, so only their count can be trusted.
        return len(choose(operations, kind, scope).items)
    query = f"group:{clean_group_id(scope.group)}" if scope.group else scope.query or ""
    return operations.traces.count(traced_as(state, query))


def rows_of(store: Store, ids: Sequence[str]) -> Iterator[Row]:
    for start in range(0, len(ids), BATCH):
        yield from store.rows(ids=ids[start : start + BATCH], limit=BATCH)


def _once_each(walked: Iterable[Item]) -> list[Item]:
    """A dead letter that is retried and dies again during the walk stays chosen at the death first seen."""
    items: dict[str, Item] = {}
    for item in walked:
        items.setdefault(item.id, item)
    return list(items.values())


def _check(scope: Scope) -> None:
    """Whatever was ignored here would widen the set, as an unset shell variable would."""
    names = {"queue": scope.queue, "type": scope.type, "key": scope.key}
    for name, value in names.items():
        if value == "":
            raise InputError(f"The {name} is empty. Name one, or leave it out.")
    if scope.limit is not None and scope.key is None:
        raise InputError("Here limit is the name of a key's limit, not a number of messages. It needs a key.")
    ways = (scope.deaths, scope.ids, scope.query, scope.group, scope.all or None, any(names.values()) or None)
    if sum(way is not None for way in ways) != 1:
        raise InputError(
            "Say which messages with exactly one of: ids, a query, a group, all, or a queue, type or key."
        )


def _named(store: Store, state: RowState, scope: Scope) -> list[Item]:
    """One that the action does not fit stays in the set, so that it counts as skipped."""
    seen = {clean_id(key): death for key, death in (scope.deaths or {}).items()}
    ids = clean_ids(scope.ids or ()) or list(seen)
    found = {
        row.id: item_of(row)
        for row in rows_of(store, ids)
        if row.state == state and seen.get(row.id, row.deaths) == row.deaths
    }
    return [found.get(each) or Item(each, UNFIT, UNFIT) for each in ids]


def _from_the_store(operations: "Operations", state: RowState, scope: Scope) -> Selection:
    store, sources = operations.bus.store, operations.sources()
    queue = queue_named(store, sources, scope.queue) if scope.queue else None
    name = type_named(store, sources, scope.type) if scope.type else None
    key = key_named(store, scope.key, scope.limit) if scope.key else None

    def fits(row: Row) -> bool:
        headers = decode_headers(row.headers)
        return name in (None, headers.type) and (
            key is None or any(each.digest == key.digest for each in headers.keys)
        )

    items = _once_each(
        item_of(row) for rows in walk(store, state, queue) for row in rows if not (name or key) or fits(row)
    )
    parts = (
        name and f"of type {short_name(name)}",
        queue and f"on {queue}",
        f"under {key_name(key)}" if key else None,
    )
    return Selection(items, " ".join(filter(None, parts)))
