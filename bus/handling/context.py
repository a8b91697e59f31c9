"""What a running handler can ask about its message, and do to its chain."""

import os
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..chains.chain import ChainEdits
from ..messages.envelope import Envelope
from ..messages.headers import ChainFailure
from .retry import Unrecoverable

if TYPE_CHECKING:
    from ..bus import Bus
    from ..sending.parcels import Parcel


class Context:
    """Given to a handler parameter that is annotated with this class."""

    __slots__ = ("attempt", "bus", "edits", "envelope", "handler", "held", "in_worker", "names", "succeeded")

    def __init__(
        self, bus: "Bus", envelope: Envelope, attempt: int, names: Sequence[str], in_worker: bool
    ) -> None:
        self.bus = bus
        self.envelope = envelope
        self.attempt = attempt
        """Counts from 1, through retries of every kind."""
        self.handler = names[0]
        self.names = names
        self.in_worker = in_worker
        self.held: list[Parcel] = []
        self.edits: ChainEdits | None = None
        self.succeeded: bool | None = None
        """None until the attempt is over."""

    @property
    def chain(self) -> ChainEdits:
        """Steps added here join the chain if this handler succeeds. A lone message becomes a chain."""
        if self.edits is None:
            self.edits = ChainEdits(self.bus, self.in_worker)
        return self.edits

    @property
    def failure(self) -> ChainFailure | None:
        """What went wrong, when this message is a chain's `on_error`."""
        return self.envelope.headers.failure


current_context: ContextVar[Context | None] = ContextVar("buslens_context", default=None)
# A child is outside the handler, as a thread is: what it held for that handler would never go out.
os.register_at_fork(after_in_child=lambda: current_context.set(None))


def chain_failure() -> ChainFailure:
    """For a handler's parameter of this type, which unlike `Context.failure` is never None."""
    context = current_context.get()
    if context is None or context.failure is None:
        raise Unrecoverable(
            "This handler takes a ChainFailure, but its message is not a chain's on_error. "
            "To handle both, read context.failure instead."
        )
    return context.failure


def names_of(succeeded: Iterable[Context]) -> list[str]:
    """With their aliases, since a worker of the last release may make the next attempt."""
    return [name for context in succeeded for name in context.names]
