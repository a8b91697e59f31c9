"""An application with real instrumentation and a provider of its own."""

import json
import time

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from support.waiting import wait_until

APP = """
    import os, sqlite3
    from dataclasses import dataclass
    from fastapi import FastAPI
    from opentelemetry import baggage, trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
    from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from buslens.bus import Bus, Chain, Retry
    from buslens.collector import Collector

    bus = Bus()
    Collector().attach(bus)
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    SQLite3Instrumentor().instrument()

    @dataclass
    class Charge:
        password: str

    @dataclass
    class Ship: ...

    bus.route(Charge, queue="billing", retry=Retry(max_retries=1, delay=0))
    bus.route(Ship, queue="shipping")

    @bus.handler
    def charge(message: Charge):
        assert trace.get_tracer_provider() is provider
        sqlite3.connect(":memory:").cursor().execute("SELECT 41 + 1")
        if not os.path.exists("mended"):
            raise ConnectionError(f"refused {message.password}")

    @bus.handler
    async def ship(message: Ship):
        with trace.get_tracer("app").start_as_current_span(f"for {baggage.get_baggage('tenant')}"):
            pass

    app = FastAPI()
    FastAPIInstrumentor.instrument_app(app, exclude_spans=["send", "receive"])

    @app.post("/orders")
    def order():
        return bus.dispatch(Chain(Charge("hunter2-hunter2"), Ship())).id
"""
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def test_one_trace_runs_from_the_request_through_a_manual_retry(project, backend, monkeypatch):
    project.write(APP)
    began = time.time_ns()
    monkeypatch.setenv("OTEL_SERVICE_NAME", "web")
    first = project.python(f"""
        from starlette.testclient import TestClient
        from app import app
        context = {{"traceparent": "00-{TRACE}-00f067aa0ba902b7-01"}}
        context.update(tracestate="a=b", baggage="tenant=acme")
        print(TestClient(app).post("/orders", headers=context).json())
    """)
    monkeypatch.setenv("OTEL_SERVICE_NAME", "jobs")
    project.buslens("worker", "app:bus", "--burst")
    (project.folder / "mended").touch()
    assert project.buslens("failed", "retry", first).returncode == 0
    project.start("worker", "app:bus")
    wait_until(lambda: any(span.name == "handle app.ship" for span in backend.spans))

    spans = backend.spans
    assert [span.name for span in spans if span.trace != TRACE] == []
    by_id = {span.id: span for span in spans}
    assert len(by_id) == len(spans)

    def path(span):
        return f"{path(by_id[span.parent])} > {span.name}" if span.parent in by_id else span.name

    attempt = [
        "process billing",
        "process billing > handle app.charge",
        "process billing > handle app.charge > SELECT",
    ]
    shipping = "POST /orders > send shipping"
    assert sorted(map(path, spans)) == sorted(
        [
            "POST /orders",
            "POST /orders > send billing",
            *(
                f"POST /orders > send billing > {each}"
                for each in [*attempt * 3, "dead_letter billing", "retry billing"]
            ),
            shipping,
            f"{shipping} > process shipping",
            f"{shipping} > process shipping > handle app.ship",
            f"{shipping} > process shipping > handle app.ship > for acme",
        ]
    )

    named = {span.name: span for span in spans}
    send = named["send billing"]
    attempts = sorted(
        (each for each in spans if each.name == "process billing"),
        key=lambda each: each.attributes["buslens.attempt"],
    )
    assert (send.service, send.raw.kind, send.raw.trace_state) == ("web", Span.SPAN_KIND_PRODUCER, "a=b")
    assert send.attributes == {
        "messaging.system": "buslens",
        "messaging.system.name": "buslens",
        "messaging.operation.name": "send",
        "messaging.operation.type": "send",
        "messaging.destination.name": "billing",
        "messaging.message.id": first,
        "messaging.message.conversation_id": first,
        "buslens.message.type": "app.Charge",
        "buslens.chain.id": first,
        "buslens.chain.position": 0,
    }
    for each in (*attempts, named["send shipping"]):
        assert [link.span_id for link in each.raw.links] == [send.id]
    assert {(each.service, each.raw.kind) for each in attempts} == {("jobs", Span.SPAN_KIND_CONSUMER)}
    failed = (Status.STATUS_CODE_ERROR, "ConnectionError")
    outcomes = [(each.raw.status.code, each.attributes.get("error.type")) for each in attempts]
    assert outcomes == [failed, failed, (Status.STATUS_CODE_UNSET, None)]
    assert not any(b"hunter2" in body or b"password" in body for body in backend.bodies)

    for span in spans:
        assert began < span.raw.start_time_unix_nano <= span.raw.end_time_unix_nano < time.time_ns()
        if span.name == "SELECT":
            handler, slack = by_id[span.parent].raw, 20_000_000
            assert (
                handler.start_time_unix_nano - slack
                < span.raw.start_time_unix_nano
                < handler.end_time_unix_nano
            )

    shown = json.loads(project.buslens("show", first, "--json").stdout)
    assert shown["trace_id"] == TRACE
    assert [[span["name"] for span in each["spans"]] for each in shown["attempts"]] == [["SELECT 41 + 1"]] * 3
