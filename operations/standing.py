"""Where a message stands and why, in one sentence."""

from collections.abc import Sequence

from msgspec import Struct

from ..bus.quantities import format_duration
from ..collector.model import AttemptTrace, EventTrace, Summary
from .wording import counted


class Situation(Struct, frozen=True, kw_only=True):
    summary: Summary
    attempts: Sequence[AttemptTrace] = ()
    retry: EventTrace | None = None
    """The `retry_scheduled` event that it is waiting on."""
    workers: int | None = None
    """Live workers that serve its queue; None when the store is out of reach."""
    now: float


def standing(situation: Situation) -> str:
    summary = situation.summary
    match summary.state:
        case "held":
            return "Held until its transaction commits"
        case "delayed":
            return f"Delayed: due on {summary.queue} {_when_due(situation)}{_if_unserved(situation)}"
        case "queued":
            return f"Queued on {_queue(situation)}"
        case "throttled":
            return _because(f"Throttled on {summary.queue}", summary.reason)
        case "running":
            return _running(situation)
        case "retrying":
            return _retrying(situation)
        case "succeeded":
            took = "" if summary.duration is None else f" in {format_duration(summary.duration)}"
            return f"Succeeded{took}" + (f", on attempt {summary.attempts}" if summary.attempts > 1 else "")
        case "failed":
            return f"Failed inline: {summary.error_type or 'its error'} was raised to the caller"
        case "dead":
            return _because(f"Dead after {counted(summary.attempts, 'attempt')}", summary.reason)
        case "discarded":
            return _because("Discarded", summary.reason)
        case "unknown":
            return _because("Outcome unknown", summary.reason or "it started, and no finish was recorded")


def _because(fact: str, reason: str | None) -> str:
    return f"{fact}: {reason.rstrip('.')}" if reason else fact


def _queue(situation: Situation) -> str:
    queue, workers = situation.summary.queue, situation.workers
    if workers is None:
        return f"{queue}"
    return f"{queue}, which has {counted(workers, 'live worker') if workers else 'no live worker'}"


def _if_unserved(situation: Situation) -> str:
    return f", but {situation.summary.queue} has no live worker" if situation.workers == 0 else ""


def _when_due(situation: Situation) -> str:
    left = (situation.summary.due_at or 0) - situation.now
    # A countdown in milliseconds would be stale before it was read.
    return f"in {format_duration(max(1, round(left)))}" if left > 0 else "now"


def _running(situation: Situation) -> str:
    summary = situation.summary
    attempt = situation.attempts[-1] if situation.attempts else None
    if attempt is None or attempt.outcome != "running":
        return f"Taken by worker {summary.worker}" if summary.worker else "Running inline"
    where = f"on worker {attempt.worker}" if attempt.worker else "inline"
    elapsed = format_duration(max(0.0, situation.now - attempt.started_at))
    return f"Running {where} for {elapsed}" + (f", on attempt {attempt.number}" if attempt.number > 1 else "")


def _retrying(situation: Situation) -> str:
    detail = situation.retry.detail if situation.retry else {}
    when = _when_due(situation)
    if detail.get("cause") == "failure":
        retry = f"Retry {detail['retries_used']} of {detail['max_retries']}"
        if when == "now":
            return f"{retry} is queued on {_queue(situation)}"
        return f"{retry} {when}{_if_unserved(situation)}"
    again = (
        f"Queued again on {_queue(situation)}"
        if when == "now"
        else f"Runs again {when}{_if_unserved(situation)}"
    )
    return _because(again, situation.summary.reason)
