"""Who did what, when and why: every operator's action, kept in the store."""

import msgspec
from msgspec import Struct

from ..bus.messages.headers import decode_headers
from ..bus.stores.contract import Put, Record, Row, Store
from .inputs import BadCursor, InputError, check_page_size
from .wording import short_name

SPACE = "audit"
KEPT_FOR = 90 * 86400.0
MOST_KEPT = 10_000
LONGEST_REASON = 500


class Entry(Struct, frozen=True, kw_only=True):
    """Reads as a sentence: `actor` `action` `subject`."""

    number: int
    at: float
    actor: str
    action: str
    subject: str
    reason: str | None = None
    link: str | None = None
    """The subject's page, as a path below the dashboard's base."""


class EntryList(Struct, frozen=True, kw_only=True):
    items: list[Entry]
    """Newest first."""
    next: str | None


def clean_reason(typed: str | None) -> str | None:
    """On one line, and None when blank. Call it before acting, since it refuses one that is too long."""
    if typed and len(typed) > LONGEST_REASON:
        raise InputError(f"The reason has {len(typed):,} characters. Keep it to {LONGEST_REASON}.")
    return _storable(typed or "") or None


def record(
    store: Store, *, actor: str, action: str, subject: str, reason: str | None = None, link: str | None = None
) -> None:
    """`action` is a phrase in the past tense, as in: ana "paused the queue" "media"."""
    while True:
        now = store.now()
        number = 1 + sum(int(latest.rank) for latest in store.records(SPACE, descending=True, limit=1))
        entry = Entry(
            number=number,
            at=now,
            actor=_storable(actor),
            action=action,
            subject=_storable(subject),
            reason=_storable(reason or "") or None,
            link=link,
        )
        # Keys go round a ring, which caps the record without a sweep.
        key = str(number % MOST_KEPT)
        [slot] = store.records(SPACE, keys=[key]) or [Record(SPACE, key, b"")]
        written = Record(SPACE, key, msgspec.json.encode(entry), number, now + KEPT_FOR)
        if slot.rank < number and not store.commit([[Put(written, slot.version)]]):
            return


def record_for_message(store: Store, row: Row, *, actor: str, action: str, reason: str | None = None) -> None:
    subject = f"{short_name(decode_headers(row.headers).type)} {row.id}"
    record(store, actor=actor, action=action, subject=subject, reason=reason, link=f"/messages/{row.id}")


def entries(store: Store, cursor: str | None = None, limit: int = 50) -> EntryList:
    check_page_size(limit)
    records = store.records(SPACE, after=_position(cursor), descending=True, limit=limit + 1)
    items = [msgspec.json.decode(each.value, type=Entry) for each in records[:limit]]
    return EntryList(items=items, next=str(items[-1].number) if len(records) > limit else None)


def _position(cursor: str | None) -> tuple[float, str] | None:
    if not (number := (cursor or "").strip()):
        return None
    if not number.isdecimal() or len(number) > 15:
        raise BadCursor(number)
    return int(number), ""


def _storable(text: str) -> str:
    return " ".join(text.split())[:LONGEST_REASON].encode(errors="replace").decode()
