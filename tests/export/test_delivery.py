import socket
import sqlite3
import ssl
import threading
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from buslens.bus import Chain
from buslens.collector import Collector
from buslens.dashboard import Dashboard
from support.buses import drain
from support.depot import TOKEN, ShipOrder
from support.otlp import grpc_backend, settled, spans_in
from support.project import JOBS_APP
from support.serving import served
from support.waiting import wait_until

SEND = "import app\napp.bus.dispatch_many(map(app.Job, range({})))"


@dataclass(frozen=True)
class Price:
    pass


def test_fifty_thousand_messages_arrive_after_an_outage_and_a_restart(project, backend):
    backend.answer = lambda body: 503
    project.write(JOBS_APP)
    project.python(SEND.format(50_000))
    assert project.buslens("worker", "app:bus", "--burst").returncode == 0
    assert backend.requests
    assert not backend.bodies
    backend.answer = lambda body: 200
    project.start("worker", "app:bus", "-p", 2)
    with closing(Collector()) as collector:
        assert settled(collector).lost == 0
    requests = map(ExportTraceServiceRequest.FromString, backend.bodies)
    spans = [
        (span.name, span.span_id)
        for each in requests
        for group in each.resource_spans
        for span in group.scope_spans[0].spans
    ]
    assert len(set(spans)) == len(spans)
    assert Counter(name for name, _ in spans) == dict.fromkeys(
        ["send jobs", "process jobs", "handle app.work"], 50_000
    )


def test_a_backend_that_never_answers_holds_up_neither_handlers_nor_exit(project, backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    backend.answer = backend.hang
    project.write(JOBS_APP)
    worker = project.start("worker", "app:bus")
    project.python(SEND.format(10))
    wait_until(lambda: backend.requests)
    project.python(SEND.format(2000))
    with closing(Collector()) as collector:
        wait_until(lambda: collector.traces.count("state:succeeded") == 2010)
        worker.terminate()
        assert worker.wait() == 0
        assert collector.traces.health().export.waiting == 3 * 2010


@pytest.mark.parametrize("status", [400, 500])
def test_a_batch_that_is_always_refused_does_not_block_the_rest(backend, recorded, status):
    bus, collector = recorded()
    backend.answer = lambda body: status if b"poison" in body else 200
    bus.route(Price, queue="poison")
    bus.dispatch(Price())
    wait_until(lambda: backend.requests)

    def another_gets_through():
        before = len(backend.bodies)
        bus.dispatch(ShipOrder(1))
        wait_until(lambda: len(backend.bodies) > before)
        return collector.traces.health().export.lost

    assert wait_until(another_gets_through) == 1
    assert settled(collector).error == f"it answered with status {status}"


@pytest.mark.parametrize("status", [301, 401, 404, 429, 500])
def test_a_fault_that_can_be_mended_loses_nothing_and_shows_on_the_dashboard(backend, recorded, status):
    bus, collector = recorded()
    backend.answer = lambda body: status
    sent = bus.dispatch(ShipOrder(1))
    wait_until(lambda: len(backend.requests) >= 2)
    dashboard = Dashboard(bus, collector, auth=TOKEN, trace_url="https://traces.example/t/{trace_id}")
    with served(dashboard) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert f"It answered with status {status}" in client.get("/").text
        backend.answer = lambda body: 200
        assert settled(collector).lost == 0
        [span] = backend.spans
        assert f'href="https://traces.example/t/{span.trace}"' in client.get(f"/messages/{sent.id}").text
        assert sent.id in client.get(f"/messages?q=flow:{span.trace}").text


def test_a_batch_that_is_too_large_is_halved_and_a_partial_refusal_is_counted(backend, recorded):
    bus, collector = recorded()
    backend.answer = lambda body: 413 if len(spans_in(body)) > 10 else 200
    bus.dispatch_many(map(ShipOrder, range(100)))
    assert (settled(collector).lost, len(backend.spans)) == (0, 100)
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too old"})
    backend.answer = lambda body: (200, partial.SerializeToString())
    bus.dispatch(ShipOrder(1))
    assert (settled(collector).lost, settled(collector).error) == (1, "too old")


def test_the_standard_variables_hold(backend, recorded, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f" {backend.url}/own/path ")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=a%20b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=depot")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    bus, collector = recorded()
    bus.dispatch_many(Chain(ShipOrder(1), ShipOrder(2), ShipOrder(3)) for _ in range(100))
    drain(bus)
    settled(collector)
    traces = Counter(span.trace for span in backend.spans)
    assert set(traces.values()) == {9}
    assert 20 < len(traces) < 80
    assert sum(not span.parent for span in backend.spans) == len(traces)
    assert collector.traces.count("state:succeeded") == 300
    request = backend.requests[0]
    assert (request.path, request.headers["X-Api-Key"], request.headers["Content-Encoding"]) == (
        "/own/path",
        "a b",
        "gzip",
    )
    assert backend.spans[0].service == "depot"


def test_an_inline_chain_is_one_trace(backend, recorded, dispatch):
    bus, collector = recorded()

    @bus.handler
    def price(message: Price):
        bus.dispatch(ShipOrder(1))

    dispatch(bus, Chain(Price(), Price()))
    settled(collector)
    by_id = {span.id: span for span in backend.spans}
    assert len({span.trace for span in by_id.values()}) == 1
    assert [by_id[span.parent].name[:6] for span in by_id.values() if span.name == "send shipping"] == [
        "handle"
    ] * 2


def test_payloads_go_only_when_asked_for_and_are_redacted(backend, recorded):
    bus, collector = recorded(export_payloads=True)
    bus.dispatch(ShipOrder(77, {"password": "hunter2-hunter2", "fails": True}))
    drain(bus)
    settled(collector)
    [send] = [span for span in backend.spans if span.name == "send shipping"]
    assert '"order":77' in send.attributes["buslens.message.payload"]
    assert not any(b"hunter2" in body for body in backend.bodies)


@pytest.mark.parametrize(
    "variable",
    [("OTEL_EXPORTER_OTLP_ENDPOINT", ""), ("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")],
)
def test_switched_off_it_imports_and_keeps_nothing(project, backend, monkeypatch, variable):
    monkeypatch.setenv(*variable)
    project.write(JOBS_APP)
    assert project.python(SEND.format(1) + "\nimport sys; print('opentelemetry' in sys.modules)") == "False"
    with closing(sqlite3.connect(".buslens/traces.db")) as traces:
        assert traces.execute("SELECT count(*) FROM outgoing").fetchone() == (0,)
    assert backend.requests == []


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("ENDPOINT", "localhost:4318", "whole http"),
        ("CLIENT_CERTIFICATE", "missing.pem", "certificate or key file cannot be used"),
    ],
)
def test_a_setting_that_cannot_work_is_logged_and_the_application_runs(
    backend, recorded, monkeypatch, caplog, name, value, complaint
):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    bus, _ = recorded()
    bus.dispatch(ShipOrder(1))
    assert complaint in caplog.text


