"""Outcomes on their way into the store: committed in batches, and only then announced."""

import logging
from collections.abc import Iterable

from .. import journal, signals
from ..bus import Bus
from ..diagnostics.logs import log_failure
from ..errors import WorkerStopped
from ..handling.retry import Retry
from ..handling.settle import Settlement, Unfinished, after_failure, after_shutdown
from ..quantities import format_duration
from ..stores.contract import Change, Delete, moved
from .job import Job

logger = logging.getLogger("buslens.worker")


class Ledger:
    def __init__(self, bus: Bus, worker: str) -> None:
        self._bus = bus
        self._worker = worker
        self._successes: list[Job] = []
        self._settlements: list[Settlement] = []
        self._journal_entries = 0

    @property
    def pending(self) -> int:
        return len(self._successes) + len(self._settlements)

    def add(self, settlement: Settlement) -> None:
        self._settlements.append(settlement)

    def add_finished(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.attempt.error is None and not job.envelope.headers.given_up:
                self._successes.append(job)
            else:
                self.add(self._settle_unfinished(job))

    def give_back(self, jobs: Iterable[Job]) -> None:
        """Put messages that never started back in their places, uncharged."""
        for job in jobs:
            self.add(Settlement([moved(job.row, state="ready")], []))

    def commit(self) -> None:
        """On a StoreError everything stays pending, under leases that are still held."""
        if self._settlements:
            self._commit_settlements()
        if self._successes:
            self._commit_successes()

    def _settle_unfinished(self, job: Job) -> Settlement:
        handled = [context.handler for context in job.execution.succeeded] if job.execution else []
        case = Unfinished(
            job.row, job.envelope, job.attempt, job.plan.retry if job.plan else Retry(), handled
        )
        if isinstance(job.attempt.error, WorkerStopped):
            return after_shutdown(case, self._bus.store.now())
        return after_failure(case, job.faults, self._bus.store.now())

    def _commit_settlements(self) -> None:
        conflicts = self._bus.store.commit([each.changes for each in self._settlements], durable=False)
        settlements, self._settlements = self._settlements, []
        for index, settlement in enumerate(settlements):
            if index not in conflicts:
                for signal, event in settlement.events:
                    _log(event)
                    if signal.receivers:
                        signal.emit(self._bus, event)

    def _commit_successes(self) -> None:
        # One group for the whole batch is the fast path. It conflicts only when a lease was lost.
        if not self._acknowledge(self._successes):
            while self._successes:
                job = self._successes[-1]
                if not self._acknowledge([job]):
                    logger.warning(
                        "%s %s finished after its lease had passed to another worker",
                        job.envelope.type,
                        job.row.id,
                    )
                self._successes.pop()
        self._successes = []

    def _acknowledge(self, jobs: list[Job]) -> bool:
        bus = self._bus
        now = bus.store.now()
        changes: list[Change] = [Delete(job.row.id, job.row.token) for job in jobs]
        note = None
        if signals.outcomes_journaled.has_receivers_for(bus):
            entry = journal.Entry(self._worker, [_as_success(job) for job in jobs])
            changes.append(note := journal.write_entry(entry, self._journal_entries, now))
        if bus.store.commit([changes], durable=False):
            return False
        if signals.message_handled.receivers:
            for job in jobs:
                envelope = job.execution.envelope if job.execution else job.envelope
                signals.message_handled.emit(bus, signals.AttemptFinished(envelope, now, job.attempt))
        if note:
            self._journal_entries += 1
            signals.outcomes_journaled.emit(bus, signals.OutcomesJournaled(note.record.key))
        return True


def _as_success(job: Job) -> journal.Success:
    headers, attempt = job.envelope.headers, job.attempt
    return journal.Success(
        job.row.id,
        headers.type,
        job.row.queue,
        headers.dispatched_at,
        headers.parent_id,
        headers.flow_id,
        attempt.number,
        attempt.started_at,
        attempt.duration,
    )


def _log(event: object) -> None:
    if isinstance(event, signals.DeadLettered):
        level, what = logging.ERROR, f"is a dead letter: {event.reason}"
    elif isinstance(event, signals.Retried) and event.cause in ("failure", "unknown_type"):
        wait = format_duration(event.due_at - event.at)
        level, what = logging.WARNING, f"runs again in {wait}: {event.envelope.headers.reason}"
    else:
        return
    text = f"{event.envelope.type} {event.envelope.id} {what}"
    if event.attempt.error is None:
        logger.log(level, "%s", text)
    else:
        log_failure(logger, level, text, event.attempt.error, event.envelope)
