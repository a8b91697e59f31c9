"""Pausing and resuming a queue, a message type or one key of a limit."""

from typing import Literal
from urllib.parse import urlencode

from msgspec import Struct

from ..bus.controls import pauses
from ..bus.errors import Conflict
from ..bus.limits.inspection import find_key
from ..collector.search.grammar import parse
from . import audit
from .inputs import InputError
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
        subject, link = key_name(key), "/limits?" + urlencode({"limit": key.limit, "key": key.digest})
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
