"""Running a message in its caller: once if it is inline, and by a worker's rules on the sync transport."""

from collections import deque
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct
from msgspec.structs import replace

from .. import signals
from ..chains.chain import Remainder, link_of
from ..chains.stored import with_true_length
from ..errors import StoreError
from ..handling.attempt import Attempt
from ..handling.context import names_of
from ..handling.pipeline import Execution, as_one
from ..handling.reporting import log_outcome
from ..handling.settle import Unfinished, after_failure
from ..messages.envelope import Envelope
from ..messages.headers import encode_headers
from ..stores.contract import Insert, Row, Update
from .parcels import NOT_PASSED_ON, Local, announce_discarded

if TYPE_CHECKING:
    from .dispatcher import Dispatch


class Ending(Struct, frozen=True):
    envelope: Envelope
    attempt: Attempt
    """The last one."""


async def run_in_caller(dispatch: "Dispatch", local: Local) -> Ending:
    if local.plan.sync:
        return await _on_sync_transport(dispatch, local)
    execution, attempt = await _attempt(dispatch, local, 1)
    ending = _ended(dispatch, execution.envelope, attempt)
    if held := execution.take_held():
        await dispatch.release(held)
    return ending


async def _attempt(dispatch: "Dispatch", local: Local, number: int) -> tuple[Execution, Attempt]:
    execution = Execution(dispatch.bus, dispatch.driver, local.plan, local.envelope, number)
    attempt = await execution.run(None)
    for context in execution.succeeded:
        if context.edits:
            local.rest = local.rest or Remainder(deque())
            local.rest.add(context.edits)
            link = link_of(local.envelope)
            link = replace(link, length=link.position + 1 + len(local.rest.steps))
            local.envelope = local.envelope.with_headers(chain=link)
            execution.envelope = execution.envelope.with_headers(chain=link)
    return execution, attempt


def _ended(dispatch: "Dispatch", envelope: Envelope, attempt: Attempt) -> Ending:
    if attempt.error is None and envelope.results is None:
        announce_discarded(dispatch.bus, envelope, NOT_PASSED_ON)
    elif signals.inline_finished.receivers:
        finished = signals.AttemptFinished(envelope, attempt.started_at + attempt.duration, attempt)
        signals.inline_finished.emit(dispatch.bus, finished)
    return Ending(envelope, attempt)


async def _on_sync_transport(dispatch: "Dispatch", local: Local) -> Ending:
    bus = dispatch.bus
    row = Row(local.envelope.id, local.envelope.queue or "", b"", None, 0.0)
    results: dict[str, Any] = {}
    errors: dict[str | None, BaseException] = {}
    while True:
        execution, attempt = await _attempt(dispatch, local, row.attempts + 1)
        await dispatch.release(execution.take_held())
        results |= execution.envelope.results or {}
        envelope = replace(execution.envelope, results=results or execution.envelope.results)
        interrupted = not isinstance(attempt.error, Exception | None)
        if interrupted or not (attempt.error or envelope.headers.given_up):
            return _ended(dispatch, envelope, attempt)

        errors |= {failure.handler: error for failure, error in execution.faults}
        case = Unfinished(row, envelope, attempt, local.plan.retry, names_of(execution.succeeded))
        settlement = after_failure(case, execution.faults, bus.clock(), can_wait=False)
        (_, failed), (_, outcome) = settlement.events
        row = cast(Update, settlement.changes[0]).row
        signals.announce(bus, [(signals.sync_failed, failed)])
        if isinstance(outcome, signals.DeadLettered):
            final = [errors[failure.handler] for failure in outcome.attempt.failures]
            attempt = replace(outcome.attempt, error=as_one(final, local.plan.name))
            return await _give_up(dispatch, local, row, replace(outcome, attempt=attempt))
        log_outcome(outcome)
        signals.announce(bus, [(signals.sync_retrying, outcome)])
        # Middleware adds its stamps again on the next attempt.
        headers = replace(outcome.envelope.headers, stamps=local.envelope.headers.stamps)
        local.envelope = replace(local.envelope, headers=headers)


async def _give_up(dispatch: "Dispatch", local: Local, row: Row, death: signals.DeadLettered) -> Ending:
    if not local.plan.may_be_stored:
        return _ended(dispatch, death.envelope, death.attempt)
    rest = await dispatch.packer.rest(death.envelope, local.rest)
    if local.rest:
        death = replace(death, envelope=with_true_length(death.envelope, rest))
    dead_letter = Insert(
        replace(row, headers=encode_headers(death.envelope.headers), body=local.envelope.body)
    )
    try:
        await dispatch.driver.call(dispatch.bus.store.commit, [[dead_letter, *rest]])
    except StoreError as error:
        # Nothing has kept the message, so its caller must hear of the failure.
        cast(BaseException, death.attempt.error).add_note(f"It could not be kept as a dead letter: {error}")
        return _ended(dispatch, death.envelope, death.attempt)
    log_outcome(death)
    signals.announce(dispatch.bus, [(signals.sync_dead_lettered, death)])
    return Ending(replace(death.envelope, dead=True), death.attempt)
