"""Where a worker notes the message whose limits it is working out, for its supervisor to read if it dies.

That runs the application's decoding and key functions before any lease, so no other trace would be left, and
a message that ends the process there would end every worker in turn, for ever.
"""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_SIZE = 256
_BLANK = bytes(_SIZE)


def slate_file() -> IO[bytes]:
    """In memory where that is possible, so that a full or read-only disk stops no worker."""
    # Even on Linux, a Python built against an old C library lacks it, as conda's does.
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("slate"), "r+b")
    return tempfile.TemporaryFile()


class Slate:
    def __init__(self, descriptor: int = -1) -> None:
        """With no file, nobody else can read it."""
        if descriptor != -1:
            os.ftruncate(descriptor, _SIZE)
        self._memory = mmap.mmap(descriptor, _SIZE)

    @contextmanager
    def naming(self, message_id: str) -> Iterator[None]:
        self._memory[:] = message_id.encode()[:_SIZE].ljust(_SIZE, b"\0")
        try:
            yield
        finally:
            self._memory[:] = _BLANK

    def read(self) -> str:
        return self._memory[:].rstrip(b"\0").decode(errors="replace")
