"""Gives each queued message the database connections that a request would get: none that is old or broken.

A message that runs in its caller keeps that caller's connections.
"""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections, reset_queries

from ..bus import Envelope, Instrument, Next, Step


async def fresh_connections(envelope: Envelope, next: Next) -> Envelope:
    if envelope.sending:
        return await next(envelope)
    if asyncio._get_running_loop() is None:
        with _refreshed():
            return await next(envelope)
    # The async ORM runs on a thread. Each message gets its own, as each request does, and it ends with it.
    async with ThreadSensitiveContext():
        try:
            return await next(envelope)
        finally:
            await sync_to_async(_close, thread_sensitive=True)()


class FreshConnections(Instrument):
    """For a sync handler beside async ones, which runs on a thread that middleware never sees."""

    def wrap(self, step: Step) -> AbstractContextManager[object]:
        return _refreshed() if step.kind == "thread" else nullcontext()


@contextmanager
def _refreshed() -> Iterator[None]:
    reset_queries()
    for connection in _outside_transactions():
        if connection.connection is not None and not connection.is_usable():
            connection.close()
    try:
        yield
    finally:
        for connection in _outside_transactions():
            connection.close_if_unusable_or_obsolete()


def _close() -> None:
    for connection in _outside_transactions():
        connection.close()


def _outside_transactions() -> list[Any]:
    """A test case drains its queues inside its own transaction."""
    return [each for each in connections.all(initialized_only=True) if not each.in_atomic_block]
