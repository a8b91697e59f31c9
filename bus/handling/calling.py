"""Calling a handler with its dependencies. A sync handler's are made and cleaned up on its own thread."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from types import CoroutineType
from typing import Any

from ..routing.handlers import Handler
from ..routing.providers import Made
from .context import Context
from .drivers import ASYNC, SYNC, Driver, run_sync
from .instruments import Step, wrapped


async def call_provided(handler: Handler, context: Context, driver: Driver) -> Any:
    if handler.is_async:
        return await driver.finish(_with_dependencies(handler, context, ASYNC, {}))
    if context.bus.catalog.providers.any_async(handler.needs):
        return await driver.finish(_with_async_values(handler, context, ASYNC if driver is SYNC else driver))
    return await _call_sync(handler, context, driver, {})


async def _with_async_values(handler: Handler, context: Context, driver: Driver) -> Any:
    """Only what needs the event loop is made on it."""
    providers, made = context.bus.catalog.providers, Made()
    on_loop = {name: need for name, need in handler.needs.items() if providers.any_async({name: need})}
    async with AsyncExitStack() as cleanups:
        await providers.values(on_loop, cleanups, made)
        if not handler.hides_async:
            return await _call_sync(handler, context, driver, made)
        # Its decorator may block, or may return a coroutine that belongs on this loop.
        arguments = await providers.values(handler.needs, cleanups, made)
        result = await driver.call(_on_thread, context, lambda: handler.call(context, **arguments))
        return await result if type(result) is CoroutineType else result


async def _call_sync(handler: Handler, context: Context, driver: Driver, made: Made) -> Any:
    if driver is SYNC:
        return await _with_dependencies(handler, context, SYNC, made)
    return await driver.call(
        _on_thread, context, lambda: run_sync(_with_dependencies(handler, context, SYNC, made))
    )


async def _with_dependencies(handler: Handler, context: Context, driver: Driver, made: Made) -> Any:
    async with AsyncExitStack() as cleanups:
        arguments = await context.bus.catalog.providers.values(handler.needs, cleanups, made)
        result = handler.call(context, **arguments)
        # Its dependencies must outlive a coroutine that a plain decorator has returned.
        return (
            await driver.finish(result)
            if type(result) is CoroutineType and (arguments or handler.is_async)
            else result
        )


def _on_thread(context: Context, work: Callable[[], Any]) -> Any:
    with wrapped(context.bus.instruments, Step("thread", context.handler, context.envelope, context.attempt)):
        return work()
