"""Which messages a bulk operation covers. The traces may search, but the store decides."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ...bus.diagnostics.redaction import Redactor
from ...bus.messages.headers import decode_headers
from ...bus.stores.contract import Row, RowState, Store
from ...collector.search.grammar import narrowed, parse
from ..failures.groups import clean_group_id
from ..inputs import InputError, clean_id
from ..names import key_named, queue_named, type_named
from ..wording import key_name, short_name
from .model import UNFIT, Item, Kind, Selection

if TYPE_CHECKING:
    from ..service import Operations

BATCH = 1000
STATE_OF: dict[Kind, RowState] = {
    "retry": "dead",
    "careful": "dead",
    "remove": "dead",
    "cancel": "ready",
    "hasten": "ready",
    "restore": "removed",
}
# The traces may be behind, so any message that they have not seen end could be waiting.
_SEARCHED = {
    "dead": "state:dead",
    "ready": "-state:succeeded,failed,dead,discarded",
    "removed": "state:discarded",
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
        items = _matching(operations, state, f"group:{group}")
        example = operations.traces.messages(f"group:{group}", None, 1).items
        cause = short_name(example[0].error_type or group) if example else group
        return Selection(items, f"that died of {cause}", group)
    if scope.query is not None:
        return Selection(
            _matching(operations, state, scope.query), f"matching {Redactor().text(scope.query.strip(), 200)}"
        )
    return _from_the_store(operations, state, scope)


def estimate(operations: "Operations", kind: Kind, scope: Scope) -> int:
    """About how many `choose` would give for a query, a group or all, in a moment."""
    state = STATE_OF[kind]
    if scope.all:
        return sum(count.total for count in operations.bus.store.counts(state=state))
    query = f"group:{clean_group_id(scope.group)}" if scope.group else scope.query or ""
    return operations.traces.count(narrowed(_SEARCHED[state], query))


def item_of(row: Row) -> Item:
    return Item(row.id, row.deaths, row.revision)


def rows_of(store: Store, ids: Sequence[str]) -> Iterator[Row]:
    for start in range(0, len(ids), BATCH):
        yield from store.rows(ids=ids[start : start + BATCH], limit=BATCH)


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
    ids = list(dict.fromkeys(map(clean_id, scope.ids or ()))) or list(seen)
    found = {
        row.id: item_of(row)
        for row in rows_of(store, ids)
        if row.state == state and seen.get(row.id, row.deaths) == row.deaths
    }
    return [found.get(each) or Item(each, UNFIT, UNFIT) for each in ids]


def _matching(operations: "Operations", state: RowState, query: str) -> list[Item]:
    if not query.strip():
        raise InputError("The query is empty. To choose every message, ask for all of them.")
    # Search passes over punctuation, so such a query would choose everything.
    typed = "".join((clause.field or "") + value.text for clause in parse(query) for value in clause.values)
    if not any(map(str.isalnum, typed)):
        raise InputError(f"The query {query[:60]!r} has no word or field to search for.")
    operations.attach()
    operations.collector.catch_up() if state == "dead" else operations.collector.flush()
    ids = operations.traces.ids(narrowed(_SEARCHED[state], query))
    return [item_of(row) for row in rows_of(operations.bus.store, ids) if row.state == state]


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

    items: dict[str, Item] = {}
    # A dead letter that is retried and dies again during this walk stays chosen at the death first seen.
    due_by, after = store.now() if state != "ready" else None, None
    while rows := store.rows(state=state, queue=queue, due_by=due_by, after=after, limit=BATCH):
        items |= {
            row.id: item_of(row) for row in rows if row.id not in items and (not (name or key) or fits(row))
        }
        after = rows[-1].due, rows[-1].order
    parts = (
        name and f"of type {short_name(name)}",
        queue and f"on {queue}",
        f"under {key_name(key)}" if key else None,
    )
    return Selection(list(items.values()), " ".join(filter(None, parts)))
