"""What an attempt that did not succeed means for its limits."""

import logging
from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace

from .. import signals
from ..errors import WorkerStopped
from ..handling.retry import RetryAfter, Unrecoverable
from ..handling.settle import Settlement
from ..handling.verdict import leaves
from ..limits.definitions import CircuitBreaker
from ..limits.release import Release
from ..stores.contract import Update
from .job import Job

logger = logging.getLogger("buslens.worker")


def releases_after(settlement: Settlement, job: Job | None) -> Iterator[Release]:
    """`job` is None for a message that was taken back from a lost worker."""
    for _, event in settlement.events:
        if not isinstance(event, signals.Retried | signals.DeadLettered):
            continue
        envelope, returns = event.envelope, isinstance(event, signals.Retried)
        pause = job and _pause_asked_by(job)
        if pause and not any(key.limit == pause for key in envelope.headers.keys):
            logger.error("RetryAfter(pause=...) names %s, which is not a limit of %s", pause, envelope.type)
        if envelope.headers.keys or envelope.headers.unique:
            yield Release(
                envelope.id,
                envelope.headers,
                "returns" if returns else "ended",
                event.attempt.duration if job else None,
                _tripped_by(job) if job else (),
                (pause, event.due_at) if pause and isinstance(event, signals.Retried) else None,
            )


def keeping_its_place(settlement: Settlement, job: Job) -> Settlement:
    """A message that pauses its key waits with the rest, and so stays in front of them."""
    update, pause = cast(Update, settlement.changes[0]), _pause_asked_by(job)
    if update.row.state != "ready" or not any(key.limit == pause for key in job.envelope.headers.keys):
        return settlement
    return Settlement([replace(update, row=replace(update.row, due=job.row.due))], settlement.events)


def _errors_of(job: Job) -> list[BaseException]:
    return [leaf for _, error in job.faults for leaf in leaves(error)]


def _pause_asked_by(job: Job) -> str | None:
    return next(
        (error.pause for error in _errors_of(job) if isinstance(error, RetryAfter) and error.pause), None
    )


def _tripped_by(job: Job) -> list[str]:
    """A bad message, or a request to wait, says nothing of whether the remote side is up."""
    if job.plan is None or job.execution is None:
        return []
    errors = [
        error
        for error in _errors_of(job)
        if not isinstance(error, RetryAfter | Unrecoverable | WorkerStopped)
    ]
    breakers = [limit for limit in job.plan.limits if isinstance(limit, CircuitBreaker)]
    return [breaker.name for breaker in breakers if any(isinstance(error, breaker.on) for error in errors)]
