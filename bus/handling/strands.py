"""A strand is one thread or one asyncio task: what a transaction belongs to.

Context variables cannot say this alone, because new tasks, and some threads, inherit them.
"""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType
from typing import Any, TypeVar

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_stands_in: ContextVar[tuple[object, object] | None] = ContextVar("buslens_strand", default=None)
_errands: set[CodeType] = set()


def current_strand() -> object:
    here = _here()
    standing_in = _stands_in.get()
    return standing_in[1] if standing_in and standing_in[0] is here else here


def continue_strand(strand: object) -> None:
    """This thread or task does a step of `strand`, which waits for it."""
    _stands_in.set((_here(), strand))


def on_behalf_of_creator(function: FunctionT) -> FunctionT:
    """A task that runs only this coroutine, as under `gather`, shares its creator's transaction."""
    _errands.add(function.__code__)
    return function


def is_errand(strand: object) -> bool:
    return isinstance(strand, asyncio.Task) and getattr(strand.get_coro(), "cr_code", None) in _errands


def _here() -> object:
    return (asyncio._get_running_loop() and asyncio.current_task()) or threading.current_thread()
