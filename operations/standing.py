"""Where a message stands and why, in one sentence."""

from collections.abc import Sequence

from msgspec import Struct

from ..bus.handling.settle import MAX_CRASHES
from ..bus.quantities import format_duration
from ..collector.model import AttemptTrace, EventKind, EventTrace, Summary
from .holdups import Holdups, Throttle
from .wording import counted, key_name, short_name


class Situation(Struct, frozen=True, kw_only=True):
    summary: Summary
    attempts: Sequence[AttemptTrace] = ()
    events: Sequence[EventTrace] = ()
    holdups: Holdups = Holdups()
    workers: int | None = None
    """Live workers that serve its queue; None when the store is out of reach."""
    now: float

    def latest(self, *kinds: EventKind) -> EventTrace | None:
        return next((event for event in reversed(self.events) if event.kind in kinds), None)

    @property
    def in_caller(self) -> str:
        """Says so, when its latest attempt was made by the sync transport."""
        sync = self.summary.queue and self.attempts and self.attempts[-1].worker is None
        return f" in its caller, through {self.summary.queue}" if sync else ""


def standing(situation: Situation) -> str:
    summary = situation.summary
    match summary.state:
        case "held":
            held = situation.latest("held")
            return f"Held until {held.detail['until']}" if held else "Held"
        case "delayed" | "queued" | "throttled" | "retrying":
            return _waiting(situation)
        case "running":
            return _running(situation)
        case "succeeded":
            took = "" if summary.duration is None else f" in {format_duration(summary.duration)}"
            return f"Succeeded{took}{situation.in_caller}{_on_attempt(summary.attempts)}"
        case "failed":
            after = f" after {summary.attempts} attempts" if summary.attempts > 1 else ""
            where = f" on {summary.queue}" if summary.queue else " inline"
            return f"Failed{where}{after}: {summary.error_type or 'its error'} was raised to the caller"
        case "dead":
            attempts = counted(summary.attempts, "attempt")
            return _because(f"Dead after {attempts}{situation.in_caller}", summary.reason)
        case "discarded":
            return _discarded(situation)
        case "unknown":
            return _because("Outcome unknown", summary.reason or "it started, and no finish was recorded")


def _because(fact: str, reason: str | None) -> str:
    return f"{fact}: {reason.rstrip('.')}" if reason else fact


def _on_attempt(number: int) -> str:
    return f", on attempt {number}" if number > 1 else ""


def _in(at: float, now: float, qualifier: str = "") -> str:
    # A countdown in milliseconds would be stale before it was read.
    return f"in {qualifier}{format_duration(max(1, round(at - now)))}" if at > now else "now"


def _waiting(situation: Situation) -> str:
    summary, holdups = situation.summary, situation.holdups
    if holdups.throttle:
        return _throttled(situation, holdups.throttle)
    if holdups.crashes:
        lost = f"after losing {counted(holdups.crashes, 'worker')}"
        chance = ", for the last time" if holdups.crashes == MAX_CRASHES - 1 else ""
        return f"Suspect {lost}: it will run alone{chance}{_obstacle(situation)}"
    if summary.state == "throttled":
        return _because(f"Throttled on {summary.queue}", summary.reason)
    if summary.state == "delayed":
        return f"Delayed: due on {summary.queue} {_when_due(situation)}{_obstacle(situation)}"
    return _retrying(situation) if summary.state == "retrying" else f"Queued on {_queue(situation)}"


def _throttled(situation: Situation, throttle: Throttle) -> str:
    now, name = situation.now, key_name(throttle.key)
    place = f"{throttle.ahead:,} ahead" if throttle.ahead else "first in line"
    obstacle = _obstacle(situation)
    # With a pause or no worker, the limit's own pace says nothing of when it starts.
    expected = None if obstacle else throttle.expected_at
    starts = obstacle if expected is None else f", starts {_in(expected, now, 'about ')}"
    if throttle.paused_by is not None:
        return f"Paused with {name} by {throttle.paused_by}: {place} once it is resumed"
    if throttle.tripped:
        trial = obstacle if expected is None else f", next trial {_in(expected, now)}"
        return f"Stopped by the open breaker {name} after {counted(throttle.used, 'failure')}: {place}{trial}"
    if throttle.paused_until is not None:
        return f"Throttled by {name}, which a handler has paused: {place}{starts}"
    if throttle.kind == "unique":
        return f"Waiting for its duplicate under {throttle.key.limit} to end: {place}{obstacle}"
    if throttle.kind == "concurrency":
        return f"Waiting for a slot of {name}, {throttle.used} of {throttle.allowed} in use: {place}{starts}"
    return f"Throttled by {name}: {place}{starts}"


def _queue(situation: Situation) -> str:
    queue, workers, pause = situation.summary.queue, situation.workers, situation.holdups.pause
    if pause and pause.target == "queue":
        return f"{queue}, which {pause.actor} has paused"
    if pause or workers is None:
        return f"{queue}{_obstacle(situation)}"
    return f"{queue}, which has {counted(workers, 'live worker') if workers else 'no live worker'}"


def _obstacle(situation: Situation) -> str:
    """What would stop it even if its turn came now."""
    if pause := situation.holdups.pause:
        paused = pause.name if pause.target == "queue" else f"every {short_name(pause.name)}"
        return f", but {pause.actor} has paused {paused}"
    return f", but {situation.summary.queue} has no live worker" if situation.workers == 0 else ""


def _when_due(situation: Situation) -> str:
    return _in(situation.summary.due_at or 0, situation.now)


def _running(situation: Situation) -> str:
    summary = situation.summary
    attempt = situation.attempts[-1] if situation.attempts else None
    if attempt is None or attempt.outcome != "running":
        if summary.worker:
            return f"Taken by worker {summary.worker}"
        return f"Running in its caller, through {summary.queue}" if summary.queue else "Running inline"
    where = f" on worker {attempt.worker}" if attempt.worker else situation.in_caller or " inline"
    alone = " alone, as a suspect," if situation.holdups.crashes else ""
    elapsed = format_duration(max(0.0, situation.now - attempt.started_at))
    return f"Running{alone}{where} for {elapsed}{_on_attempt(attempt.number)}"


def _retrying(situation: Situation) -> str:
    event = situation.latest("retry_scheduled")
    detail = event.detail if event and event.attempt == situation.summary.attempts else {}
    when = _when_due(situation)
    if detail.get("cause") == "failure":
        retry = f"Retry {detail['retries_used']} of {detail['max_retries']}"
        if situation.in_caller:
            return f"{retry} is running{situation.in_caller}"
        if when == "now":
            return f"{retry} is queued on {_queue(situation)}"
        return f"{retry} {when}{_obstacle(situation)}"
    again = (
        f"Queued again on {_queue(situation)}"
        if when == "now"
        else f"Runs again {when}{_obstacle(situation)}"
    )
    return _because(again, situation.summary.reason)


def _discarded(situation: Situation) -> str:
    """An operator's own words are quoted, while that operator's action is the last thing that happened."""
    event = situation.events[-1] if situation.events else None
    if event and event.kind in ("operator_cancelled", "operator_removed"):
        done = f"Discarded: {event.kind.removeprefix('operator_')} by {event.detail['actor']}"
        return f"{done}, “{reason}”" if (reason := event.detail.get("reason")) else done
    return _because("Discarded", situation.summary.reason)
