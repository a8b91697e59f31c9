"""Notes what one request dispatches, beyond what the collector records anyway."""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from time import perf_counter

from ...bus import Bus, Envelope, Instrument, Step, signals
from ...bus.diagnostics.plain import text_of
from ...bus.diagnostics.redaction import Redactor
from ...bus.diagnostics.snapshot import describe
from ...collector.storage.requests import CallSite, DispatchNote, MiddlewareRun, RequestRecord
from .results import shown_result

NOTED_FROM_EACH_SITE = 5
MOST_NOTED = 60
_MOST_SEARCHED = 4000


class Watch:
    """One request's notes."""

    def __init__(self, record: RequestRecord) -> None:
        self.record = record
        self.notes: dict[str, DispatchNote] = {}
        self.sites: dict[tuple[str, str | None], CallSite] = {}
        self.in_a_call: set[tuple[str, str | None]] = set()
        """Sites whose latest message has gone nowhere yet, so that another is part of the same batch."""
        self.entered: dict[str, list[tuple[MiddlewareRun, Envelope]]] = {}
        """By message: the middleware that it is inside, with the envelope that each was given."""
        self.redactors: deque[Redactor] = deque(maxlen=MOST_NOTED)
        """Of the latest messages, whose secrets the request's own error may quote."""

    def note_error(self, error: Exception) -> None:
        text = text_of(error)
        for redactor in self.redactors.copy():
            text = redactor.text(text, _MOST_SEARCHED)
        self.record.error = f"{type(error).__name__}: {describe(text)}"


current_watch: ContextVar[Watch | None] = ContextVar("buslens_watch", default=None)


class Watcher(Instrument):
    def follow(self, bus: Bus) -> None:
        if self not in bus.instruments:
            bus.instruments.append(self)
            signals.dispatched.connect(_dispatched, bus)
            for signal in (signals.handler_success, signals.handler_failure):
                signal.connect(_finished, bus)
            for placed in (signals.sent, signals.discarded, signals.inline_finished):
                placed.connect(_placed, bus)

    def wrap(self, step: Step) -> AbstractContextManager[object]:
        watch = current_watch.get()
        if watch and step.kind in ("middleware", "delivery") and step.envelope.id in watch.notes:
            return _timed(watch, step)
        return nullcontext()


WATCHER = Watcher()


@contextmanager
def _timed(watch: Watch, step: Step) -> Iterator[None]:
    envelope, run = step.envelope, MiddlewareRun(step.name)
    entered = watch.entered.setdefault(envelope.id, [])
    if entered:
        outer, given = entered[-1]
        before, after = given.headers.stamps, envelope.headers.stamps
        outer.added = [stamp.type for stamp in after if after.count(stamp) > before.count(stamp)]
        outer.removed = [stamp.type for stamp in before if stamp not in after]
    if step.kind == "middleware":
        watch.notes[envelope.id].middleware.append(run)
    entered.append((run, envelope))
    start = perf_counter()
    try:
        yield
    finally:
        elapsed = perf_counter() - start
        run.duration += elapsed
        entered.pop()
        if entered:
            entered[-1][0].duration -= elapsed


def _dispatched(bus: Bus, event: signals.Dispatched) -> None:
    if (watch := current_watch.get()) is None:
        return
    envelope, record = event.envelope, watch.record
    key = envelope.type, envelope.headers.origin
    if (site := watch.sites.get(key)) is None:
        record.sites.append(site := watch.sites.setdefault(key, CallSite(*key)))
    site.messages += 1
    site.calls += key not in watch.in_a_call
    watch.in_a_call.add(key)
    watch.redactors.append(redactor := Redactor.of(envelope))
    if site.messages <= NOTED_FROM_EACH_SITE and len(watch.notes) < MOST_NOTED:
        # As in /reset/TOKEN: only the message says that it is a secret.
        record.target = redactor.text(record.target)
        record.dispatches.append(watch.notes.setdefault(envelope.id, DispatchNote(envelope.id)))


def _placed(bus: Bus, event: signals.MessageEvent) -> None:
    if watch := current_watch.get():
        watch.in_a_call.discard((event.envelope.type, event.envelope.headers.origin))


def _finished(bus: Bus, event: signals.HandlerFinished) -> None:
    if (watch := current_watch.get()) is None:
        return
    if event.run.failure:
        watch.redactors.append(Redactor.of(event.envelope))
    if note := watch.notes.get(event.envelope.id):
        note.results[event.run.handler] = shown_result(event.run, event.envelope)
