"""Taking back the messages of workers that are gone, and those that a live one does not know it holds."""

from collections.abc import Callable, Sequence
from time import monotonic

from ..bus import Bus
from ..diagnostics.capture import capture
from ..diagnostics.redaction import Redactor
from ..errors import HandlerTimeout, WorkerLost
from ..handling.attempt import Attempt
from ..handling.settle import Settlement, Unfinished, after_crash, after_failure, after_shutdown
from ..messages.headers import decode_headers
from ..stores.contract import Renew, Row, moved
from .job import Job
from .roster import known_workers

# The lease end that a supervisor sets once it has seen a worker's process end.
ENDED = 0.0
BATCH = 1000
LOOK_FOR_STRAYS_EVERY = 2.0


class Recovery:
    def __init__(self, bus: Bus, worker: str, queues: Sequence[str], lease: float) -> None:
        self._bus = bus
        self._worker = worker
        self._queues = queues
        self._lease = lease
        self._seen: set[tuple[str, float]] = set()
        self._strays_due = 0.0

    def sweep(self) -> list[Settlement]:
        store = self._bus.store
        now = store.now()
        expired = [
            row
            for queue in self._queues
            for row in store.rows(state="leased", queue=queue, due_by=now, limit=BATCH)
        ]
        # A locked store also holds up renewals. So a lease is taken only when it has stayed expired from
        # one sweep to the next, with a write between them to show that its owner could have renewed it.
        lost = [row for row in expired if row.due == ENDED or (row.id, row.due) in self._seen]
        if expired:
            store.commit([[Renew(self._worker, now + self._lease)]], durable=False)
        self._seen = {(row.id, row.due) for row in expired}
        if not lost:
            return []
        owners = known_workers(store, list({row.owner for row in lost}))
        ends = {status.id: status.stop_reason for status in owners}
        return [self._settle(row, ends.get(row.owner), now) for row in lost]

    def return_strays(self, held: Callable[[], set[str]]) -> None:
        """Put back, uncharged, what is leased to this worker unawares. It would be renewed for ever.

        The reply to a claim may have been lost, or a server's crash may have undone an acknowledgement.
        Call it with no outcome waiting to be committed.
        """
        if monotonic() < self._strays_due:
            return
        store, known = self._bus.store, held()
        leased = store.rows(state="leased", owner=self._worker, limit=len(known) + BATCH)
        # The lease has overwritten its due time, and this is the nearest to its old place.
        returns = [
            [moved(row, state="ready", due=min(decode_headers(row.headers).dispatched_at, store.now()))]
            for row in leased
            if row.id not in known
        ]
        if returns:
            store.commit(returns, durable=False)
        self._strays_due = monotonic() + LOOK_FOR_STRAYS_EVERY

    def _settle(self, row: Row, end: str | None, now: float) -> Settlement:
        job = Job(self._bus, row)
        note = job.envelope.headers.overran
        if note is None:
            lost = WorkerLost(f"The worker {row.owner} held this message when it {end or 'went silent'}.")
            failure = capture(lost, Redactor.of(job.envelope))
            attempt = Attempt(row.attempts + 1, row.owner, now, 0.0, (), (failure,), lost)
            return after_crash(Unfinished(row, job.envelope, attempt, job.retry), now)
        error = HandlerTimeout(note.failures[0].message) if note.failures else None
        attempt = Attempt(note.number, note.worker, note.started_at, note.duration, (), note.failures, error)
        case = Unfinished(row, job.envelope, attempt, job.retry)
        return after_failure(case, [(note.failures[0], error)], now) if error else after_shutdown(case, now)
