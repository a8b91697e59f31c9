"""Runs a stored message in this process, on a store that is thrown away afterwards."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ...bus import Bus, signals
from ...bus.diagnostics.failure import Failure
from ...bus.diagnostics.redaction import Redactor
from ...bus.diagnostics.snapshot import snapshot
from ...bus.handling.drivers import ASYNC, SYNC, run_sync
from ...bus.messages.envelope import Envelope
from ...bus.messages.headers import Headers, rewritten
from ...bus.stores.contract import Row, Store
from ...bus.testing import Harness
from ...bus.workers.job import Job
from ...collector import Collector
from ...collector.payloads import kept_payload
from ..inputs import InputError, clean_id

WORKER = "replay"


class ReplayedHandler(Struct, frozen=True):
    name: str
    outcome: Literal["succeeded", "failed", "skipped"]
    duration: float | None = None


class Captured(Struct, frozen=True, kw_only=True):
    """A message that the handlers dispatched."""

    type: str
    queue: str | None
    fate: str
    """What became of it, or would have in a worker, as a phrase."""
    payload: Any


class Replay(Struct, frozen=True, kw_only=True):
    id: str
    type: str
    succeeded: bool
    duration: float
    handlers: list[ReplayedHandler]
    failures: tuple[Failure, ...]
    dispatched: list[Captured]


def stored_original(store: Store, message_id: str) -> Row:
    if rows := store.rows(ids=[clean_id(message_id)], bodies=True):
        return rows[0]
    raise InputError(
        f"The store has no message {message_id.strip()[:60]!r}. One that has succeeded is no longer stored, "
        "and its trace holds only a redacted copy, which is never run."
    )


@contextmanager
def replayed(bus: Bus, row: Row, *, all_handlers: bool) -> Iterator[tuple[Replay, list[BaseException]]]:
    """The report and the live exceptions. Until the block ends, the bus stays cut off from its store.

    The bus's collectors are closed for good, so this is for a process that then exits.
    """
    for observer in list(bus.observers):
        if isinstance(observer, Collector):
            observer.close()
    headers = rewritten(row.headers, given_up=())
    job = Job(bus, replace(row, headers=rewritten(headers, handled=()) if all_handlers else headers))
    capture = _Capture(job.envelope)
    with Harness(bus), capture.listening(bus):
        if job.is_async:
            asyncio.run(job.run(bus, ASYNC, WORKER))
        else:
            run_sync(job.run(bus, SYNC, WORKER))
        report = Replay(
            id=row.id,
            type=job.envelope.type,
            succeeded=job.attempt.error is None,
            duration=job.attempt.duration,
            handlers=_handlers(job),
            failures=job.attempt.failures,
            dispatched=capture.messages(job),
        )
        yield report, [error for _, error in job.faults]


def _handlers(job: Job) -> list[ReplayedHandler]:
    handled = set(job.envelope.headers.handled)
    skipped = [each for each in (job.plan.handlers if job.plan else ()) if handled.intersection(each.names)]
    return [ReplayedHandler(handler.name, "skipped") for handler in skipped] + [
        ReplayedHandler(run.handler, "failed" if run.failure else "succeeded", run.duration)
        for run in job.attempt.runs
    ]


class _Capture:
    def __init__(self, original: Envelope) -> None:
        # A handler may pass the original's secrets on under innocent names.
        self._redactor = Redactor.of(original)
        self._by_id: dict[str, Captured] = {}

    @contextmanager
    def listening(self, bus: Bus) -> Iterator[None]:
        with ExitStack() as connections:
            connections.enter_context(signals.dispatched.connected_to(self._dispatched, sender=bus))
            connections.enter_context(signals.discarded.connected_to(self._discarded, sender=bus))
            yield

    def messages(self, job: Job) -> list[Captured]:
        contexts = job.execution.succeeded if job.execution else []
        added = [
            self._captured(step.headers, step.queue, step.body, "would join the chain")
            for context in contexts
            if context.edits
            for step in (*context.edits.prepended, *context.edits.appended)
        ]
        return [*self._by_id.values(), *added]

    def _dispatched(self, bus: Bus, event: signals.Dispatched) -> None:
        envelope = event.envelope
        fate = "ran here" if envelope.handling else f"would go to {envelope.queue}"
        body = snapshot(envelope.message)
        self._by_id[envelope.id] = self._captured(envelope.headers, envelope.queue, body, fate)

    def _discarded(self, bus: Bus, event: signals.Discarded) -> None:
        if captured := self._by_id.get(event.envelope.id):
            self._by_id[event.envelope.id] = replace(captured, fate=f"discarded: {event.reason}")

    def _captured(self, headers: Headers, queue: str | None, body: bytes, fate: str) -> Captured:
        payload = self._redactor.data(kept_payload(body, headers.secrets).data)
        return Captured(type=headers.type, queue=queue, fate=fate, payload=payload)
