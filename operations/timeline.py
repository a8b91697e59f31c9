"""A message's life as segments that touch.

Times come from the clocks of several hosts, so order comes from attempt numbers, an attempt keeps its
measured length, and the waits between attempts absorb any disagreement.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ..collector.model import AttemptTrace, EventTrace, Summary
from .model import Segment, SegmentKind
from .reconcile import belongs_in_store


class _Turn(NamedTuple):
    """From `at` on, the message waits in this way."""

    kind: SegmentKind
    at: float


def timeline(
    summary: Summary, attempts: list[AttemptTrace], events: list[EventTrace], now: float
) -> list[Segment]:
    placed: list[Segment] = []
    for segment in _as_reported(summary, attempts, events, now):
        placed.append(replace(segment, start=placed[-1].end if placed else summary.dispatched_at))
    return placed


def _as_reported(
    summary: Summary, attempts: list[AttemptTrace], events: list[EventTrace], now: float
) -> Iterator[Segment]:
    """Each segment by the clock that reported it, so they may overlap."""
    turns_after: dict[int, list[_Turn]] = defaultdict(list)
    for event in events:
        if following := _turns_of(event):
            # A due time that was still to come is overtaken by what happens first.
            earlier = turns_after[event.attempt or 0]
            overtaken = len(earlier) > 1 and earlier[-1].kind == "queued" and earlier[-1].at > event.at
            turns_after[event.attempt or 0] = (earlier[:-1] if overtaken else earlier) + following

    since, turns = summary.dispatched_at, turns_after[0]
    for index, attempt in enumerate(attempts):
        if attempt.worker is None:
            yield from _waits(_held(turns), since, attempt.started_at)
        else:
            assumed = _Turn("backing_off" if index else "queued", since)
            yield from _waits(turns or [assumed], since, attempt.started_at)
        turns = turns_after[attempt.number]
        later = [turn.at for turn in turns] + [each.started_at for each in attempts[index + 1 : index + 2]]
        yield (run := _run(attempt, later, now))
        if run.open:
            return
        since = run.end

    if summary.state == "held":
        yield from _waits([_Turn("held", since)], since, now, still_open=True)
    elif belongs_in_store(summary):
        yield from _waits(_present_turns(summary, turns), since, now, still_open=True)
    elif summary.state == "discarded":
        ended = turns[:-1] if turns and turns[-1].kind == "cancelled" else turns
        yield from _waits(ended, since, summary.updated_at)


def _held(turns: list[_Turn]) -> list[_Turn]:
    """The only wait that comes before an attempt made in the caller."""
    return [turn for turn in turns if turn.kind == "held"]


def _turns_of(event: EventTrace) -> list[_Turn]:
    match event.kind:
        case "sent" | "retry_scheduled":
            return _turns_until(
                "delayed" if event.kind == "sent" else "backing_off", event.at, event.detail.get("due_at")
            )
        case "dead_lettered":
            return [_Turn("dead", event.at)]
        case "held" | "throttled":
            return [_Turn(event.kind, event.at)]
        case "operator_retried" | "operator_hastened":
            return [_Turn("queued", event.at)]
        case "operator_cancelled":
            return [_Turn("cancelled", event.at)]
        case "operator_uncancelled":
            return _turns_until("delayed", event.at, event.detail.get("due_at"))
    return []


def _turns_until(kind: SegmentKind, at: float, due_at: float | None) -> list[_Turn]:
    if due_at is None or due_at <= at:
        return [_Turn("queued", at)]
    return [_Turn(kind, at), _Turn("queued", due_at)]


def _present_turns(summary: Summary, recorded: list[_Turn]) -> list[_Turn]:
    """The recorded turns, brought up to the state that the store gives when the traces are behind."""
    if summary.state == "dead":
        present = [_Turn("dead", summary.updated_at)]
    elif summary.state == "throttled":
        present = [_Turn("throttled", summary.updated_at)]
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


def _run(attempt: AttemptTrace, later: list[float], now: float) -> Segment:
    """An attempt with no recorded finish runs until now, or until the next thing known to have happened."""
    running = attempt.outcome == "running" and not later
    if attempt.duration is not None:
        duration = attempt.duration
    else:
        duration = (now if running else min(later, default=attempt.started_at)) - attempt.started_at
    return Segment(
        kind="running",
        start=attempt.started_at,
        duration=max(0.0, duration),
        open=running,
        attempt=attempt.number,
        outcome=attempt.outcome,
    )
