"""A server's time, read without asking it, so that hosts whose clocks differ agree on what is due."""

import math
import time
from collections.abc import Callable
from time import monotonic

from ..errors import StoreError

CHECK_EVERY = 10.0
_FIRST_SAMPLES = 3
_SMALL_STEP = 1.0


class ServerClock:
    def __init__(self, ask: Callable[[], float]) -> None:
        self._ask = ask
        self._offset: float | None = None
        self._latest = 0.0
        self._checked_at = -math.inf
        self._checked_at_wall = 0.0

    def now(self) -> float:
        """Asks the server now and then. Raises only if it has never answered."""
        # The monotonic clock stands still while a machine sleeps; the wall clock shows that it has slept.
        if monotonic() - self._checked_at > CHECK_EVERY or time.time() - self._checked_at_wall > CHECK_EVERY:
            self._check()
        return self.estimate()

    def estimate(self) -> float:
        """Never asks. It is the host's own time until the server has answered."""
        if self._offset is None:
            return time.time()
        now = monotonic() + self._offset
        # A correction must not put a message ahead of the one that was dispatched just before it.
        if 0 < self._latest - now < _SMALL_STEP:
            return self._latest
        self._latest = now
        return now

    def _check(self) -> None:
        if self._offset is None:
            self._offset = max(self._bounds()[0] for _ in range(_FIRST_SAMPLES))
        else:
            # So that other threads go on by the old offset meanwhile.
            self._note_check()
            try:
                least, most = self._bounds()
                # A slow answer has wide bounds, and so cannot spoil what a quick one has shown.
                self._offset = min(max(self._offset, least), most)
            except StoreError:
                pass  # The caller's own request is about to meet the same trouble.
        self._note_check()

    def _bounds(self) -> tuple[float, float]:
        asked_at = monotonic()
        answer = self._ask()
        return answer - monotonic(), answer - asked_at

    def _note_check(self) -> None:
        self._checked_at, self._checked_at_wall = monotonic(), time.time()
