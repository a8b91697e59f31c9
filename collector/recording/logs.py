"""Captures what handlers write to `logging`: the first records of an attempt at once, the last at its end.

It wraps `Logger.callHandlers`, as error trackers do. A handler on the root logger would switch off
`basicConfig` and the last-resort output, and a record factory would come before the application's filters.
"""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import count
from typing import TYPE_CHECKING
from weakref import WeakSet

from msgspec.structs import replace

from ...bus.diagnostics.plain import storable, text_of
from ...bus.handling.context import Context, current_context
from ...bus.messages.envelope import Envelope
from ..story import Logged
from .notes import Note, body_of

if TYPE_CHECKING:
    from ...bus import Bus

FIRST_KEPT = 50
LAST_KEPT = 50
MOST_SPANS = 50
_MOST_OPEN = 10_000

_captures: "WeakSet[LogCapture]" = WeakSet()


class _Book:
    """One attempt's records."""

    def __init__(self, envelope: Envelope) -> None:
        # The secrets to hide cannot be read from a body that is not JSON.
        is_json = (envelope.body or b"").startswith(b"{")
        self.body = body_of(envelope if is_json else replace(envelope, body=None))
        self.position = count().__next__
        self.span_position = count(1).__next__
        self.last: deque[Logged] = deque(maxlen=LAST_KEPT)

    def note_of(self, envelope: Envelope, *logs: Logged) -> Note:
        return Note(envelope.id, envelope.headers, envelope.queue, self.body, (), (), logs)


class LogCapture:
    def __init__(self, add: Callable[[Note], None]) -> None:
        self.buses: list[Bus] = []
        self.open: dict[tuple[str, int], _Book] = {}
        self._add = add

    def follow(self, bus: "Bus") -> None:
        self.buses.append(bus)
        _captures.add(self)
        _hook_into_logging()

    def note_span(self, context: Context, scope: str, text: str, duration: float, failed: bool) -> None:
        """One of the application's spans, which has just ended."""
        envelope, book = context.envelope, self._book_of(context)
        if (position := book.span_position()) <= MOST_SPANS:
            began, level = context.bus.clock() - duration, "ERROR" if failed else "INFO"
            logged = Logged(
                context.attempt,
                -position,
                began,
                level,
                storable(scope[:200]),
                context.handler,
                text,
                duration,
            )
            self._add(book.note_of(envelope, logged))

    def note(self, context: Context, record: logging.LogRecord) -> None:
        envelope, book = context.envelope, self._book_of(context)
        text = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            text += f"\n{type(error).__name__}: {text_of(error)}"
        level, logger = storable(record.levelname[:20]), storable(record.name[:200])
        logged = Logged(
            context.attempt, book.position(), context.bus.clock(), level, logger, context.handler, text
        )
        if logged.position < FIRST_KEPT:
            self._add(book.note_of(envelope, logged))
        else:
            book.last.append(logged)

    def end(self, envelope: Envelope, attempt: int) -> None:
        if (book := self.open.pop((envelope.id, attempt), None)) and book.last:
            self._add(book.note_of(envelope, *book.last))

    def _book_of(self, context: Context) -> _Book:
        key = context.envelope.id, context.attempt
        if (book := self.open.get(key)) is None:
            # An attempt whose lease was lost never reports its end.
            if len(self.open) >= _MOST_OPEN:
                del self.open[next(iter(self.open))]
            book = self.open[key] = _Book(context.envelope)
        return book


@cache
def _hook_into_logging() -> None:
    call_handlers = logging.Logger.callHandlers

    def call_handlers_and_capture(self: logging.Logger, record: logging.LogRecord) -> None:
        call_handlers(self, record)
        # A task that a handler left running inherits its context, but is no part of the attempt.
        if (context := current_context.get()) and context.succeeded is None:
            with suppress(Exception):
                for capture in list(_captures):
                    if context.bus in capture.buses:
                        capture.note(context, record)

    logging.Logger.callHandlers = call_handlers_and_capture  # type: ignore[method-assign]
