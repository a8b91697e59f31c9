"""A worker's slots. Each runs one job at a time: on a thread, or as a task when the job is async."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from queue import SimpleQueue
from time import monotonic
from typing import Any

from ..handling.drivers import SYNC, AsyncDriver, Driver, run_sync
from ..transactions.transaction import leave_transactions
from .job import Job


class Runners:
    """Only the worker's own thread calls these methods."""

    def __init__(
        self,
        size: int,
        run: Callable[[Job, Driver], Coroutine[Any, Any, None]],
        wake: threading.Event,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """Async jobs run on `loop`, or else on a loop of the worker's own."""
        self.free = size
        self.waiting: deque[Job] = deque()
        self.running: set[Job] = set()
        self.finished: deque[Job] = deque()
        self.accepting = True
        self._run = run
        self._wake = wake
        # Every job runs in a copy, so that none inherits what the one before it set.
        self._context = copy_context()
        self._context.run(leave_transactions)
        self._lock = threading.Lock()
        self._inbox: SimpleQueue[Job | None] = SimpleQueue()
        self._threads = 0
        self._idle_threads = threading.Semaphore(0)
        self._loop = loop
        self._loop_thread = threading.Thread(target=self._serve_loop, name="buslens-loop", daemon=True)
        # Twice the slots: a sync handler's thread may itself wait on a dispatch.
        self._blocking = ThreadPoolExecutor(2 * size, "buslens-blocking")
        self._async_driver = AsyncDriver(self._blocking)

    def start_waiting(self) -> None:
        while True:
            with self._lock:
                job = self._take() if self.free else None
                if job is None:
                    return
                self.free -= 1
            self._start(job)

    def take_finished(self) -> list[Job]:
        return [self.finished.popleft() for _ in range(len(self.finished))]

    def take_unstarted(self) -> list[Job]:
        """The waiting jobs, once they have waited too long or may no longer start."""
        with self._lock:
            if not self.waiting or self._may_start(self.waiting[0]):
                return []
            return [self.waiting.popleft() for _ in range(len(self.waiting))]

    def held(self) -> set[str]:
        """The ids of all jobs that have not been handed back."""
        with self._lock:
            return {job.row.id for job in (*self.waiting, *self.running, *self.finished)}

    def cancel(self, job: Job, reason: BaseException) -> None:
        if self._loop and job.task and job.execution and not job.execution.interruption:
            job.execution.interruption = reason
            self._loop.call_soon_threadsafe(job.task.cancel)

    def close(self) -> None:
        for _ in range(self._threads):
            self._inbox.put(None)
        self._blocking.shutdown(wait=False)
        if self._loop and self._loop_thread.is_alive():
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop_thread.join(0 if self.running else 5)

    def _may_start(self, job: Job) -> bool:
        return self.accepting and monotonic() < job.stale_at

    def _take(self) -> Job | None:
        if not self.waiting or not self._may_start(self.waiting[0]):
            return None
        job = self.waiting.popleft()
        self.running.add(job)
        return job

    def _finish(self, job: Job) -> Job | None:
        """Hand in a job, and keep its slot for the next one if there is any."""
        with self._lock:
            self.finished.append(job)
            self.running.remove(job)
            if following := self._take():
                return following
            self.free += 1
        self._wake.set()
        return None

    def _start(self, job: Job) -> None:
        if job.is_async:
            self._event_loop().call_soon_threadsafe(self._start_task, job)
            return
        self._inbox.put(job)
        if not self._idle_threads.acquire(blocking=False):
            with self._lock:
                self._threads += 1
            threading.Thread(target=self._serve_thread, name="buslens-handler", daemon=True).start()

    def _serve_thread(self) -> None:
        thread = threading.get_ident()
        while job := self._inbox.get():
            while job and not job.is_async:
                job.thread = thread
                self._context.copy().run(run_sync, self._run(job, SYNC))
                job = self._finish(job)
            self._idle_threads.release()
            if job:
                self._start(job)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop_thread.start()
            return self._loop

    def _serve_loop(self) -> None:
        with asyncio.Runner(loop_factory=self._event_loop) as runner:
            asyncio.set_event_loop(runner.get_loop())
            runner.get_loop().run_forever()

    def _start_task(self, job: Job) -> None:
        job.thread = threading.get_ident()
        job.task = asyncio.create_task(self._run_task(job), context=self._context.copy())

    async def _run_task(self, job: Job) -> None:
        await self._run(job, self._async_driver)
        if following := self._finish(job):
            (self._start_task if following.is_async else self._start)(following)


class CallerRunners(Runners):
    """Runs each job on the worker's own thread, where a test's database connection and mocks are."""

    def _start(self, job: Job) -> None:
        following: Job | None = job
        while following:
            self._context.copy().run(run_sync, self._run(following, SYNC))
            following = self._finish(following)
