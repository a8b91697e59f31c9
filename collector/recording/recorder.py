"""The receivers. They run on the caller's thread, so they only snapshot and append."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...bus import signals
from ...bus.diagnostics.snapshot import snapshot
from ...bus.handling.attempt import Attempt
from .. import events
from .logs import LogCapture
from .notes import Note, body_of
from .profiling import HandlerProfiler
from .writer import Writer

if TYPE_CHECKING:
    from ...bus import Bus

_ENDING_OF_CAUSE: dict[str, events.Ending] = {"failure": "failed", "worker_lost": "lost"}


class Recorder:
    def __init__(self, writer: Callable[[], Writer]) -> None:
        """`writer` gives the writer of the current process."""
        self._writer = writer
        self.logs = LogCapture(lambda note: writer().add(note))
        self._profiler = HandlerProfiler(lambda errand: writer().errands.append(errand))
        receivers: dict[signals.EventSignal[Any], Callable[..., None]] = {
            signals.dispatched: self._dispatched,
            signals.held: self._held,
            signals.released: self._released,
            signals.sent: self._sent,
            signals.message_throttled: self._throttled,
            signals.message_received: self._received,
            signals.message_handled: self._handled,
            signals.outcomes_journaled: self._journaled,
            signals.inline_finished: self._inline_finished,
            signals.message_retried: self._retried,
            signals.sync_retrying: self._retried,
            signals.message_dead_lettered: self._dead_lettered,
            signals.sync_dead_lettered: self._dead_lettered,
            signals.discarded: self._discarded,
            signals.operator_retried: self._operator(events.OperatorRetried),
            signals.operator_removed: self._operator(events.OperatorRemoved),
            signals.operator_restored: self._operator(events.OperatorRestored),
            signals.operator_cancelled: self._operator(events.OperatorCancelled),
            signals.operator_uncancelled: self._operator(events.OperatorUncancelled),
            signals.operator_hastened: self._operator(events.OperatorHastened),
            signals.worker_heartbeat: self._heartbeat,
        }
        # blinker would rebuild a bound method for every event.
        self._receivers = {signal: partial(receiver) for signal, receiver in receivers.items()}

    def connect(self, bus: "Bus") -> None:
        self.logs.follow(bus)
        for signal, receiver in self._receivers.items():
            signal.connect(receiver, bus)

    def disconnect(self) -> None:
        self.logs.buses.clear()
        for signal, receiver in self._receivers.items():
            signal.disconnect(receiver)

    def _dispatched(self, bus: "Bus", event: signals.Dispatched) -> None:
        envelope = event.envelope
        # A routed message is noted when it is sent, with the body that was encoded for the store.
        if envelope.handling:
            if envelope.headers.request:
                self._profiler.install_if_asked(bus, envelope)
            writer = self._writer()
            noted = events.Dispatched(event.at, 0, writer.producer, writer.sequence())
            writer.add(
                Note(envelope.id, envelope.headers, envelope.queue, snapshot(envelope.message), (noted,))
            )

    def _held(self, bus: "Bus", event: signals.Held) -> None:
        writer = self._writer()
        writer.add(_note(event, events.Held(event.at, 0, writer.producer, writer.sequence(), event.until)))

    def _released(self, bus: "Bus", event: signals.Released) -> None:
        writer = self._writer()
        writer.add(_note(event, events.Released(event.at, 0, writer.producer, writer.sequence())))

    def _sent(self, bus: "Bus", event: signals.Sent) -> None:
        writer, envelope = self._writer(), event.envelope
        noted = events.Sent(
            event.at, 0, writer.producer, writer.sequence(), event.due_at, event.for_another_program
        )
        writer.add(Note(envelope.id, envelope.headers, envelope.queue, envelope.body, (noted,)))

    def _throttled(self, bus: "Bus", event: signals.Throttled) -> None:
        writer, key = self._writer(), event.key
        noted = events.Throttled(
            event.at,
            event.attempts,
            writer.producer,
            writer.sequence(),
            key.limit,
            key.digest,
            key.label,
            event.revision,
        )
        writer.add(_note(event, noted))

    def _received(self, bus: "Bus", event: signals.Received) -> None:
        writer, envelope = self._writer(), event.envelope
        if envelope.headers.request:
            self._profiler.install_if_asked(bus, envelope)
        noted = events.Received(
            event.at,
            event.attempt,
            writer.producer,
            writer.sequence(),
            event.worker,
            event.due_at,
            writer.release,
        )
        writer.add(Note(envelope.id, envelope.headers, envelope.queue, envelope.body, (noted,)))

    def _handled(self, bus: "Bus", event: signals.AttemptFinished) -> None:
        writer, envelope = self._writer(), event.envelope
        if self.logs.open:
            self.logs.end(envelope, event.attempt.number)
        noted = _finished(writer, event.at, event.attempt, "succeeded")
        body = envelope.body if envelope.headers.stamps else None
        writer.add(Note(envelope.id, envelope.headers, envelope.queue, body, (noted,)))

    def _journaled(self, bus: "Bus", event: signals.OutcomesJournaled) -> None:
        self._writer().release_when_stored(bus.store, event.key)

    def _inline_finished(self, bus: "Bus", event: signals.AttemptFinished) -> None:
        writer, envelope, attempt = self._writer(), event.envelope, event.attempt
        if self.logs.open:
            self.logs.end(envelope, attempt.number)
        if attempt.failures:
            writer.add(_failure_note(event, _finished(writer, event.at, attempt, "failed")), urgent=True)
        else:
            body = body_of(envelope) if envelope.headers.stamps else None
            noted = _finished(writer, event.at, attempt, "succeeded")
            writer.add(Note(envelope.id, envelope.headers, envelope.queue, body, (noted,)))

    def _retried(self, bus: "Bus", event: signals.Retried) -> None:
        writer = self._writer()
        self.logs.end(event.envelope, event.attempt.number)
        finished = _finished(writer, event.at, event.attempt, _ENDING_OF_CAUSE.get(event.cause, "deferred"))
        scheduled = events.RetryScheduled(
            event.at,
            event.attempt.number,
            writer.producer,
            writer.sequence(),
            event.due_at,
            event.cause,
            event.retries_used,
            event.max_retries,
        )
        writer.add(_failure_note(event, finished, scheduled), urgent=True)

    def _dead_lettered(self, bus: "Bus", event: signals.DeadLettered) -> None:
        writer = self._writer()
        self.logs.end(event.envelope, event.attempt.number)
        finished = _finished(writer, event.at, event.attempt, events.ending_of(event.attempt.failures))
        died = events.DeadLettered(
            event.at, event.attempt.number, writer.producer, writer.sequence(), event.reason, event.death
        )
        writer.add(_failure_note(event, finished, died), urgent=True)

    def _discarded(self, bus: "Bus", event: signals.Discarded) -> None:
        writer = self._writer()
        noted = events.Discarded(event.at, 0, writer.producer, writer.sequence(), event.reason)
        writer.add(_note(event, noted), urgent=True)

    def _operator(self, kind: type[events.OperatorEvent]) -> Callable[..., None]:
        def receiver(bus: "Bus", event: signals.OperatorAction) -> None:
            writer = self._writer()
            noted = kind(
                event.at,
                event.attempts,
                writer.producer,
                writer.sequence(),
                event.actor,
                event.revision,
                event.due_at,
                event.reason,
                event.edited,
            )
            writer.add(_note(event, noted), urgent=True)

        return receiver

    def _heartbeat(self, bus: "Bus", event: signals.WorkerStatus) -> None:
        self._writer().unheard_workers.add(event.id)


def _finished(writer: Writer, at: float, attempt: Attempt, outcome: events.Ending) -> events.Finished:
    return events.Finished(
        at,
        attempt.number,
        writer.producer,
        writer.sequence(),
        outcome,
        attempt.worker,
        attempt.started_at,
        attempt.duration,
        tuple([(run.handler, run.offset, run.duration, run.failure is not None) for run in attempt.runs]),
        events.first_error(attempt.failures) if attempt.failures else None,
        None if attempt.worker else writer.release,
    )


def _note(event: signals.MessageEvent, noted: events.Event) -> Note:
    envelope, body = event.envelope, body_of(event.envelope)
    # Without the body, its secrets could not be found in the stamps.
    headers = envelope.headers if body else envelope.with_headers(stamps=()).headers
    return Note(envelope.id, headers, envelope.queue, body, (noted,))


def _failure_note(event: signals.AttemptFinished, *noted: events.Event) -> Note:
    """Carries the body, so that it is whole even when the notes before it were shed."""
    envelope, attempt = event.envelope, event.attempt
    failures = ((attempt.number, attempt.failures),) if attempt.failures else ()
    return Note(envelope.id, envelope.headers, envelope.queue, body_of(envelope), noted, failures)
