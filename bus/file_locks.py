"""A lock on a file, among threads and processes."""

import fcntl
import os
import time
from contextlib import suppress
from threading import Lock

_FIRST_PAUSE = 0.00005
_LONGEST_PAUSE = 0.002


class FileLock:
    """Held by one thread of one process. It uses `lockf`, since a forked child would keep a `flock`."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._mutex = Lock()
        self._descriptor: int | None = None

    def acquire(self, timeout: float) -> None:
        """Raises TimeoutError."""
        deadline = time.monotonic() + timeout
        if not self._mutex.acquire(True, timeout):
            raise TimeoutError
        try:
            self._lock_file(deadline)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        try:
            if self._descriptor is not None:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        finally:
            self._mutex.release()

    def reopen(self, timeout: float) -> None:
        """While held: move the lock to the file that now has its path, in case the old one was deleted."""
        self.close()
        self._lock_file(time.monotonic() + timeout)

    def close(self) -> None:
        """While held: let go of the file, and so let other processes in."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _lock_file(self, deadline: float) -> None:
        if self._descriptor is None:
            # When a file is in the folder's way, opening says so more clearly.
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(self._path))
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        pause = _FIRST_PAUSE
        while True:
            try:
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except (BlockingIOError, PermissionError):
                if time.monotonic() >= deadline:
                    raise TimeoutError from None
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


_locks: dict[tuple[int, str], FileLock] = {}


def lock_at(path: str) -> FileLock:
    """The kernel's lock belongs to a whole process, so all its threads must share one object for a path."""
    key = (os.getpid(), path)
    return _locks.get(key) or _locks.setdefault(key, FileLock(path))
