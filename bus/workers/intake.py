"""What a worker claims next: which queue, how many, and when a suspect runs alone."""

import math
from collections import deque
from collections.abc import Sequence
from time import monotonic

from ..handling.settle import MAX_CRASHES, SUSPECT_LANE
from ..stores.contract import Row, Store
from .job import Job
from .options import WorkerOptions

# A claim holds about this much work, so quick messages come in batches and slow ones are not hoarded.
BATCH_SECONDS = 0.02
MAX_BATCH = 500
# How long a suspect may keep the other slots empty, except on its last chance.
SOLITUDE = 30.0


class Intake:
    def __init__(self, store: Store, worker: str, queues: Sequence[str], options: WorkerOptions) -> None:
        self._store = store
        self._worker = worker
        self._options = options
        self._queues = deque(queues)
        self._batch = dict.fromkeys(queues, 1)
        self._suspect: Row | None = None
        self._alone_until = 0.0
        """While a suspect runs, or waits for the others to end, nothing else is claimed before this time."""

    @property
    def holding_back(self) -> bool:
        return monotonic() < self._alone_until

    def look_for_suspects(self) -> None:
        if self._suspect is None:
            now = self._store.now()
            for queue in self._queues:
                for row in self._store.rows(
                    state="ready", queue=queue, lane=SUSPECT_LANE, due_by=now, limit=1
                ):
                    self._suspect = row
                    self._hold_back_for(row)
                    return

    def claim(self, free: int, at_most: int) -> list[Row]:
        """Rows for `free` empty slots."""
        if free < self._options.concurrency and self.holding_back:
            return []
        self._alone_until = 0.0
        return self._claim_suspect() or self._claim_in_turn(free, at_most)

    def learn_from(self, jobs: Sequence[Job]) -> None:
        durations: dict[str, list[float]] = {}
        for job in jobs:
            durations.setdefault(job.row.queue, []).append(job.attempt.duration)
        for queue, times in durations.items():
            fitting = BATCH_SECONDS * self._options.concurrency * len(times) / max(sum(times), 1e-9)
            self._batch[queue] = max(1, min(int(fitting), 4 * self._batch[queue], MAX_BATCH))

    def _claim_suspect(self) -> list[Row]:
        while self._suspect:
            rows = self._store.claim(self._suspect.queue, 1, self._worker, self._options.lease, SUSPECT_LANE)
            if rows:
                self._hold_back_for(rows[0])
                return rows
            self._suspect = None
            self.look_for_suspects()
        self._alone_until = 0.0
        return []

    def _hold_back_for(self, suspect: Row) -> None:
        patience = math.inf if suspect.crashes >= MAX_CRASHES - 1 else SOLITUDE
        self._alone_until = max(self._alone_until, monotonic() + patience)

    def _claim_in_turn(self, free: int, at_most: int) -> list[Row]:
        """From one queue only, so that a failing claim cannot strand the rows of an earlier one."""
        for queue in list(self._queues):
            if not self._options.ordered:
                self._queues.rotate(-1)
            share = free if self._options.ordered else -(-free // len(self._queues))
            limit = min(max(share, self._batch[queue]), at_most)
            if rows := self._store.claim(queue, limit, self._worker, self._options.lease):
                return rows
        return []
