"""A chain's steps in their caller, up to the first that goes to a queue. A lone message is the short case."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from .. import signals
from ..chains.chain import Remainder, failure_of, link_of
from ..messages.envelope import Envelope
from .in_caller import Ending, run_in_caller
from .parcels import Local

if TYPE_CHECKING:
    from .dispatcher import Dispatch


async def run_chain(dispatch: "Dispatch", local: Local) -> Envelope:
    """The first step's envelope. A step's failure is raised, unless it has become a dead letter."""
    first = None
    while True:
        if local.plan.handlers_after_commit:
            await dispatch.hold_handlers_after_commit(local)
        ending = await run_in_caller(dispatch, local)
        step, error = ending.envelope, ending.attempt.error
        first = first or step
        if error is not None:
            if local.rest and isinstance(error, Exception):
                await _fail(dispatch, ending, local.rest)
            if step.dead:
                return first
            raise error
        if local.rest is None:
            return first
        placed = await _advance(dispatch, step, local.rest)
        if not isinstance(placed, Local):
            return first
        local = placed


async def _advance(dispatch: "Dispatch", step: Envelope, rest: Remainder) -> Envelope | Local | None:
    """A step that sending middleware drops is passed over, as it is in a stored chain."""
    link = link_of(step)
    while rest.steps:
        link = replace(link, position=link.position + 1)
        placed = await dispatch.follow_on(rest.steps.popleft(), step, rest, chain=link)
        if isinstance(placed, Local) or placed.handling or placed.body is not None:
            _announce(dispatch, signals.chain_advanced, step, placed)
            return placed
    _announce(dispatch, signals.chain_completed, step, None)
    return None


async def _fail(dispatch: "Dispatch", ending: Ending, rest: Remainder) -> None:
    step, placed = ending.envelope, None
    try:
        if rest.on_error is not None:
            placed = await dispatch.follow_on(
                rest.on_error, step, None, failure=failure_of(step, ending.attempt)
            )
        if isinstance(placed, Local):
            await run_chain(dispatch, placed)
    except Exception as error:
        dispatch.late_errors.append((placed.envelope if isinstance(placed, Local) else step, error))
    _announce(dispatch, signals.chain_failed, step, placed)


def _announce(
    dispatch: "Dispatch",
    signal: signals.EventSignal[signals.ChainEvent],
    step: Envelope,
    following: Envelope | Local | None,
) -> None:
    if signal.receivers:
        envelope = following.envelope if isinstance(following, Local) else following
        signal.emit(
            dispatch.bus, signals.ChainEvent(step, dispatch.bus.clock(), envelope.id if envelope else None)
        )
