"""Ending a process without waiting for its other threads."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from ..bus import Bus
from ..handling.drivers import Driver, T


def exit_now(bus: Bus, status: int) -> NoReturn:
    try:
        for observer in bus.observers:
            observer.flush()
        logging.shutdown()
        sys.stdout.flush()
    finally:
        os._exit(status)


def end_forked_child(bus: Bus, error: BaseException | None) -> NoReturn:
    """As Python would at the end of a script. It must not go on to its parent's other messages."""
    code = error.code if isinstance(error, SystemExit) else error
    if code is None or isinstance(code, int):
        exit_now(bus, code or 0)
    traceback.print_exception(error)
    exit_now(bus, 1)


class ForkEndingDriver:
    """For sync handlers that an event loop runs on threads. A child forked there has no loop to return to."""

    def __init__(self, bus: Bus, driver: Driver) -> None:
        self._bus = bus
        self._driver = driver
        self._process = os.getpid()

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await self._driver.call(self._end_child_after, function, arguments)

    async def finish(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return await self._driver.finish(coroutine)

    def _end_child_after(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        try:
            return function(*arguments)
        finally:
            if os.getpid() != self._process:
                end_forked_child(self._bus, sys.exception())
