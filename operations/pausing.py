"""Pausing and resuming a queue, a message type or one key of a limit."""

from typing import Literal

from msgspec import Struct

from ..bus.controls import pauses
from ..bus.errors import Conflict
from ..bus.limits.inspection import find_key
from ..bus.messages.headers import decode_headers
from ..collector.search.grammar import parse, term
from . import audit
from .inputs import InputError
from .limits import page_of_key
from .names import key_named, queue_named, type_named
from .service import Operations
from .wording import key_name, short_name


class Target(Struct, kw_only=True, forbid_unknown_fields=True):
    """Exactly one of `queue`, `type`, `key` and `query` is given. `limit` goes with `key`."""

    queue: str | None = None
    type: str | None = None
    key: str | None = None
    limit: str | None = None
    query: str | None = None
    reason: str | None = None
    dry_run: bool = False


class Switched(Struct, frozen=True):
    subject: str
    paused: bool
    dry_run: bool


def set_paused(operations: Operations, target: Target, paused: bool, *, actor: str) -> Switched:
    """Running messages finish. Raises `Conflict` for resuming what is not paused."""
    store, reason = operations.bus.store, audit.clean_reason(target.reason)
    field, typed, limit = _named(target)
    if field == "key":
        key = key_named(store, typed, limit)
        subject, link = key_name(key), page_of_key(key)
        state = find_key(store, key.limit, key.digest)
        if not paused and not (state and state.is_shut(store.now())):
            raise Conflict(f"{subject} is not paused.")
        if not target.dry_run:
            pauses.pause_key(store, key, actor=actor) if paused else pauses.resume_key(store, key)
    else:
        name = (queue_named if field == "queue" else type_named)(store, operations.sources(), typed)
        subject, link = f"the {field} {name if field == 'queue' else short_name(name)}", "/queues"
        if not paused:
            pauses.active_pause(store, field, name)
        elif _runs_in_its_caller(operations, field, name):
            raise Conflict(
                f"Messages of {subject} run in their callers, on a sync transport, so a pause would not "
                "hold them. Route them to a queue first."
            )
        if not target.dry_run:
            pauses.pause(store, field, name, actor=actor) if paused else pauses.resume(store, field, name)
    if not target.dry_run:
        audit.record(
            store,
            actor=actor,
            action="paused" if paused else "resumed",
            subject=subject,
            reason=reason,
            link=link,
        )
    return Switched(subject, paused, target.dry_run)


def _runs_in_its_caller(operations: Operations, field: str, name: str) -> bool:
    """Judged by its latest message, since the dashboard and the commands need not have the routes."""
    latest = operations.sources().traces(lambda traces: traces.messages(term(field, name), None, 1).items)
    ids = [summary.id for summary in latest or ()] or [
        row.id
        for row in operations.bus.store.rows(queue=name if field == "queue" else None, descending=True)
        if field == "queue" or decode_headers(row.headers).type == name
    ]
    view = operations.message(ids[0]) if ids else None
    first = view.attempts[0] if view and view.attempts else None
    return first is not None and first.worker is None and first.outcome != "lost"


def _named(target: Target) -> tuple[Literal["queue", "type", "key"], str, str | None]:
    given = {name: value for name in ("queue", "type", "key", "limit") if (value := getattr(target, name))}
    for clause in parse(target.query or ""):
        if (
            clause.field not in ("queue", "type", "key", "limit")
            or clause.negated
            or len(clause.values) > 1
            or clause.values[0].prefix
            or clause.field in given
        ):
            raise InputError(
                "A pause also holds messages that are yet to come, so its query is one queue:, type: or "
                "key:. To stop the messages that match any search, cancel them."
            )
        given[clause.field] = clause.values[0].text
    limit = given.pop("limit", None)
    match list(given.items()):
        case [("key", typed)]:
            return "key", typed, limit
        case [("queue", typed)] if not limit:
            return "queue", typed, None
        case [("type", typed)] if not limit:
            return "type", typed, None
    raise InputError("Name exactly one queue, type or key.")
