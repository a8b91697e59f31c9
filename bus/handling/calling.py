"""Calling a handler with its dependencies. A sync handler's are made and cleaned up on its own thread."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from types import CoroutineType
from typing import Any

from ..routing.handlers import Handler
from .context import Context
from .drivers import ASYNC, SYNC, Driver, run_sync
from .instruments import Step, wrapped


async def call_provided(handler: Handler, context: Context, driver: Driver) -> Any:
    if handler.is_async or context.bus.catalog.providers.any_async(handler.needs):
        return await driver.finish(_with_dependencies(handler, context, ASYNC if driver is SYNC else driver))
    if driver is SYNC:
        return await _with_dependencies(handler, context, SYNC)
    return await driver.call(
        _on_thread, context, lambda: run_sync(_with_dependencies(handler, context, SYNC))
    )


async def _with_dependencies(handler: Handler, context: Context, driver: Driver) -> Any:
    async with AsyncExitStack() as cleanups:
        arguments = await context.bus.catalog.providers.values(handler.needs, cleanups)
        if handler.is_async or driver is SYNC:
            result = handler.call(context, **arguments)
        else:
            result = await driver.call(_on_thread, context, lambda: handler.call(context, **arguments))
        # Its dependencies must outlive a coroutine that a plain decorator has returned.
        return (
            await driver.finish(result)
            if type(result) is CoroutineType and (arguments or handler.is_async)
            else result
        )


def _on_thread(context: Context, work: Callable[[], Any]) -> Any:
    with wrapped(context.bus.instruments, Step("thread", context.handler, context.envelope, context.attempt)):
        return work()
