"""A message's life as segments that touch.

Times come from the clocks of several hosts, so order comes from attempt numbers, an attempt keeps its
measured length, and the waits between attempts absorb any disagreement.
"""

from collections import defaultdict
from typing import NamedTuple

from ..collector.model import AttemptTrace, EventTrace, State, Summary
from .model import Segment, SegmentKind

_WAITING: frozenset[State] = frozenset({"delayed", "queued", "throttled", "retrying", "running", "dead"})


class _Turn(NamedTuple):
    """From `at` on, the message waits in this way."""

    kind: SegmentKind
    at: float


def timeline(
    summary: Summary, attempts: list[AttemptTrace], events: list[EventTrace], now: float
) -> list[Segment]:
    turns: dict[int, list[_Turn]] = defaultdict(list)
    for event in events:
        turns[event.attempt or 0] += _turns_of(event)

    segments: list[Segment] = []
    position = summary.dispatched_at
    previous = 0
    for index, attempt in enumerate(attempts):
        if summary.queue is not None:
            default = _Turn("backing_off" if previous else "queued", position)
            segments += _waits(turns[previous] or [default], position, attempt.started_at)
        later = [turn.at for turn in turns[attempt.number]] + [a.started_at for a in attempts[index + 1 :]]
        start = segments[-1].end if segments else position
        segments.append(_run(attempt, start, later, now))
        position, previous = segments[-1].end, attempt.number

    if summary.queue is None or (segments and segments[-1].open):
        return segments
    if summary.state in _WAITING:
        return segments + _waits(_present_turns(summary, turns[previous]), position, now, still_open=True)
    if summary.state == "discarded":
        return segments + _waits(turns[previous], position, summary.updated_at)
    return segments


def _turns_of(event: EventTrace) -> list[_Turn]:
    match event.kind:
        case "sent" | "retry_scheduled":
            return _turns_until(
                "delayed" if event.kind == "sent" else "backing_off", event.at, event.detail.get("due_at")
            )
        case "dead_lettered":
            return [_Turn("dead", event.at)]
        case "operator_retried":
            return [_Turn("queued", event.at)]
    return []


def _turns_until(kind: SegmentKind, at: float, due_at: float | None) -> list[_Turn]:
    if due_at is None or due_at <= at:
        return [_Turn("queued", at)]
    return [_Turn(kind, at), _Turn("queued", due_at)]


def _present_turns(summary: Summary, recorded: list[_Turn]) -> list[_Turn]:
    """The recorded turns, brought up to the state that the store gives when the traces are behind."""
    if summary.state == "dead":
        present = [_Turn("dead", summary.updated_at)]
    elif summary.state in ("delayed", "retrying"):
        kind: SegmentKind = "delayed" if summary.state == "delayed" else "backing_off"
        present = _turns_until(kind, summary.updated_at, summary.due_at)
    else:
        present = [_Turn("queued", summary.due_at or summary.updated_at)]
    return recorded if recorded and recorded[-1].kind == present[-1].kind else recorded + present


def _waits(turns: list[_Turn], start: float, end: float, *, still_open: bool = False) -> list[Segment]:
    """Split the time from `start` to `end` at each turn. Turns that lie beyond `end` have not come."""
    reached = turns[:1] + [turn for turn in turns[1:] if turn.at <= end]
    segments: list[Segment] = []
    for index, turn in enumerate(reached):
        last = index == len(reached) - 1
        until = end if last else reached[index + 1].at
        segments.append(
            Segment(kind=turn.kind, start=start, duration=max(0.0, until - start), open=still_open and last)
        )
        start = segments[-1].end
    return segments


def _run(attempt: AttemptTrace, start: float, later: list[float], now: float) -> Segment:
    """An attempt with no recorded finish runs until now, or until the next thing known to have happened."""
    running = attempt.outcome == "running" and not later
    if attempt.duration is not None:
        duration = attempt.duration
    else:
        duration = (now if running else min(later, default=attempt.started_at)) - attempt.started_at
    return Segment(
        kind="running",
        start=start,
        duration=max(0.0, duration),
        open=running,
        attempt=attempt.number,
        outcome=attempt.outcome,
    )
