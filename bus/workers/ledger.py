"""Outcomes on their way into the store: committed in batches, and only then announced."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from .. import journal, signals
from ..bus import Bus
from ..chains import stored as chains
from ..errors import WorkerStopped
from ..handling.context import names_of
from ..handling.reporting import log_outcome
from ..handling.settle import Settlement, Unfinished, after_failure, after_shutdown
from ..limits.release import Release, release
from ..limits.uniqueness import Locks
from ..sending.parcels import Parcel, discard, released_together
from ..stores.contract import Change, Delete, Put, Update, moved
from .job import Job
from .limit_outcomes import keeping_its_place, releases_after

logger = logging.getLogger("buslens.worker")

LEASE_LOST = "the message that dispatched it passed to another worker"


class Acknowledgement(Struct, frozen=True):
    jobs: list[Job]
    changes: list[Change]
    following: list[Settlement]
    note: Put | None
    at: float


class Ledger:
    def __init__(self, bus: Bus, worker: str) -> None:
        self._bus = bus
        self._worker = worker
        self._successes: list[Job] = []
        self._unfinished: deque[Job] = deque()
        self._settlements: deque[tuple[Settlement, Sequence[Parcel]]] = deque()
        self._releases: list[Release] = []
        self._journal_entries = 0
        # After a failure, a server may have applied a commit and lost only its reply.
        self._settlements_in_doubt = False
        self._acknowledgement_in_doubt: Acknowledgement | None = None

    def add_finished(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            headers = job.envelope.headers
            if job.attempt.error is None and not headers.given_up:
                self._successes.append(job)
                # A rate limit was charged at the start, and has nothing to learn from a success.
                if headers.unique or any(terms.kind != "rate" for terms in job.terms):
                    self._releases.append(Release(job.row.id, headers, "succeeded", job.attempt.duration))
            else:
                self._unfinished.append(job)

    def add(self, settlement: Settlement, job: Job | None = None) -> None:
        for _, event in settlement.events:
            if isinstance(event, signals.DeadLettered):
                settlement += chains.after_death(self._bus.store, event)
        self._releases += releases_after(settlement, job)
        self._settlements.append((settlement, job.followers if job else ()))

    def give_back(self, jobs: Iterable[Job]) -> None:
        """Put messages that never started back in their places, uncharged."""
        for job in jobs:
            self.add(Settlement([moved(job.row, state="ready")], []))
            if job.charges:
                self._releases.append(
                    Release(job.row.id, job.envelope.headers, "returns", refunds=job.charges)
                )

    def commit(self) -> None:
        """On a StoreError everything stays pending, under leases that are still held."""
        while self._unfinished:
            job = self._unfinished[0]
            self.add(self._settle_unfinished(job), job)
            self._unfinished.popleft()
        if self._releases:
            # A refund is tried once, since a second would give away another message's permit.
            releases, self._releases = self._releases, [replace(each, refunds=()) for each in self._releases]
            release(self._bus.store, releases)
            self._releases = []
        if self._settlements:
            self._commit_settlements()
        if self._successes:
            self._commit_successes()

    def _commit_successes(self) -> None:
        if doubted := self._acknowledgement_in_doubt:
            self._send_again(doubted)
        # One group for the whole batch is the fast path. It conflicts only when a lease was lost.
        if self._successes and not self._acknowledge(self._successes[:]):
            while self._successes:
                job = self._successes[0]
                if not self._acknowledge([job]):
                    discard(self._bus, job.followers, LEASE_LOST)
                    name, message_id = job.envelope.type, job.row.id
                    logger.warning(
                        "%s %s finished after its lease had passed to another worker", name, message_id
                    )
                del self._successes[0]
        self._successes = []

    def _acknowledge(self, jobs: list[Job]) -> bool:
        bus = self._bus
        now = bus.store.now()
        changes: list[Change] = [Delete(job.row.id, job.row.token) for job in jobs]
        following = list(self._what_follows(jobs, now))
        changes += [change for each in following for change in each.changes]
        note = None
        if signals.outcomes_journaled.has_receivers_for(bus):
            entry = journal.Entry(self._worker, [_as_success(job) for job in jobs])
            changes.append(note := journal.write_entry(entry, self._journal_entries, now))
        self._acknowledgement_in_doubt = acknowledgement = Acknowledgement(
            jobs, changes, following, note, now
        )
        conflicts = bus.store.commit([changes], durable=False)
        self._acknowledgement_in_doubt = None
        if not conflicts:
            self._announce(acknowledgement)
        return not conflicts

    def _what_follows(self, jobs: list[Job], now: float) -> Iterator[Settlement]:
        locks = Locks(self._bus.store, guarded=False)
        for job in jobs:
            if job.followers:
                yield released_together(job.followers, now, locks)
            succeeded = job.execution.succeeded if job.execution else []
            if job.envelope.headers.chain or any(context.edits for context in succeeded):
                yield chains.advance(self._bus.store, job.envelope, succeeded)

    def _announce(self, done: Acknowledgement) -> None:
        bus = self._bus
        if signals.message_handled.receivers:
            for job in done.jobs:
                envelope = job.execution.envelope if job.execution else job.envelope
                signals.message_handled.emit(bus, signals.AttemptFinished(envelope, done.at, job.attempt))
        signals.announce(bus, [event for each in done.following for event in each.events])
        if done.note:
            self._journal_entries += 1
            signals.outcomes_journaled.emit(bus, signals.OutcomesJournaled(done.note.record.key))

    def _send_again(self, doubted: Acknowledgement) -> None:
        """Its guards make that harmless. A conflict over rows that are all gone is with its own first try."""
        store, ids = self._bus.store, [job.row.id for job in doubted.jobs]
        if not store.commit([doubted.changes], durable=False) or not store.rows(ids=ids, limit=1):
            del self._successes[: len(ids)]
            self._announce(doubted)
        self._acknowledgement_in_doubt = None

    def _settle_unfinished(self, job: Job) -> Settlement:
        store = self._bus.store
        now = store.now()
        succeeded = job.execution.succeeded if job.execution else []
        envelope, added = chains.keep_added_steps(store, job.envelope, succeeded)
        case = Unfinished(job.row, envelope, job.attempt, job.retry, names_of(succeeded))
        stopped = isinstance(job.attempt.error, WorkerStopped)
        own = after_shutdown(case, now) if stopped else after_failure(case, job.faults, now)
        return (
            keeping_its_place(own, job)
            + added
            + released_together(job.followers, now, Locks(store, guarded=False))
        )

    def _commit_settlements(self) -> None:
        was_in_doubt, self._settlements_in_doubt = self._settlements_in_doubt, True
        conflicts = self._bus.store.commit([each.changes for each, _ in self._settlements], durable=False)
        if conflicts and was_in_doubt:
            conflicts -= self._already_settled(conflicts)
        self._settlements_in_doubt = False
        for index in range(len(self._settlements)):
            settlement, followers = self._settlements.popleft()
            if index in conflicts:
                discard(self._bus, followers, LEASE_LOST)
                continue
            for _, event in settlement.events:
                log_outcome(event)
            signals.announce(self._bus, settlement.events)

    def _already_settled(self, indexes: set[int]) -> set[int]:
        written = {index: cast(Update, self._settlements[index][0].changes[0]).row for index in indexes}
        rows = self._bus.store.rows(ids=[row.id for row in written.values()], limit=len(written))
        tokens = {row.token for row in rows}
        return {index for index, row in written.items() if row.token in tokens}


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
        headers.chain,
        headers.trace,
    )
