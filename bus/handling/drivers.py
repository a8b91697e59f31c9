"""The two ways to run the one pipeline: stepped in the caller's thread, or on an event loop."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor
from contextvars import copy_context
from typing import Any, Protocol, TypeVar

from ..errors import ConfigurationError
from .strands import continue_strand, current_strand

T = TypeVar("T")


class Driver(Protocol):
    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run a function that may block."""

    async def finish(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine that may need an event loop."""


class SyncDriver:
    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments)

    async def finish(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if asyncio._get_running_loop() is None:
            return asyncio.run(_await_for(current_strand(), coroutine))
        coroutine.close()
        raise ConfigurationError(
            "This handler is async, and an event loop is running in this thread: "
            "use `await bus.dispatch_async(...)`."
        )


class AsyncDriver:
    def __init__(self, threads: Executor | None = None) -> None:
        self._threads = threads

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        loop = asyncio.get_running_loop()
        running = loop.run_in_executor(
            self._threads, copy_context().run, _call_for, current_strand(), function, arguments
        )
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            # A thread cannot be stopped, and what comes next must not overlap it.
            with contextlib.suppress(Exception):
                await running
            raise

    async def finish(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return await coroutine


async def _await_for(caller: object, coroutine: Coroutine[Any, Any, T]) -> T:
    continue_strand(caller)
    return await coroutine


def _call_for(caller: object, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    continue_strand(caller)
    try:
        return function(*arguments)
    except StopIteration as error:
        # A future refuses to hold StopIteration, and would never finish.
        raise RuntimeError("function raised StopIteration") from error


SYNC = SyncDriver()
ASYNC = AsyncDriver()


def run_sync(pipeline: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never needs to suspend."""
    try:
        pipeline.send(None)
        while True:
            pipeline.throw(
                ConfigurationError(
                    "A middleware awaited something other than `next`, which needs an event loop: "
                    "use `await bus.dispatch_async(...)` and async handlers."
                )
            )
    except StopIteration as finished:
        result: T = finished.value
        return result
