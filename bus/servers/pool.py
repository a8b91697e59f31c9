"""Connections to a server, lent to one thread at a time. They belong to the process that made them."""

import os
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from ..errors import StoreBusy

CONNECT_TIMEOUT = 5
REPLY_TIMEOUT = 10.0
POOL_SIZE = 8
# No server restarts this quickly, so a busy connection is spared the check.
_JUST_USED = 0.001
_SLOWEST_BYTES_A_SECOND = 2_000_000


class Link(Protocol):
    def is_usable(self) -> bool:
        """Whether the server has left it open. It asks the socket, not the server."""

    def close(self) -> None:
        """Never raises or waits."""


LinkT = TypeVar("LinkT", bound=Link)
ResultT = TypeVar("ResultT")


class Pool(Generic[LinkT]):
    def __init__(self, connect: Callable[[], LinkT], name: str, size: int = POOL_SIZE) -> None:
        self._connect = connect
        self._name = name
        self._size = size
        self._idle: list[tuple[LinkT, float]] = []
        self._slots = _slots(size)
        _pools.add(self)
        weakref.finalize(self, _close_all, self._idle)

    def use(self, work: Callable[[LinkT], ResultT]) -> ResultT:
        """Nothing is sent twice: after a failure nobody knows whether the server had acted."""
        slots = self._slots
        try:
            slots.get(timeout=2 * REPLY_TIMEOUT)
        except Empty:
            raise StoreBusy(f"All {self._size} connections to {self._name} have stayed busy.") from None
        link = None
        try:
            link = self._take_idle() or self._connect()
            result = work(link)
        except BaseException:
            if link:
                link.close()
            # Whatever broke one has usually broken the others, and each would cost another timeout.
            self.close()
            raise
        else:
            self._idle.append((link, monotonic()))
            return result
        finally:
            slots.put(None)

    def close(self) -> None:
        _close_all(self._idle)

    def close_if_unused_for(self, seconds: float) -> None:
        if (oldest := self._idle[:1]) and monotonic() - oldest[0][1] > seconds:
            self.close()

    def start_afresh(self) -> None:
        """Closing an inherited connection would end the parent's session too."""
        _inherited.extend(self._idle)
        self._idle.clear()
        self._slots = _slots(self._size)

    def _take_idle(self) -> LinkT | None:
        while True:
            try:
                link, used_at = self._idle.pop()
            except IndexError:
                return None
            if monotonic() - used_at < _JUST_USED or link.is_usable():
                return link
            link.close()


def patience_for(size: int) -> float:
    """How long to wait for the reply to a request of this many bytes."""
    return REPLY_TIMEOUT + size / _SLOWEST_BYTES_A_SECOND


def _slots(count: int) -> SimpleQueue[None]:
    """A semaphore, at a fraction of the cost of `threading`'s."""
    slots: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        slots.put(None)
    return slots


def _close_all(idle: list[tuple[Any, float]]) -> None:
    while True:
        try:
            link, _ = idle.pop()
        except IndexError:
            return
        link.close()


def _after_fork() -> None:
    for pool in _pools:
        pool.start_afresh()


_pools: weakref.WeakSet[Pool[Any]] = weakref.WeakSet()
_inherited: list[object] = []
os.register_at_fork(after_in_child=_after_fork)
