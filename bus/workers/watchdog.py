"""Stopping handlers that run too long.

A task is cancelled. A thread cannot be, so its process must end: the row keeps its lease and gets a note,
by which the next worker settles it once that process is gone.
"""

import math
import sys
from time import monotonic

from msgspec.structs import replace

from ..bus import Bus
from ..diagnostics.capture import capture, frames_of
from ..diagnostics.failure import Failure
from ..diagnostics.redaction import Redactor
from ..errors import BuslensError, HandlerTimeout, WorkerStopped
from ..handling.context import names_of
from ..messages.headers import FailedAttempt, encode_headers
from ..quantities import format_duration
from ..stores.contract import moved
from .job import Job
from .runners import Runners

# How long a cancelled task has to clean up before it counts as stuck.
CLEANUP_TIME = 3.0


class Watchdog:
    def __init__(self, bus: Bus, worker: str, runners: Runners, lease: float) -> None:
        self._bus = bus
        self._worker = worker
        self._runners = runners
        self._lease = lease
        self.stuck: set[Job] = set()

    def check(self, stop_by: float) -> list[Job]:
        """Interrupt what is past its timeout or past `stop_by`; give the jobs newly found to be stuck."""
        now = monotonic()
        running = self._runners.running.copy()
        self.stuck &= running
        found = []
        for job in running - self.stuck:
            timeout_at = job.started + job.timeout
            deadline = min(timeout_at, stop_by)
            if now < deadline:
                continue
            reason = (
                HandlerTimeout(f"Still running after its timeout of {format_duration(job.timeout)}.")
                if deadline == timeout_at
                else WorkerStopped("Still running when its worker's grace period ran out.")
            )
            self._runners.cancel(job, reason)
            if not job.is_async or now > deadline + CLEANUP_TIME:
                self._note(job, reason, now - min(job.started, now))
                self.stuck.add(job)
                found.append(job)
        return found

    def next_timeout(self) -> float:
        """The latest monotonic time by which a job now held could be past its timeout."""
        now = monotonic()
        held = [*self._runners.waiting.copy(), *self._runners.running.copy()]
        return max(now, min((min(job.started, now) + job.timeout for job in held), default=math.inf))

    def _note(self, job: Job, reason: BuslensError, duration: float) -> None:
        bus, row = self._bus, job.row
        failures = (self._where_stuck(job, reason),) if isinstance(reason, HandlerTimeout) else ()
        note = FailedAttempt(row.attempts + 1, self._worker, bus.clock() - duration, duration, failures)
        headers = job.envelope.headers
        # Earlier handlers' work stands, unless a middleware may yet undo it or messages were to follow it.
        contexts = job.execution.succeeded if job.execution and not bus.middleware else []
        handled = (*headers.handled, *names_of(each for each in contexts if not each.held and not each.edits))
        update = moved(
            row,
            state="leased",
            owner=self._worker,
            due=bus.store.now() + self._lease,
            headers=encode_headers(replace(headers, overran=note, handled=handled)),
        )
        if not bus.store.commit([[update]], durable=False):
            job.row = replace(row, token=update.row.token)

    def _where_stuck(self, job: Job, reason: BuslensError) -> Failure:
        redactor = Redactor.of(job.envelope)
        frame = sys._current_frames().get(job.thread or 0)
        return replace(capture(reason, redactor), frames=frames_of(frame, redactor) if frame else ())
