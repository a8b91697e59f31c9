"""The parent of worker processes. It runs no application code, so no handler can starve or crash it.

It renews its children's leases while they live, ends those leases when they die, and replaces them.
"""

import time
from collections.abc import Callable
from multiprocessing.connection import wait
from time import monotonic

from msgspec.structs import replace

from ..errors import BuslensError, StoreError
from ..stores import store_at
from ..stores.contract import MAIN_LANE, Change, Renew, Store, moved
from . import roster
from .options import WorkerOptions
from .process import WorkerProcess
from .recovery import ENDED
from .reports import Failed, Ready, Stopped

TICK = 0.1
# A process that dies at once is replaced no faster than this.
RESTART_EVERY = 0.5
RENEW_AGAIN_AFTER = 0.25


class Supervisor:
    def __init__(
        self,
        target: str,
        options: WorkerOptions,
        processes: int,
        say: Callable[[str], None],
        *,
        reloading: bool,
    ) -> None:
        self._target = target
        self._options = options
        self._say = say
        self._reloading = reloading
        self._children: list[WorkerProcess] = []
        self._starts_due = [0.0] * processes
        self._awaiting_change = 0
        self._store: Store | None = None
        self._store_is_down = False
        self._renew_at = 0.0
        self._stop_requests = 0
        self._reload_requested = False
        self._stopping = False
        self._failure: str | None = None

    def request_stop(self) -> None:
        """Safe in a signal handler. A second request stops handlers without waiting for them."""
        self._stop_requests += 1

    def request_reload(self) -> None:
        self._reload_requested = True

    def run(self) -> None:
        """Return once every child has stopped. Raises if one could not start."""
        while self._children or (not self._stopping and (self._starts_due or self._awaiting_change)):
            self._follow_requests()
            self._start_due()
            listening = [child.connection for child in self._children if not child.connection.closed]
            wait(listening, TICK if len(listening) == len(self._children) else TICK / 20)
            for child in list(self._children):
                self._look_at(child)
            self._renew_leases()
        if self._store:
            self._store.close()
        if self._failure:
            raise BuslensError(self._failure)

    def _follow_requests(self) -> None:
        if self._stop_requests and not self._stopping:
            self._say("Stopping once the running messages finish. Signal again to stop at once.")
            self._stopping = True
        reloading, self._reload_requested = self._reload_requested, False
        if reloading:
            self._say("The code changed: reloading.")
            self._starts_due += [0.0] * self._awaiting_change
            self._awaiting_change = 0
        for child in self._children:
            if self._stop_requests > 1:
                child.kill("it was told twice to stop")
            elif self._stopping or reloading:
                child.ask_to_stop()

    def _start_due(self) -> None:
        while not self._stopping and self._starts_due and self._starts_due[0] <= monotonic():
            self._starts_due.pop(0)
            self._children.append(WorkerProcess(self._target, self._options))

    def _look_at(self, child: WorkerProcess) -> None:
        # Before reading, so that the last words of a child that has ended are all there.
        ended = child.has_ended()
        was_ready = child.ready
        child.read_reports()
        if child.ready and not was_ready:
            self._greet(child.ready)
        if not ended:
            child.enforce_deadlines()
            return
        child.connection.close()
        self._children.remove(child)
        if child.ready:
            self._end_leases(child, child.ready.worker)
        self._follow_up(child)

    def _greet(self, ready: Ready) -> None:
        if self._store is None or self._store.url != ready.store_url:
            self._store = store_at(ready.store_url, time.time)
            self._say(f"Store:  {self._store.location}")
            self._say(f"Traces: {', '.join(ready.traces) or 'none (no collector is attached to this bus)'}")
        self._say(f"Worker {ready.worker} serves {', '.join(ready.queues)}.")

    def _follow_up(self, child: WorkerProcess) -> None:
        word = child.last_word
        if isinstance(word, Failed) or not (child.ready or child.asked_to_stop):
            reason = (
                word.reason if word else f"The worker {child.how_it_ended()} while importing {self._target}."
            )
            if self._reloading:
                self._say(f"{reason} Waiting for the code to change.")
                self._awaiting_change += 1
            else:
                self._failure, self._stopping = self._failure or reason, True
            return
        if child.ready:
            self._say(f"Worker {child.ready.worker} {word.reason if word else child.how_it_ended()}.")
        if isinstance(word, Stopped) and word.sequel != "replace" and not child.asked_to_stop:
            self._stopping |= word.sequel == "end all"
        else:
            self._starts_due.append(child.started + RESTART_EVERY)

    def _renew_leases(self) -> None:
        if monotonic() >= self._renew_at:
            self._renew_at = monotonic() + self._options.lease / 4
            owners = [child.ready.worker for child in self._children if child.ready and child.is_working()]
            lease = self._options.lease
            if owners and not self._commit(
                lambda store: [Renew(each, store.now() + lease) for each in owners]
            ):
                # After an outage the leases may have run out, and other workers wait only a second.
                self._renew_at = monotonic() + RENEW_AGAIN_AFTER

    def _end_leases(self, child: WorkerProcess, worker: str) -> None:
        def changes(store: Store) -> list[Change]:
            statuses = [] if isinstance(child.last_word, Stopped) else roster.known_workers(store, [worker])
            lost = [replace(each, stop_reason=child.how_it_ended(), lost=True) for each in statuses]
            return [Renew(worker, ENDED), *map(roster.report, lost)]

        def blame(store: Store) -> list[Change]:
            """As a lease that has ended, so that the crash is counted in the usual way."""
            rows = store.rows(ids=[examined], state="ready")
            return [moved(row, state="leased", lane=MAIN_LANE, owner=worker, due=ENDED) for row in rows]

        self._commit(changes)
        if examined := child.slate.read():
            self._commit(blame)

    def _commit(self, changes: Callable[[Store], list[Change]]) -> bool:
        try:
            if self._store:
                self._store.commit([changes(self._store)], durable=False)
        except StoreError as error:
            if not self._store_is_down:
                self._say(str(error))
            self._store_is_down = True
            return False
        self._store_is_down = False
        return True
