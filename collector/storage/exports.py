"""What is new in a traced message's story, set down for export in the commit that stores it."""

import sqlite3
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from ...bus.messages.tracing import TraceLink
from ..events import DeadLettered, Dispatched, Event, Finished, OperatorRetried, Sent, merged, place_of
from ..story import Facts, Story
from .outgoing import add_document

_IN_A_DOCUMENT = 64
_LONGEST_ERROR = 1000


class Exported(Struct, array_like=True, omit_defaults=True, gc=False):
    id: str
    facts: Facts
    trace: TraceLink
    events: list[Dispatched | Sent | Finished | DeadLettered | OperatorRetried]
    errors: dict[str, tuple[str, str]] = {}
    """The type and message of each failure, by `error_key`."""
    payload: str | None = None

    @property
    def span_count(self) -> int:
        return sum(
            1 + len({run[0] for run in each.handlers}) if type(each) is Finished else 1
            for each in self.events
        )


def error_key(attempt: int, handler: str | None) -> str:
    return f"{attempt} {handler}"


def exported(story: Story, trace: TraceLink, facts: Facts, known: Sequence[Event]) -> Exported:
    """Without the events that are `known` already, so that a repeat is not exported again."""
    errors = {
        error_key(attempt, failure.handler): (failure.type, failure.message[:_LONGEST_ERROR])
        for attempt, failures in story.failures
        for failure in failures
    }
    payload = story.payload.json if trace.with_payload and story.payload else None
    return Exported(story.id, facts, trace, list(_new(story.events, known)), errors, payload)


def store_exports(connection: sqlite3.Connection, exports: Sequence[Exported], now: float) -> None:
    exports = [each for each in exports if each.events]
    for start in range(0, len(exports), _IN_A_DOCUMENT):
        some = exports[start : start + _IN_A_DOCUMENT]
        add_document(connection, msgspec.json.encode(some), sum(each.span_count for each in some), now)


def _new(
    events: list[Event], known: Sequence[Event]
) -> Iterator[Dispatched | Sent | Finished | DeadLettered | OperatorRetried]:
    places = set(map(place_of, known))
    created = any(isinstance(event, Dispatched | Sent) for event in known)
    for event in merged(events):
        if isinstance(event, Dispatched | Sent):
            if not created:
                yield event
            created = True
        elif isinstance(event, Finished | DeadLettered | OperatorRetried) and place_of(event) not in places:
            yield event
