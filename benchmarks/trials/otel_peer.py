"""One OpenTelemetry SDK span for each message, through the batch processor; and the OTLP encoder."""

import time
from collections.abc import Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import set_span_in_context

from .measuring import seconds_for, tenant, title, verify


class CountingExporter(SpanExporter):
    exported = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.exported += len(spans)
        return SpanExportResult.SUCCESS


def recording_cost(count: int) -> float:
    exporter = CountingExporter()
    provider = TracerProvider()
    # Room for every span, since the default queue would drop some in a tight loop.
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=max(count, 2048)))
    tracer = provider.get_tracer("benchmark")
    messages = [{"number": n, "tenant": tenant(n), "title": title(n)} for n in range(count)]

    def trace_all() -> None:
        for message in messages:
            with tracer.start_as_current_span("process", attributes=message):
                pass

    seconds = seconds_for(trace_all, time.thread_time)
    provider.shutdown()
    verify("Spans exported", exporter.exported, count)
    return 1e6 * seconds / count


def encode(count: int) -> float:
    """Spans a second that are encoded and serialized, from memory. They are as large as Buslens's."""
    tracer = TracerProvider().get_tracer("benchmark")
    spans: list[Any] = []
    for number in range(count):
        parent = None
        for attributes in (8, 11, 1):
            values = {f"messaging.attribute.{n}": title(number) for n in range(attributes)}
            parent = tracer.start_span("process", parent and set_span_in_context(parent), attributes=values)
            parent.end()
            spans.append(parent)
    batches = [spans[start : start + 1024] for start in range(0, len(spans), 1024)]
    return len(spans) / seconds_for(lambda: [len(encode_spans(each).SerializeToString()) for each in batches])
