"""Stored events as OTLP spans, after the messaging conventions.

They are built as protobuf directly: the SDK's own spans are not meant to be made after the fact, and
going through them would double the work.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, Status
from opentelemetry.sdk.trace import SpanLimits

from ...bus.messages.tracing import span_id
from ..events import DeadLettered, Dispatched, Finished, OperatorRetried, Sent
from ..storage.exports import Exported, error_key

_OPERATION_TYPES = {
    "send": "send",
    "create": "create",
    "process": "process",
    "dead_letter": "settle",
    "retry": "send",
}
_KINDS = {
    "process": Span.SPAN_KIND_CONSUMER,
    "dead_letter": Span.SPAN_KIND_CLIENT,
    "retry": Span.SPAN_KIND_CLIENT,
}


class RequestBuilder:
    def __init__(self, resource_of: Callable[[str], Mapping[str, Any]]) -> None:
        """`resource_of` gives the attributes of a producer."""
        self._resource_of = resource_of
        self._longest = SpanLimits().max_span_attribute_length
        self._template = lru_cache(4096)(self._make_template)

    def build(self, exports: Iterable[Exported]) -> ExportTraceServiceRequest:
        request = ExportTraceServiceRequest()
        scopes: dict[str, ScopeSpans] = {}
        for message in exports:
            for event in message.events:
                if (scope := scopes.get(event.producer)) is None:
                    group = request.resource_spans.add()
                    group.resource.attributes.extend(_attributes(self._resource_of(event.producer)))
                    scope = scopes[event.producer] = group.scope_spans.add()
                    scope.scope.name = "buslens"
                if isinstance(event, Finished):
                    self._attempt(scope, message, event)
                elif isinstance(event, Sent | Dispatched):
                    self._creation(scope, message, event)
                else:
                    self._mark(scope, message, event)
        return request

    def _creation(self, scope: ScopeSpans, message: Exported, event: Sent | Dispatched) -> None:
        facts, parent = message.facts, bytes.fromhex(message.trace.parent_id)
        operation = "send" if type(event) is Sent else "create"
        span = self._span(
            scope, message, operation, span_id(message.id), parent, facts.dispatched_at, event.at
        )
        if facts.chain_position and facts.parent_id:
            span.links.add(trace_id=span.trace_id, span_id=span_id(facts.parent_id))
        if message.payload is not None:
            self._set(span, "buslens.message.payload", message.payload)

    def _attempt(self, scope: ScopeSpans, message: Exported, event: Finished) -> None:
        created, own, began = span_id(message.id), span_id(message.id, event.attempt), event.started_at
        span = self._span(
            scope,
            message,
            "process",
            own,
            created,
            began,
            began + event.duration,
            event.attempt,
            event.outcome,
        )
        span.links.add(trace_id=span.trace_id, span_id=created)
        if event.worker:
            self._set(span, "messaging.client.id", event.worker)
        failed = event.outcome in ("failed", "lost")
        if failed and event.error:
            self._fail(span, *event.error)
        # A middleware may have called a handler twice, and then its last run counts.
        for name, offset, duration, raised in {run[0]: run for run in event.handlers}.values():
            part = _added(
                scope, self._template("handle", name), message, span_id(message.id, event.attempt, name), own
            )
            _time(part, began + offset, began + offset + duration)
            if raised and failed:
                self._fail(part, *message.errors.get(error_key(event.attempt, name), ("_OTHER", "")))

    def _mark(self, scope: ScopeSpans, message: Exported, event: DeadLettered | OperatorRetried) -> None:
        operation = "dead_letter" if isinstance(event, DeadLettered) else "retry"
        # No handler's name has a space.
        own = span_id(message.id, event.attempt, f"{operation} {event.turn}")
        span = self._span(scope, message, operation, own, span_id(message.id), event.at, event.at)
        if event.reason:
            self._set(span, "buslens.reason", event.reason)

    def _span(
        self,
        scope: ScopeSpans,
        message: Exported,
        operation: str,
        own: bytes,
        parent: bytes,
        start: float,
        end: float,
        attempt: int = 0,
        outcome: str = "",
    ) -> Span:
        facts = message.facts
        span = _added(
            scope, self._template(operation, facts.type, facts.queue, attempt, outcome), message, own, parent
        )
        _time(span, start, end)
        self._set(span, "messaging.message.id", message.id)
        self._set(span, "messaging.message.conversation_id", facts.flow_id or message.id)
        if facts.chain_id:
            span.attributes.extend(
                _attributes(
                    {"buslens.chain.id": facts.chain_id, "buslens.chain.position": facts.chain_position}
                )
            )
        return span

    def _make_template(
        self, operation: str, name: str, queue: str | None = None, attempt: int = 0, outcome: str = ""
    ) -> Span:
        """What many spans share. `name` is a message type's or a handler's."""
        if operation == "handle":
            return Span(
                name=f"handle {name}",
                kind=Span.SPAN_KIND_INTERNAL,
                attributes=_attributes({"code.function.name": name}),
            )
        attributes = {
            "messaging.system": "buslens",
            "messaging.system.name": "buslens",
            "messaging.operation.name": operation,
            "messaging.operation.type": _OPERATION_TYPES[operation],
            "messaging.destination.name": queue,
            "buslens.message.type": name,
            "buslens.attempt": attempt or None,
            "buslens.outcome": outcome or None,
        }
        kind = _KINDS.get(operation, Span.SPAN_KIND_PRODUCER)
        return Span(name=f"{operation} {queue or name}", kind=kind, attributes=_attributes(attributes))

    def _fail(self, span: Span, kind: str, text: str) -> None:
        span.status.code, span.status.message = Status.STATUS_CODE_ERROR, text
        self._set(span, "error.type", kind)

    def _set(self, span: Span, name: str, text: str) -> None:
        span.attributes.add(key=name).value.string_value = text[: self._longest]


def _added(scope: ScopeSpans, template: Span, message: Exported, own: bytes, parent: bytes) -> Span:
    span, trace = scope.spans.add(), message.trace
    span.CopyFrom(template)
    span.trace_id, span.span_id, span.parent_span_id = bytes.fromhex(trace.trace_id), own, parent
    span.flags = trace.flags & 0xFF
    if trace.state:
        span.trace_state = trace.state
    return span


def _time(span: Span, start: float, end: float) -> None:
    span.start_time_unix_nano, span.end_time_unix_nano = int(start * 1e9), int(max(start, end) * 1e9)


def _attributes(values: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=name, value=_value(value)) for name, value in values.items() if value is not None]


def _value(value: Any) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int() if abs(value) < 2**63:
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case list() | tuple():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=str(value))
