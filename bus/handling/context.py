"""What a running handler can ask about its message."""

from contextvars import ContextVar

from ..messages.envelope import Envelope


class Context:
    """Given to a handler parameter that is annotated with this class."""

    __slots__ = ("attempt", "envelope", "handler")

    def __init__(self, envelope: Envelope, attempt: int, handler: str) -> None:
        self.envelope = envelope
        self.attempt = attempt
        """Counts from 1, through retries of every kind."""
        self.handler = handler


current_context: ContextVar[Context | None] = ContextVar("buslens_context", default=None)
