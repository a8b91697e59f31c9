"""One worker process's loop: settle what has finished, do the chores that are due, claim more, wait."""

import logging
import math
import os
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from time import monotonic

import psutil

from .. import signals
from ..bus import Bus
from ..controls.dead_letters import purge_removed
from ..errors import ConfigurationError, StoreError
from ..handling.settle import SUSPECT_LANE
from ..limits.board import agenda_space
from ..limits.inspection import describe
from ..messages.ids import new_id
from ..quantities import format_duration, format_size
from ..release import current_release
from ..schedules.scheduler import Scheduler
from ..stores.contract import MAIN_LANE, Renew
from ..transactions.sweep import OutboxSweeper
from ..transports.inbox import Inboxes
from . import roster
from .intake import Intake
from .ledger import Ledger
from .options import WorkerOptions
from .recovery import Recovery
from .reports import Sequel
from .runners import Runners
from .slate import Slate
from .watchdog import Watchdog

logger = logging.getLogger("buslens.worker")

SETTLE_WITHIN = 0.01
# Prefetched messages go back to the queue after this long, for another worker to take.
PREFETCH_KEPT = 0.25
BUSY_TICK = 0.1
IDLE_TICK = 0.5
MAX_RUNNING_LISTED = 50


class Worker:
    def __init__(
        self,
        bus: Bus,
        options: WorkerOptions | None = None,
        on_deadline: Callable[[float], None] | None = None,
        runners: Callable[..., Runners] = Runners,
        slate: Slate | None = None,
    ) -> None:
        """`on_deadline` tells a supervisor when a handler may next be past its timeout.

        Without a supervisor no process can be ended, so a sync handler that overruns is only logged.
        """
        self._bus = bus
        self._options = options = options or WorkerOptions()
        self._on_deadline = on_deadline
        self.id = f"{socket.gethostname()}-{os.getpid()}-{new_id()[-4:]}"
        self.queues = _checked_queues(bus, options.queues)
        self.stop_reason: str | None = None
        self.sequel: Sequel = "end all"
        self._stop_by = math.inf
        self._claimed = 0
        self.handled = 0
        self._started_at = bus.store.now()
        self._wake = threading.Event()
        self._runners = runners(
            options.concurrency, lambda job, driver: job.run(bus, driver, self.id), self._wake
        )
        self._ledger = Ledger(bus, self.id)
        self._intake = Intake(bus, self.id, self.queues, options, slate or Slate())
        self._recovery = Recovery(bus, self.id, self.queues, options.lease)
        self._watchdog = Watchdog(bus, self.id, self._runners, options.lease)
        self._sweeper = OutboxSweeper(bus)
        self._inboxes = Inboxes(bus, self.queues, self._wake)
        self._scheduler = Scheduler(bus)
        self._touched_at = -math.inf
        heartbeat = min(roster.HEARTBEAT_EVERY, options.lease / 3)
        self._chores = {self._beat: heartbeat, self._sweep: 1.0, self._tidy: 60.0}
        self._chores_due = dict.fromkeys(self._chores, 0.0)

    @property
    def left_running(self) -> bool:
        return bool(self._runners.running)

    def run(self) -> None:
        """Work until `stop` is called or a limit is reached."""
        self._end_at = monotonic() + (self._options.max_runtime or math.inf)
        self._inboxes.start()
        signals.worker_started.emit(self._bus, self._status())
        pause = 0.0
        self._sweeper.start()
        self._scheduler.start(once=self._options.burst)
        try:
            while True:
                self._show_life()
                try:
                    if not self._turn():
                        break
                    pause = 0.0
                except StoreError as error:
                    if monotonic() > self._stop_by:
                        raise
                    pause = min(max(2 * pause, 0.05), 5.0)
                    logger.error("%s Trying again in %s.", error, format_duration(pause))
                    self._wake.wait(pause)
            self._bus.store.commit([[roster.report(self._status(self.stop_reason))]], durable=False)
        finally:
            self._inboxes.join()
            self._scheduler.stop()
            self._sweeper.stop()
            self._runners.close()
            if not self.left_running:
                self._bus.catalog.providers.close()
            signals.worker_stopped.emit(self._bus, self._status(self.stop_reason or "failed"))

    def stop(self, reason: str = "was asked to stop") -> None:
        """Start nothing more, and give running handlers the grace period. Safe from any thread."""
        if self.stop_reason is None:
            self.stop_reason = reason
            self._stop_by = monotonic() + self._options.grace
        self._runners.accepting = False
        self._inboxes.stop()
        self._wake.set()

    def _turn(self) -> bool:
        runners = self._runners
        self._wake.clear()
        # Read before settling, so that a slot counts as free only once its last outcome is committed.
        free = runners.free
        self._settle()
        self._watch()
        for chore, due in self._chores_due.items():
            if monotonic() >= due:
                chore()
                self._chores_due[chore] = monotonic() + self._chores[chore]
        self._check_limits()
        if self.stop_reason is not None:
            busy = self._options.concurrency - free
            if busy <= len(self._watchdog.stuck) and not runners.waiting:
                return False
        elif free and not runners.waiting and self._claim(free):
            return True
        self._wait()
        return True

    def _claim(self, free: int) -> bool:
        """True when another turn is worth taking at once."""
        if not self._claims_left():
            return False
        jobs = self._intake.take(free, self._claims_left())
        if not jobs:
            idle = free == self._options.concurrency and not self._intake.has_more
            if self._options.burst and idle and self._nothing_left():
                self.sequel = "end alone"
                self.stop("found nothing more to do")
            return self._intake.has_more
        self._claimed += len(jobs)
        stale_at = monotonic() + PREFETCH_KEPT
        for job in jobs:
            job.stale_at = stale_at
        self._runners.waiting.extend(jobs)
        # Before any handler starts, since one that never lets go of the interpreter silences this thread.
        self._tell_deadline()
        self._runners.start_waiting()
        return True

    def _claims_left(self) -> int:
        return (self._options.max_messages or sys.maxsize) - self._claimed

    def _settle(self) -> None:
        if finished := self._runners.take_finished():
            self._intake.learn_from(finished)
        ran = [job for job in finished if not job.lapsed]
        unstarted = [job for job in finished if job.lapsed] + self._runners.take_unstarted()
        self.handled += len(ran)
        self._claimed -= len(unstarted)
        self._ledger.add_finished(ran)
        self._ledger.give_back(unstarted)
        self._ledger.commit()

    def _wait(self) -> None:
        runners, intake = self._runners, self._intake
        next_look = intake.time_to_next_look()
        attentive = runners.running or self._options.burst or next_look is not None
        tick = BUSY_TICK if attentive else min(IDLE_TICK, self._options.lease / 3)
        if runners.waiting or runners.finished:
            self._wake.wait(SETTLE_WITHIN)
        elif runners.free and runners.accepting and self._claims_left() and not intake.holding_back:
            self._bus.store.wait(
                intake.open_queues, tick if next_look is None else min(tick, next_look), self._wake
            )
        else:
            self._wake.wait(tick)

    def _nothing_left(self) -> bool:
        """Messages that are paused or throttled are not due."""
        if not self._sweeper.has_swept.is_set() or not self._inboxes.are_drained():
            return False
        store, queues = self._bus.store, self._intake.open_queues
        # Leases first: what a running message leaves behind is there by the time that its lease has gone.
        counts = store.counts(state="leased")
        counts += [
            each
            for lane in (MAIN_LANE, SUSPECT_LANE)
            for each in store.counts(state="ready", lane=lane)
            if each.due
        ]
        if any(count.queue in queues for count in counts):
            return False
        self._intake.look_around()
        return not any(store.records(agenda_space(queue), rank_by=store.now(), limit=1) for queue in queues)

    def _watch(self) -> None:
        for job in self._watchdog.check(self._stop_by):
            logger.error("%s %s is still running, past its time", job.envelope.type, job.row.id)
            if self._on_deadline and self.stop_reason is None:
                self.sequel = "replace"
                self.stop(f"ended to stop {job.envelope.type}, which ran past its timeout")
        self._tell_deadline()

    def _tell_deadline(self) -> None:
        if self._on_deadline and self._bus.catalog.has_timeouts:
            self._on_deadline(self._watchdog.next_timeout())

    def _check_limits(self) -> None:
        options = self._options
        if options.max_messages and self.handled >= options.max_messages:
            self.stop(f"reached its limit of {options.max_messages:,} messages")
        if options.max_runtime and monotonic() >= self._end_at:
            self.stop(f"reached its limit of {format_duration(options.max_runtime)}")

    def _beat(self) -> None:
        status = self._status()
        renewal = Renew(self.id, status.at + self._options.lease)
        self._bus.store.commit([[renewal, roster.report(status)]], durable=False)
        signals.worker_heartbeat.emit(self._bus, status)
        for actor in roster.stop_requests(self._bus.store, [self.id]).values():
            self.sequel = "end alone"
            self.stop(f"was stopped by {actor}")
        if self._options.max_memory and status.memory > self._options.max_memory:
            self.stop(f"reached its limit of {format_size(self._options.max_memory)} of memory")

    def _sweep(self) -> None:
        for settlement in self._recovery.sweep():
            self._ledger.add(settlement)
        self._ledger.commit()
        self._recovery.return_strays(self._runners.held)
        self._intake.look_around()

    def _tidy(self) -> None:
        purge_removed(self._bus.store)
        store, plans = self._bus.store, self._bus.catalog.plans()
        while store.expire():
            pass
        for name, limit in self._bus.catalog.limits.items():
            users = [plan for plan in plans if any(each.name == name for each in plan.limits)]
            known = describe(
                limit, (plan.name for plan in users), (str(plan.queue) for plan in users), store.now()
            )
            store.commit([[known]], durable=False)

    def _show_life(self) -> None:
        """Also while the store is away, since a restart would not bring it back."""
        if (path := self._options.heartbeat_file) and monotonic() > self._touched_at + 1:
            self._touched_at = monotonic()
            with suppress(OSError):
                Path(path).touch()

    def _status(self, stop_reason: str | None = None) -> signals.WorkerStatus:
        return signals.WorkerStatus(
            id=self.id,
            host=socket.gethostname(),
            pid=os.getpid(),
            queues=self.queues,
            concurrency=self._options.concurrency,
            started_at=self._started_at,
            at=self._bus.store.now(),
            handled=self.handled,
            running=tuple(sorted(job.row.id for job in self._runners.running.copy())[:MAX_RUNNING_LISTED]),
            memory=psutil.Process().memory_info().rss,
            release=current_release(),
            recording=bool(self._bus.observers),
            stop_reason=stop_reason,
        )


def _checked_queues(bus: Bus, asked: tuple[str, ...]) -> tuple[str, ...]:
    """A misspelt queue would make a worker that looks healthy and does nothing."""
    routed = bus.catalog.queues()
    if not asked and not routed:
        raise ConfigurationError(
            "This bus routes nothing to a queue, so a worker would have nothing to do. "
            "Add bus.route(YourMessage, queue=...), or name the queues to serve."
        )
    unrouted = [queue for queue in asked if queue not in routed] if routed else []
    stored = {count.queue for count in bus.store.counts()} if unrouted else set()
    for queue in unrouted:
        if queue not in stored:
            guess = "".join(
                f" Did you mean {name}?" for name in get_close_matches(queue.lower(), routed, n=1)
            )
            raise ConfigurationError(
                f"Nothing is routed to a queue named {queue!r}; this bus has {', '.join(routed)}.{guess}"
            )
    return tuple(dict.fromkeys(asked or routed))
