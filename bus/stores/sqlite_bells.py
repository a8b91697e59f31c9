"""Wake-ups between processes: a named pipe for each queue. They only save time, so any may be missed."""

import os
import select
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from zlib import crc32

from .contract import MAIN_LANE, Group, Insert, Update

# For reading too, so that a write can never raise SIGPIPE.
_FLAGS = os.O_RDWR | os.O_NONBLOCK
_WRITES = (Insert, Update)


def bells_folder(store_path: str | os.PathLike[str]) -> str:
    """Hidden, so that `cp bus.db*` takes only files."""
    folder, name = os.path.split(store_path)
    return f"{folder}/.{name}-bells"


class Bells:
    def __init__(self, store_path: str | os.PathLike[str]) -> None:
        self._folder = bells_folder(store_path)
        self._path = lru_cache(partial(_path_in, self._folder))

    def ring(self, groups: Sequence[Group]) -> None:
        queues = set()
        for group in groups:
            for change in group:
                if (
                    isinstance(change, _WRITES)
                    and change.row.state == "ready"
                    and change.row.lane == MAIN_LANE
                ):
                    queues.add(change.row.queue)
        for path in map(self._path, queues):
            # Asking costs less than the error.
            if os.access(path, os.F_OK):
                _ring(path)

    @contextmanager
    def listening(self, queues: Iterable[str]) -> Iterator[Callable[[float], None]]:
        """Gives a sleep that a ring cuts short."""
        pipes = select.poll()

        def sleep(seconds: float) -> None:
            for pipe, _ in pipes.poll(1000 * seconds):
                with suppress(BlockingIOError):
                    os.read(pipe, 65536)

        with ExitStack() as opened:
            for path in map(self._path, queues):
                with suppress(OSError):
                    if not os.path.exists(path):
                        os.makedirs(self._folder, 0o700, exist_ok=True)
                        os.mkfifo(path, 0o600)
                    opened.callback(os.close, pipe := os.open(path, _FLAGS))
                    pipes.register(pipe, select.POLLIN)
            yield sleep


def _path_in(folder: str, queue: str) -> str:
    return f"{folder}/{crc32(queue.encode()):08x}"


def _ring(path: str) -> None:
    with suppress(OSError):
        pipe = os.open(path, _FLAGS)
        try:
            os.write(pipe, b".")
        finally:
            os.close(pipe)
