"""The rules of a careful retry: one message, then ten, then the rest at a pace. Pure."""

import math
from collections.abc import Mapping

from ...bus.messages.headers import decode_headers
from ...bus.stores.contract import Row
from ...collector.fingerprint import fingerprint
from .model import DEFAULT_PACE, Flight, Run

TRIALS = (1, 10)
# No more is sent while this many seconds' worth await their outcomes, as when a queue has no worker.
_SECONDS_AHEAD = 3


def cause_of(row: Row, after_attempt: int = 0) -> str:
    """The fingerprint of its latest failure. Empty when it has had none since that attempt."""
    headers = decode_headers(row.headers)
    if not headers.history or headers.history[-1].number <= after_attempt:
        return ""
    return fingerprint(headers.type, headers.history[-1].failures)


def note_outcomes(run: Run, rows: Mapping[str, Row]) -> None:
    """`rows` are those of the awaited that the store still has."""
    run.awaited = [
        flight for flight in run.awaited if not _has_outcome(run, flight, rows.get(flight.item.id))
    ]
    in_trial = run.stage < len(TRIALS)
    if in_trial and run.awaited:
        return
    if run.stage_errors > run.stage_successes:
        _stop(run, "more ended in a new error than succeeded")
    elif in_trial and run.stage_successes:
        run.stage, run.stage_successes, run.stage_errors = run.stage + 1, 0, 0


def allowance(run: Run, now: float) -> int:
    """How many may be sent now. It notes when the next may follow."""
    if run.stage < len(TRIALS):
        return 0 if run.awaited else TRIALS[run.stage]
    pace = run.operation.pace or DEFAULT_PACE
    count = min(math.ceil(pace), max(TRIALS[-1], math.ceil(pace * _SECONDS_AHEAD)) - len(run.awaited))
    if now < run.next_at or count <= 0:
        return 0
    run.next_at = now + count / pace
    return count


def _has_outcome(run: Run, flight: Flight, row: Row | None) -> bool:
    operation = run.operation
    if row is None:
        operation.succeeded += 1
        run.stage_successes += 1
    elif (cause := cause_of(row, flight.attempts)) and cause == flight.cause:
        # Its own retries would take minutes to say the same.
        operation.same_error += 1
        _stop(run, "the same error came back", row.id)
    elif row.deaths > flight.item.deaths:
        operation.new_error += 1
        run.stage_errors += 1
        operation.culprit = row.id if operation.status == "running" else operation.culprit
    elif row.state == "removed":
        operation.moved, operation.skipped = operation.moved - 1, operation.skipped + 1
    else:
        return False
    return True


def _stop(run: Run, reason: str, culprit: str | None = None) -> None:
    operation = run.operation
    if operation.status in ("running", "paused"):
        operation.status, operation.stop_reason = "stopped", reason
        operation.culprit = culprit or operation.culprit
