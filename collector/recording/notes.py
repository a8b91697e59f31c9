"""Notes: what the caller's thread jots down, and how a batch of them becomes redacted stories."""

from collections.abc import Iterable
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from ...bus.diagnostics.failure import Failure
from ...bus.diagnostics.redaction import Redactor, redact_stamps
from ...bus.diagnostics.snapshot import snapshot
from ...bus.messages.envelope import Envelope
from ...bus.messages.headers import Headers
from ..events import DeadLettered, Discarded, Event, OperatorEvent
from ..fingerprint import fingerprint
from ..payloads import kept_payload
from ..storage.bulk import as_json
from ..story import Facts, Logged, Story

_LONGEST_REASON = 500
_LONGEST_LOG = 2000
_HAS_REASON = {DeadLettered, Discarded, *get_args(OperatorEvent)}


class Note(Struct, frozen=True, gc=False):
    """Holds no live message, result or exception. Its body and stamps are not yet redacted."""

    id: str
    headers: Headers
    queue: str | None
    body: bytes | None
    """Present whenever there are stamps, logs or a reason, in which the body's secrets may recur."""
    events: tuple[Event, ...]
    failures: tuple[tuple[int, tuple[Failure, ...]], ...] = ()
    logs: tuple[Logged, ...] = ()


def stories_of(notes: Iterable[Note]) -> list[Story]:
    """One story for each message."""
    stories: dict[str, Story] = {}
    heard: dict[str, Headers] = {}
    log_redactors: dict[str, Redactor] = {}
    for note in notes:
        headers, story = note.headers, stories.get(note.id)
        # The notes of one message mostly bring the same headers.
        if (
            story is None
            or headers != heard[note.id]
            or note.queue != story.facts.queue
            or not headers.dispatched_at
        ):
            story, heard[note.id] = _with_headers_of(note, story), headers
            stories[note.id] = story
        if story.payload is None and note.body is not None:
            story.payload = kept_payload(note.body, headers.secrets)
            story.origin = headers.origin
        if note.failures:
            story.failures += note.failures
        if note.logs:
            redactor = log_redactors.setdefault(note.id, _redactor(note))
            story.logs += tuple(replace(log, text=redactor.text(log.text, _LONGEST_LOG)) for log in note.logs)
        for event in note.events:
            story.events.append(_finished_off(event, note, story) if type(event) in _HAS_REASON else event)
    return list(stories.values())


def _with_headers_of(note: Note, story: Story | None) -> Story:
    headers = note.headers
    # Damaged headers have no time of their own.
    dispatched_at = headers.dispatched_at or note.events[0].at
    facts = Facts(headers.type, note.queue, dispatched_at, headers.parent_id, headers.flow_id)
    if headers.chain or headers.keys or headers.request or headers.trace:
        facts = _with_rarer_facts(facts, headers)
    if story is None:
        story = Story(note.id, facts, [], None, headers.origin)
    else:
        story.facts = story.facts.joined(facts)
    if len(headers.stamps) > len(story.stamps):
        story.stamps = redact_stamps(headers.stamps, _redactor(note))
    if headers.trace and headers.trace.sampled:
        story.trace = replace(headers.trace, baggage="")
    if told := headers.failure:
        story.told = replace(told, errors=tuple(Failure(each.type, each.message) for each in told.errors))
    return story


def _with_rarer_facts(facts: Facts, headers: Headers) -> Facts:
    if headers.request:
        facts = replace(facts, request_id=headers.request.id)
    if headers.trace and headers.trace.sampled:
        facts = replace(facts, trace_id=headers.trace.trace_id)
    if link := headers.chain:
        facts = replace(
            facts,
            chain_id=link.id,
            chain_position=link.position,
            chain_length=link.length,
            on_error=link.on_error,
        )
    return replace(facts, keys=as_json(headers.keys)) if headers.keys else facts


def _finished_off(event: Any, note: Note, story: Story) -> Any:
    """The work on a rare event that its caller's thread was spared."""
    if isinstance(event, DeadLettered):
        event = replace(
            event, group=fingerprint(note.headers.type, note.failures[-1][1] if note.failures else ())
        )
    elif note.body is not None and getattr(event, "edited", False):
        story.payload, story.edited = kept_payload(note.body, note.headers.secrets), True
    return replace(event, reason=event.reason and _redactor(note).text(event.reason, _LONGEST_REASON))


def _redactor(note: Note) -> Redactor:
    return Redactor.of(Envelope(note.id, None, note.headers, note.queue, note.body))


def body_of(envelope: Envelope) -> bytes | None:
    if envelope.body is None and envelope.message is not None:
        return snapshot(envelope.message)
    return envelope.body
