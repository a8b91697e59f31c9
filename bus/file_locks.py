"""What keeps a SQLite file safe among threads, processes and forks."""

import fcntl
import os
import time
from collections.abc import Callable
from threading import Lock, RLock, get_ident

_FIRST_PAUSE = 0.00005
_LONGEST_PAUSE = 0.002
_FORK_PATIENCE = 10.0

# The kernel's lock belongs to a whole process, so its threads share one mutex for each path.
_mutexes: dict[tuple[int, str], Lock] = {}


class FileLock:
    """Held by one thread of one process. It uses `lockf`, since a forked child would keep a `flock`."""

    def __init__(self, path: str, timeout: float) -> None:
        self._path = path
        self._timeout = timeout

    def __enter__(self) -> None:
        deadline = time.monotonic() + self._timeout
        self._mutex = _mutexes.setdefault((os.getpid(), self._path), Lock())
        if not self._mutex.acquire(timeout=self._timeout):
            raise TimeoutError
        try:
            self._descriptor = self._lock_file(deadline)
        except BaseException:
            self._mutex.release()
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            os.close(self._descriptor)
        finally:
            self._mutex.release()

    def _lock_file(self, deadline: float) -> int:
        # Opened each time, so that every process locks the same file even after it has been deleted.
        try:
            descriptor = os.open(self._path, os.O_RDWR)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        pause = _FIRST_PAUSE
        try:
            while True:
                try:
                    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return descriptor
                except (BlockingIOError, PermissionError):
                    if time.monotonic() >= deadline:
                        raise TimeoutError from None
                time.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
        except BaseException:
            os.close(descriptor)
            raise


class ForkGate:
    """Makes a fork wait until no thread is inside, and then calls `before_fork`. Entries may nest."""

    def __init__(self, before_fork: Callable[[], None]) -> None:
        self._before_fork = before_fork
        self._reset()
        os.register_at_fork(before=self._shut, after_in_parent=self._reopen, after_in_child=self._reset)

    def __enter__(self) -> None:
        thread = get_ident()
        if thread in self._inside:
            self._inside.append(thread)
        else:
            with self._turnstile:
                self._inside.append(thread)

    def __exit__(self, *exception: object) -> None:
        self._inside.remove(get_ident())

    def _shut(self) -> None:
        self._turnstile.acquire()
        deadline = time.monotonic() + _FORK_PATIENCE
        while self._inside and time.monotonic() < deadline:
            time.sleep(_LONGEST_PAUSE)
        if not self._inside:
            self._before_fork()

    def _reopen(self) -> None:
        self._turnstile.release()

    def _reset(self) -> None:
        self._turnstile = RLock()
        self._inside: list[int] = []