def test_over_grpc(recorded, monkeypatch):
    arrived = []

    def export(body, context):
        arrived.append((dict(context.invocation_metadata())["x-api-key"], spans_in(body)))
        if len(arrived) == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "starting")
        return b""

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Api-Key=k")
    with grpc_backend(export, monkeypatch):
        bus, collector = recorded()
        bus.dispatch(ShipOrder(1))
        assert settled(collector).delivered == 1
    assert [(key, span.name) for key, [span] in arrived] == [("k", "send shipping")] * 2


def test_a_variable_that_the_sdk_refuses_stops_only_the_export(backend, recorded, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "4k")
    bus, collector = recorded()
    bus.dispatch(ShipOrder(1))
    collector.flush()
    assert collector.traces.count("") == 1
    [record] = caplog.records
    assert record.getMessage().startswith(
        "No spans are exported. OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT must"
    )


@pytest.mark.parametrize("remote", [False, True])
def test_certificates_are_loaded_once_and_where_no_fork_can_interrupt(recorded, monkeypatch, remote):
    threads, load = [], ssl.SSLContext.load_default_certs

    def noted(*arguments):
        threads.append(threading.current_thread())
        load(*arguments)

    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", noted)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        if not remote:
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        bus, _ = recorded(url, token="a-token-for-hosts") if remote else recorded()
        bus.dispatch(ShipOrder(1))
        silent.settimeout(30)
        silent.accept()[0].close()
    assert threads == [threading.current_thread()]


def test_a_timeout_in_milliseconds_does_not_hold_the_lease_for_hours(backend, recorded, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "10000")
    backend.answer = backend.hang
    bus, collector = recorded()
    bus.dispatch(ShipOrder(1))
    wait_until(lambda: backend.requests)
    with collector.traces.reading() as traces:
        [(until,)] = traces.execute("SELECT until FROM leases WHERE duty = 'forward'").fetchall()
    assert until < bus.clock() + 120


def test_a_fork_during_the_first_export_leaves_the_children_working(project, backend):
    project.write(JOBS_APP)
    project.python("""
        import os, signal, sys, time, app
        app.bus.dispatch(app.Job(0))
        while "opentelemetry.proto" not in sys.modules:
            time.sleep(0.0001)
        for _ in range(4):
            if not os.fork():
                signal.alarm(20)
                import opentelemetry.exporter.otlp.proto.http.trace_exporter
                app.bus.dispatch_many(map(app.Job, range(50)))
                sys.exit()
        assert [os.wait()[1] for _ in range(4)] == [0] * 4
    """)
    project.start("worker", "app:bus")
    wait_until(lambda: len(backend.spans) >= 603)
    assert len({span.id for span in backend.spans}) == len(backend.spans) == 603
