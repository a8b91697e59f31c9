"""From an attempt that did not succeed to store changes, and the events that follow their commit. Pure."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from .. import signals
from ..messages.envelope import Envelope
from ..messages.headers import UNREADABLE_TYPE, FailedAttempt, encode_headers
from ..signals import Announcement
from ..stores.contract import MAIN_LANE, Change, Row, moved
from .attempt import Attempt
from .retry import Retry
from .verdict import Fault, Standing, Verdict, judge

HISTORY_KEPT = 10
MAX_CRASHES = 3
SUSPECT_LANE = "suspect"


class Settlement(Struct, frozen=True):
    changes: list[Change]
    """Committed together or not at all."""
    events: list[Announcement]

    def __add__(self, other: "Settlement") -> "Settlement":
        return Settlement(self.changes + other.changes, self.events + other.events)


class Unfinished(Struct, frozen=True):
    """An attempt after which the message is still in the store."""

    row: Row
    envelope: Envelope
    attempt: Attempt
    retry: Retry
    handled: Sequence[str] = ()
    """Handlers that succeeded in it."""


def after_failure(
    case: Unfinished, faults: Sequence[Fault], now: float, *, can_wait: bool = True
) -> Settlement:
    row, headers = case.row, case.envelope.headers
    deferred_for, unknown_for = now - (headers.deferred_since or now), now - (headers.unknown_since or now)
    standing = Standing(row.failures, row.deferrals, deferred_for, unknown_for, can_wait)
    verdict = (
        judge(faults, case.retry, standing, now) if faults else Verdict(None, "a handler is never retried")
    )
    # It ran to an end, so it is no longer a suspect.
    case = replace(case, row=replace(row, crashes=0, lane=MAIN_LANE))
    if verdict.cause is None:
        attempt = replace(case.attempt, failures=case.attempt.failures + headers.given_up)
        return _bury(replace(case, attempt=attempt), verdict.reason, now)
    return _put_back(case, verdict.cause, verdict, now + verdict.wait, now)


def after_shutdown(case: Unfinished, now: float) -> Settlement:
    case = replace(case, attempt=replace(case.attempt, failures=(), error=None))
    return _put_back(case, "shutdown", Verdict("shutdown", "its worker was stopped"), now, now)


def after_crash(case: Unfinished, now: float) -> Settlement:
    """Nobody knows which of a lost worker's messages was at fault, so each becomes a suspect."""
    crashes = case.row.crashes + 1
    case = replace(case, row=replace(case.row, crashes=crashes, lane=SUSPECT_LANE))
    if crashes >= MAX_CRASHES:
        return _bury(case, f"its worker was lost {crashes} times in a row", now)
    return _put_back(case, "worker_lost", Verdict("worker_lost", "its worker was lost"), now, now)


def _put_back(
    case: Unfinished, cause: signals.RetryCause, verdict: Verdict, due: float, now: float
) -> Settlement:
    row, attempt, headers = case.row, case.attempt, case.envelope.headers
    failed, deferred = cause == "failure", cause in ("retry_after", "unknown_type")
    envelope = _noted(case, verdict.reason, in_history=not deferred or bool(verdict.given_up)).with_headers(
        given_up=headers.given_up + verdict.given_up,
        deferred_since=(headers.deferred_since or now) if cause == "retry_after" else headers.deferred_since,
        unknown_since=(headers.unknown_since or now) if cause == "unknown_type" else None,
    )
    update = moved(
        row,
        state="ready",
        due=due,
        headers=encode_headers(envelope.headers),
        attempts=attempt.number,
        failures=row.failures + failed,
        deferrals=row.deferrals + deferred,
    )
    retried = signals.Retried(envelope, now, attempt, due, cause, update.row.failures, case.retry.max_retries)
    events: list[Announcement] = [(signals.message_retried, retried)]
    if failed:
        events.insert(0, (signals.message_failed, signals.AttemptFailed(envelope, now, attempt, True)))
    return Settlement([update], events)


def _bury(case: Unfinished, reason: str, now: float) -> Settlement:
    row, attempt = case.row, case.attempt
    envelope = _noted(case, reason, in_history=True)
    update = moved(
        row,
        state="dead",
        due=now,
        lane=MAIN_LANE,
        headers=row.headers if envelope.type == UNREADABLE_TYPE else encode_headers(envelope.headers),
        attempts=attempt.number,
        deaths=row.deaths + 1,
    )
    return Settlement(
        [update],
        [
            (signals.message_failed, signals.AttemptFailed(envelope, now, attempt, False)),
            (
                signals.message_dead_lettered,
                signals.DeadLettered(envelope, now, attempt, reason, row.deaths + 1),
            ),
        ],
    )


def _noted(case: Unfinished, reason: str, *, in_history: bool) -> Envelope:
    attempt, headers = case.attempt, case.envelope.headers
    history = headers.history
    if in_history and attempt.failures:
        latest = FailedAttempt(
            attempt.number, attempt.worker, attempt.started_at, attempt.duration, attempt.failures
        )
        history = (*history, latest)[-HISTORY_KEPT:]
    return case.envelope.with_headers(
        history=history,
        reason=reason,
        handled=(*headers.handled, *case.handled),
        max_retries=case.retry.max_retries,
        unknown_since=None,
        overran=None,
    )
