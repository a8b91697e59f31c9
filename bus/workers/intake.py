"""What a worker takes next: which queue, how many, and when a suspect runs alone."""

import math
from collections import deque
from collections.abc import Sequence
from time import monotonic

from ..bus import Bus
from ..controls.pauses import SPACE as PAUSES
from ..controls.pauses import Pauses, finish_resumes
from ..handling.settle import MAX_CRASHES, SUSPECT_LANE
from ..limits.keys import KeyNamer
from ..stores.contract import MAIN_LANE, Row, moved
from .admission import Admission
from .job import Job
from .leasing import Leaser
from .options import WorkerOptions
from .slate import Slate
from .sorting import Sorter

# A claim holds about this much work, so quick messages come in batches and slow ones are not hoarded.
BATCH_SECONDS = 0.02
MAX_BATCH = 500
# How long a suspect may keep the other slots empty, except on its last chance.
SOLITUDE = 30.0


class Intake:
    def __init__(
        self, bus: Bus, worker: str, queues: Sequence[str], options: WorkerOptions, slate: Slate
    ) -> None:
        self._bus = bus
        self._worker = worker
        self._options = options
        self._queues = tuple(queues)
        # Each queue has two turns: one for its parked messages, and one for its main lane.
        self._turns = deque((queue, parked) for queue in queues for parked in (True, False))
        self._batch = dict.fromkeys(queues, 1)
        self._window = dict.fromkeys(queues, MAX_BATCH)
        self._limited = {plan.queue for plan in bus.catalog.plans() if plan.limits}
        self._with_agenda = self._limited & set(queues)
        self._leaser, self._namer = Leaser(worker, options.lease), KeyNamer(bus.store)
        self._sorter = Sorter(bus, self._leaser, self._namer, slate)
        self._admission = Admission(bus, self._leaser, self._namer, slate)
        self._pauses = Pauses([])
        self._suspect: Row | None = None
        self._alone_until = 0.0
        self._next_look = math.inf
        self.has_more = False
        """The last `take` moved something, or lost a race, so the next may well find work."""

    @property
    def holding_back(self) -> bool:
        """While a suspect runs, or waits for the others to end, nothing else is taken."""
        return monotonic() < self._alone_until

    @property
    def open_queues(self) -> list[str]:
        return [queue for queue in self._queues if queue not in self._pauses.queues]

    def time_to_next_look(self) -> float | None:
        """Seconds until a parked message may be ready. None when no queue has limits."""
        return max(0.0, self._next_look - self._bus.store.now()) if self._with_agenda else None

    def look_around(self) -> None:
        """Find what claims do not: suspects, and lanes under limits that have changed or gone."""
        self._namer.follow_store()
        self._look_for_suspects()
        for queue in self.open_queues:
            if self._admission.next_looks(queue, 1):
                self._with_agenda.add(queue)
                self._admission.recheck_some(queue, self._pauses)
            elif queue not in self._limited:
                self._with_agenda.discard(queue)

    def take(self, free: int, at_most: int) -> list[Job]:
        """Jobs for `free` empty slots. From one queue only, so that a failure strands no earlier lease."""
        self.has_more = False
        if free < self._options.concurrency and self.holding_back:
            return []
        alone = free == self._options.concurrency or self._alone_until > 0
        self._alone_until, self._next_look = 0.0, math.inf
        if self._pauses.stored or self._with_agenda or self._suspect:
            self._pauses = Pauses.read(self._bus.store)
            self.has_more = finish_resumes(self._bus.store, self._pauses)
            return self._take_suspect() or self._take_in_turn(free, at_most, alone)
        # Mostly nothing is paused. The claim checks that itself, which saves a server a round trip.
        if jobs := self._take_in_turn(free, at_most, alone):
            return jobs
        self._pauses = Pauses.read(self._bus.store)
        self.has_more = bool(self._pauses.stored)
        return []

    def learn_from(self, jobs: Sequence[Job]) -> None:
        durations: dict[str, list[float]] = {}
        for job in jobs:
            if job.charges:
                self._admission.note_permit(lapsed=job.lapsed)
            else:
                durations.setdefault(job.row.queue, []).append(job.attempt.duration)
        for queue, times in durations.items():
            fitting = BATCH_SECONDS * self._options.concurrency * len(times) / max(sum(times), 1e-9)
            self._batch[queue] = max(1, min(int(fitting), 4 * self._batch[queue], MAX_BATCH))

    def _take_in_turn(self, free: int, at_most: int, alone: bool) -> list[Job]:
        for queue, parked in list(self._turns):
            if not self._options.ordered:
                self._turns.rotate(-1)
            if queue in self._pauses.queues:
                continue
            share = min(free if self._options.ordered else -(-free // len(self._queues)), at_most)
            jobs = self._admit(queue, share, alone) if parked else self._claim(queue, share, at_most)
            if jobs or self.holding_back or (self.has_more and self._options.ordered and not parked):
                return jobs
        return []

    def _claim(self, queue: str, share: int, at_most: int) -> list[Job]:
        limit = min(max(share, self._batch[queue]), at_most)
        if queue not in self._limited and not self._pauses.types:
            unless = "" if self._pauses.stored else PAUSES
            rows = self._bus.store.claim(queue, limit, self._worker, self._options.lease, unless=unless)
            return [Job(self._bus, row) for row in rows]
        result = self._sorter.sort(queue, max(limit, self._window[queue]), limit, self._pauses)
        # Reading far ahead pays only while there are messages to park.
        self._window[queue] = min(MAX_BATCH, 4 * result.parked) if not result.raced else self._window[queue]
        self.has_more |= result.raced or result.parked > 0
        return result.jobs

    def _admit(self, queue: str, free: int, alone: bool) -> list[Job]:
        entries = self._admission.next_looks(queue, free) if queue in self._with_agenda else []
        if not entries:
            return []
        if entries[0].rank > self._bus.store.now():
            self._next_look = min(self._next_look, entries[0].rank)
            return []
        admitted = self._admission.admit(queue, entries, free, self._pauses, alone=alone)
        for row in filter(None, [admitted.suspect, *(job.row for job in admitted.jobs if job.row.crashes)]):
            self._hold_back_for(row)
        self.has_more |= admitted.suspect is None
        return admitted.jobs

    def _look_for_suspects(self) -> None:
        store = self._bus.store
        for queue in [] if self._suspect else self.open_queues:
            for row in store.rows(state="ready", queue=queue, lane=SUSPECT_LANE, due_by=store.now(), limit=1):
                self._suspect = row
                self._hold_back_for(row)
                return

    def _take_suspect(self) -> list[Job]:
        store = self._bus.store
        while self._suspect:
            queue, self._suspect = self._suspect.queue, None
            front = store.rows(
                state="ready", queue=queue, lane=SUSPECT_LANE, due_by=store.now(), limit=1, bodies=True
            )
            for row in front if queue in self.open_queues else []:
                job = Job(self._bus, row)
                # Its limits and pauses still hold; admission runs it alone when its turn comes.
                must_wait = job.limits or job.envelope.type in self._pauses.types
                change = moved(row, lane=MAIN_LANE) if must_wait else self._leaser.lease(job, store.now())
                if not store.commit([[change]], durable=False) and not must_wait:
                    self._suspect = row
                    self._hold_back_for(row)
                    return [job]
            self._look_for_suspects()
        self._alone_until = 0.0
        return []

    def _hold_back_for(self, suspect: Row) -> None:
        patience = math.inf if suspect.crashes >= MAX_CRASHES - 1 else SOLITUDE
        self._alone_until = max(self._alone_until, monotonic() + patience)
