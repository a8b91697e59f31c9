"""Ending a transaction that its library has dropped without a word."""

import os
import weakref
from collections.abc import Callable
from typing import Any


def when_dropped(owner: object, action: Callable[[], None]) -> "weakref.finalize[Any, Any]":
    """Only in this process: a forked child drops its copy too, but the transaction is still its parent's."""
    process = os.getpid()
    return weakref.finalize(owner, lambda: action() if os.getpid() == process else None)
