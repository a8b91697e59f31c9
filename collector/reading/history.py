"""A message's stored events, retold as its attempts and its list of events."""

from typing import cast

from msgspec.structs import asdict, replace

from ...bus.diagnostics.failure import Failure
from ..events import Dispatched, Event, Finished, Received, Released
from ..model import AttemptTrace, EventKind, EventTrace, HandlerTrace, LogLine, SpanLine, Summary
from ..story import Logged

_NOT_DETAIL = ("at", "attempt", "producer", "sequence", "revision")


def attempts_of(
    summary: Summary,
    events: list[Event],
    failures: dict[int, tuple[Failure, ...]],
    logs: dict[int, list[Logged]],
) -> list[AttemptTrace]:
    attempts: dict[int, AttemptTrace] = {}
    for event in events:
        if isinstance(event, Received) or (isinstance(event, Dispatched | Released) and event is events[-1]):
            number = max(1, event.attempt)
            attempts[number] = AttemptTrace(
                number=number,
                outcome="running" if summary.state == "running" and event is events[-1] else "lost",
                worker=event.worker if isinstance(event, Received) else None,
                started_at=event.at,
                duration=None,
            )
        elif isinstance(event, Finished):
            # Whoever finds a worker lost can only guess when its attempt began.
            begun = attempts.get(event.attempt) if event.outcome == "lost" else None
            attempts[event.attempt] = AttemptTrace(
                number=event.attempt,
                outcome=event.outcome,
                worker=(begun or event).worker,
                started_at=(begun or event).started_at,
                duration=None if event.outcome == "lost" else event.duration,
                handlers=tuple(HandlerTrace(*timing) for timing in event.handlers),
                failures=failures.get(event.attempt, ()),
            )
    return [_with_logs(attempt, logs.get(attempt.number, [])) for attempt in attempts.values()]


def _with_logs(attempt: AttemptTrace, logs: list[Logged]) -> AttemptTrace:
    spans = tuple(
        SpanLine(
            max(0.0, log.at - attempt.started_at), log.duration, log.handler, log.text, log.level == "ERROR"
        )
        for log in sorted(logs, key=lambda log: log.at)
        if log.duration is not None
    )
    logs = [log for log in logs if log.duration is None]
    lines = tuple(
        LogLine(max(0.0, log.at - attempt.started_at), log.level, log.logger, log.handler, log.text)
        for log in logs
    )
    return replace(
        attempt, spans=spans, logs=lines, logs_dropped=logs[-1].position + 1 - len(logs) if logs else 0
    )


def events_of(summary: Summary, events: list[Event]) -> list[EventTrace]:
    told = [EventTrace("dispatched", summary.dispatched_at, None, {})]
    for event in events:
        if isinstance(event, Finished):
            if event.outcome == "succeeded" or event.outcome == "failed":
                told.append(EventTrace(event.outcome, event.at, event.attempt, {}))
        elif not isinstance(event, Dispatched):
            detail = {name: value for name, value in asdict(event).items() if name not in _NOT_DETAIL}
            kind = cast(EventKind, event.__struct_config__.tag)
            told.append(EventTrace(kind, event.at, event.attempt or None, detail))
    return told
