"""Notes: what the caller's thread jots down, and how a batch of them becomes redacted stories."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ...bus.diagnostics.failure import Failure
from ...bus.diagnostics.redaction import Redactor, redact_stamps
from ...bus.messages.envelope import Envelope
from ...bus.messages.headers import Headers
from ..events import DeadLettered, Discarded, Event
from ..payloads import kept_payload
from ..story import Facts, Story

_LONGEST_REASON = 500
_HAS_REASON = (DeadLettered, Discarded)


class Note(Struct, frozen=True, gc=False):
    """Holds no live message, result or exception. Its body and stamps are not yet redacted."""

    id: str
    headers: Headers
    queue: str | None
    body: bytes | None
    """Present whenever there are stamps or a reason, in which the body's secrets may recur."""
    events: tuple[Event, ...]
    failures: tuple[tuple[int, tuple[Failure, ...]], ...] = ()


def stories_of(notes: Iterable[Note]) -> list[Story]:
    """One story for each message."""
    stories: dict[str, Story] = {}
    for note in notes:
        headers = note.headers
        # Damaged headers have no time of their own.
        dispatched_at = headers.dispatched_at or note.events[0].at
        facts = Facts(headers.type, note.queue, dispatched_at, headers.parent_id, headers.flow_id)
        if (story := stories.get(note.id)) is None:
            story = stories[note.id] = Story(note.id, facts, [], None, headers.origin)
        elif facts != story.facts:
            story.facts = story.facts.joined(facts)
        if story.payload is None and note.body is not None:
            story.payload = kept_payload(note.body, headers.secrets)
            story.origin = headers.origin
        if len(headers.stamps) > len(story.stamps):
            story.stamps = redact_stamps(headers.stamps, _redactor(note))
        if note.failures:
            story.failures += note.failures
        for event in note.events:
            if isinstance(event, _HAS_REASON):
                event = replace(event, reason=_redactor(note).text(event.reason, _LONGEST_REASON))
            story.events.append(event)
    return list(stories.values())


def _redactor(note: Note) -> Redactor:
    return Redactor.of(Envelope(note.id, None, note.headers, note.queue, note.body))
