"""Keeps a fork away from work that a child must not inherit half done."""

import os
import time
from collections.abc import Callable
from threading import RLock, get_ident

_PATIENCE = 10.0
_HURRY_AFTER = 0.25
_LOOK_EVERY = 0.002


class ForkGate:
    """Makes a fork wait until no thread is inside, and then calls `before_fork`. Entries may nest."""

    def __init__(
        self, before_fork: Callable[[], None] = lambda: None, hurry: Callable[[], None] = lambda: None
    ) -> None:
        """`hurry` is called again and again once the fork has waited for a moment."""
        self._before_fork = before_fork
        self._hurry = hurry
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
        began = time.monotonic()
        while self._inside and (waited := time.monotonic() - began) < _PATIENCE:
            if waited > _HURRY_AFTER:
                self._hurry()
            time.sleep(_LOOK_EVERY)
        if not self._inside:
            self._before_fork()

    def _reopen(self) -> None:
        self._turnstile.release()

    def _reset(self) -> None:
        self._turnstile = RLock()
        self._inside: list[int] = []
