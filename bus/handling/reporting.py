"""Failures in the application's own logs, where Sentry and the like look for them."""

import logging

from .. import signals
from ..diagnostics.logs import log_failure
from ..quantities import format_duration

logger = logging.getLogger("buslens.messages")


def log_outcome(event: object) -> None:
    if isinstance(event, signals.DeadLettered):
        level, what = logging.ERROR, f"is a dead letter: {event.reason}"
    elif isinstance(event, signals.Retried) and event.cause in ("failure", "unknown_type"):
        wait = event.due_at - event.at
        when = f"in {format_duration(wait)}" if wait else "now"
        level, what = logging.WARNING, f"runs again {when}: {event.envelope.headers.reason}"
    else:
        return
    text = f"{event.envelope.type} {event.envelope.id} {what}"
    if event.attempt.error is None:
        logger.log(level, "%s", text)
    else:
        log_failure(logger, level, text, event.attempt.error, event.envelope)
