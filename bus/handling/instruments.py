"""The seam for what must wrap execution, such as tracing or profiling, and must never change its outcome."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from ..diagnostics.logs import log_failure
from ..messages.envelope import Envelope
from ..messages.tracing import TraceLink

logger = logging.getLogger("buslens.instruments")


StepKind = Literal["attempt", "middleware", "delivery", "handler", "thread"]


class Step(Struct, frozen=True):
    kind: StepKind
    """`delivery` is what the last middleware calls. `thread` is a sync handler, moved off an event loop."""
    name: str
    """The message's type, or the middleware's or handler's name."""
    envelope: Envelope
    attempt: int
    """0 on a middleware's step and on a delivery."""


class Instrument:
    """Override any method. What they raise is logged, and nothing more."""

    def stamps(self, envelope: Envelope) -> Sequence[object]:
        """Stamps for a message that is being dispatched."""
        return ()

    def trace(self, envelope: Envelope, cause: Envelope | None) -> TraceLink | None:
        """The trace of a message that is being dispatched."""
        return None

    def wrap(self, step: Step) -> AbstractContextManager[object]:
        """Entered around a step. It sees the step's exception, and cannot suppress it."""
        return nullcontext()


def stamped(instruments: Sequence[Instrument], envelope: Envelope, cause: Envelope | None) -> Envelope:
    for instrument in instruments:
        with _isolated(instrument, envelope):
            if stamps := instrument.stamps(envelope):
                envelope = envelope.with_stamps(*stamps)
            if link := instrument.trace(envelope, cause):
                envelope = envelope.with_headers(trace=link)
    return envelope


@contextmanager
def wrapped(instruments: Sequence[Instrument], step: Step) -> Iterator[None]:
    with ExitStack() as entered:
        for instrument in instruments:
            with _isolated(instrument, step.envelope):
                wrapper = instrument.wrap(step)
                wrapper.__enter__()
                entered.push(partial(_leave, instrument, wrapper, step))
        yield


def _leave(instrument: Instrument, wrapper: AbstractContextManager[object], step: Step, *error: Any) -> None:
    with _isolated(instrument, step.envelope):
        wrapper.__exit__(*error)


@contextmanager
def _isolated(instrument: Instrument, envelope: Envelope) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log_failure(
            logger, logging.ERROR, f"The instrument {type(instrument).__name__} failed", error, envelope
        )
