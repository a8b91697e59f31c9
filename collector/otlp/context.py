"""Puts each message in a trace, and makes its spans current while it runs. They are exported later."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from opentelemetry import baggage, context, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision

from ...bus.handling.context import current_context
from ...bus.handling.instruments import Instrument, Step
from ...bus.messages.envelope import Envelope
from ...bus.messages.tracing import TraceLink, span_id
from ..recording.logs import LogCapture

_SAMPLED, _RANDOM_ID = 1, 2
_BAGGAGE = W3CBaggagePropagator()
_DETAILS = ("db.query.text", "db.statement", "server.address")


class Tracing(Instrument):
    def __init__(self, logs: LogCapture, with_payloads: bool) -> None:
        self._with_payloads = with_payloads
        self._own_spans = _OwnSpans(logs)
        self._watched: object = None
        # It raises here, and not at each dispatch, if the SDK refuses a variable.
        self._fallback = TracerProvider(shutdown_on_exit=False)

    def resource(self) -> dict[str, Any]:
        return dict(self._provider().resource.attributes)

    def trace(self, envelope: Envelope, cause: Envelope | None) -> TraceLink:
        handling = current_context.get()
        if cause and cause.headers.trace and not (handling and handling.envelope.id == cause.id):
            return cause.headers.trace.following(cause.id)
        parent = trace.get_current_span().get_span_context()
        trace_id = parent.trace_id if parent.is_valid else int.from_bytes(os.urandom(16))
        name = f"send {envelope.queue}" if envelope.queue else f"create {envelope.type}"
        verdict = self._provider().sampler.should_sample(None, trace_id, name, trace.SpanKind.PRODUCER)
        flags = parent.trace_flags & ~_SAMPLED if parent.is_valid else _RANDOM_ID
        carried: dict[str, str] = {}
        if baggage.get_all():
            _BAGGAGE.inject(carried)
        return TraceLink(
            f"{trace_id:032x}",
            f"{parent.span_id:016x}" if parent.is_valid else "",
            flags | (verdict.decision is Decision.RECORD_AND_SAMPLE),
            verdict.trace_state.to_header() if verdict.trace_state else "",
            carried.get("baggage", ""),
            self._with_payloads,
        )

    def wrap(self, step: Step) -> AbstractContextManager[object]:
        if (link := step.envelope.headers.trace) and step.kind in ("attempt", "handler"):
            self._provider()
            return _current(link, step)
        return nullcontext()

    def _provider(self) -> TracerProvider:
        """The application's, which may be set at any time; or else one from the environment."""
        if not isinstance(provider := trace.get_tracer_provider(), TracerProvider):
            return self._fallback
        if provider is not self._watched:
            self._watched = provider
            provider.add_span_processor(self._own_spans)
        return provider


@contextmanager
def _current(link: TraceLink, step: Step) -> Iterator[None]:
    is_attempt = step.kind == "attempt"
    own_id = int.from_bytes(span_id(step.envelope.id, step.attempt, "" if is_attempt else step.name))
    state = trace.TraceState.from_header([link.state]) if link.state else None
    span = trace.SpanContext(int(link.trace_id, 16), own_id, False, trace.TraceFlags(link.flags), state)
    around = _BAGGAGE.extract({"baggage": link.baggage}) if link.baggage and is_attempt else None
    token = context.attach(trace.set_span_in_context(trace.NonRecordingSpan(span), around))
    try:
        yield
    finally:
        context.detach(token)


class _OwnSpans(SpanProcessor):
    """Notes the application's spans for the timeline. Exporting them stays the application's job."""

    def __init__(self, logs: LogCapture) -> None:
        self._logs = logs

    def on_end(self, span: ReadableSpan) -> None:
        handling = current_context.get()
        if handling and handling.succeeded is None and handling.bus in self._logs.buses:
            with suppress(Exception):
                attributes, scope = span.attributes or {}, span.instrumentation_scope
                detail = next((str(attributes[name]) for name in _DETAILS if name in attributes), "")
                text = detail if detail.startswith(span.name) else f"{span.name} {detail}".strip()
                duration = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
                self._logs.note_span(
                    handling, scope.name if scope else "", text, duration, not span.status.is_ok
                )

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True
