"""Duties that go on beside the dashboard."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ..bus import Bus
from ..bus.errors import StoreError
from ..collector.trouble import Trouble
from .leases import Lease

_STOP_DEADLINE = 5.0


@dataclass
class _Duty:
    name: str
    step: Callable[[], object]
    every: float
    lease: float | None
    woken: threading.Event = field(default_factory=threading.Event)


class Background:
    """Nothing runs until `start`, which is cheap enough for every request and starts afresh after a fork."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._duties: dict[str, _Duty] = {}
        self._threads: dict[tuple[int, str], threading.Thread] = {}
        self._stopping = threading.Event()

    def add(self, name: str, step: Callable[[], object], *, every: float, lease: float | None = None) -> None:
        """Call `step` every `every` seconds, and again at once when it returns True.

        With a `lease`, one process at a time has the duty, and a step must end within that many seconds.
        """
        self._duties[name] = _Duty(name, step, every, lease)

    def start(self) -> None:
        for duty in self._duties.values():
            key = (os.getpid(), duty.name)
            if key in self._threads or self._stopping.is_set():
                continue
            thread = threading.Thread(
                target=self._run, args=[duty, self._stopping], name=f"buslens {duty.name}", daemon=True
            )
            # `setdefault` is atomic, and unlike a lock it cannot be inherited held by a forked child.
            if self._threads.setdefault(key, thread) is thread:
                duty.woken = threading.Event()
                thread.start()

    def wake(self, name: str) -> None:
        """Have this process take the duty's next step now."""
        if (os.getpid(), name) in self._threads:
            self._duties[name].woken.set()

    def stop(self) -> None:
        """Steps under way end first, and their leases are given up."""
        self._stopping.set()
        for (pid, name), thread in list(self._threads.items()):
            if pid == os.getpid():
                self.wake(name)
                thread.join(_STOP_DEADLINE)
        self._threads.clear()
        self._stopping = threading.Event()

    def _run(self, duty: _Duty, stopping: threading.Event) -> None:
        lease = Lease(self._bus.store, duty.name, 1.5 * (duty.lease + duty.every)) if duty.lease else None
        trouble = Trouble()
        while not stopping.is_set():
            duty.woken.clear()
            more = False
            try:
                more = (lease is None or lease.hold()) and duty.step() is True
                trouble.clear()
            except Exception as error:
                trouble.report(f"The background duty {duty.name!r} failed", error)
            if not more and not stopping.is_set():
                duty.woken.wait(duty.every)
        if lease:
            with suppress(StoreError):
                lease.release()
