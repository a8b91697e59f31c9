"""Middleware: `async def (envelope, next)`, around sending and around handling."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from ..errors import ConfigurationError
from ..messages.envelope import Envelope
from ..messages.naming import stable_name
from .instruments import Instrument, Step, StepKind, wrapped

Next = Callable[[Envelope], Awaitable[Envelope]]
Middleware = Callable[[Envelope, Next], Awaitable[Envelope | None]]


def checked_middleware(layers: Iterable[Middleware]) -> tuple[Middleware, ...]:
    checked = tuple(layers)
    for layer in checked:
        try:
            inspect.signature(layer).bind(None, None)
            usable = inspect.iscoroutinefunction(layer) or inspect.iscoroutinefunction(type(layer).__call__)
        except TypeError:
            usable = False
        if not usable:
            raise ConfigurationError(
                f"The middleware {layer!r} must be `async def middleware(envelope, next)`, or an instance "
                "with such a __call__. It then serves sync and async code alike."
            )
    return checked


def through(layers: Sequence[Middleware], innermost: Next, instruments: Sequence[Instrument] = ()) -> Next:
    if layers and instruments:
        innermost = partial(_watched, instruments, "delivery", "", innermost)
    for layer in reversed(layers):
        innermost = partial(_enter, layer, innermost)
        if instruments:
            name = stable_name(layer if hasattr(layer, "__qualname__") else type(layer))
            innermost = partial(_watched, instruments, "middleware", name, innermost)
    return innermost


async def _watched(
    instruments: Sequence[Instrument], kind: StepKind, name: str, inner: Next, envelope: Envelope
) -> Envelope:
    with wrapped(instruments if isinstance(envelope, Envelope) else (), Step(kind, name, envelope, 0)):
        return await inner(envelope)


async def _enter(layer: Middleware, inner: Next, envelope: Envelope) -> Envelope:
    if not isinstance(envelope, Envelope):
        raise ConfigurationError(
            f"A middleware passed a {type(envelope).__name__} to `next`, not the envelope."
        )
    return await layer(envelope, inner) or envelope
