"""One OpenTelemetry SDK span for each message, through the batch processor."""

import time
from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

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
