"""What the OTLP specification says of a backend's answers, and of the variables."""

import time
from email.utils import formatdate

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from buslens.collector.otlp.sender import Sender
from buslens.collector.otlp.settings import read_settings
from buslens.collector.otlp.spans import RequestBuilder
from support.depot import ShipOrder
from support.otlp import grpc_backend, settled, spans_in
from support.waiting import wait_until


def reply():
    return Sender(read_settings(), RequestBuilder(dict)).send([])


@pytest.mark.parametrize("failing", [2, 3])
def test_an_outage_between_the_parts_of_a_halved_batch_doubles_no_span(backend, recorded, failing):
    parts = []

    def answer(body):
        if len(spans_in(body)) > 10:
            return 413
        parts.append(body)
        return 503 if len(parts) == failing else 200

    bus, collector = recorded()
    backend.answer = answer
    sent = bus.dispatch_many(map(ShipOrder, range(40)))
    export = settled(collector)
    assert (export.delivered, export.lost) == (40, 0)
    assert sorted(span.attributes["messaging.message.id"] for span in backend.spans) == sorted(
        each.id for each in sent
    )


def test_retry_after_is_seconds_or_a_date(backend):
    backend.answer = lambda body: (429, b"", ("Retry-After", "120"))
    assert reply().wait == 120
    backend.answer = lambda body: (503, b"", ("Retry-After", formatdate(time.time() + 7200, usegmt=True)))
    assert 3600 < reply().wait <= 7200
    for unusable in ("soon", "-5", "nan", "9" * 40):
        backend.answer = lambda body, unusable=unusable: (503, b"", ("Retry-After", unusable))
        assert reply().again


def test_a_refusal_gives_the_backends_reason(backend):
    backend.answer = lambda body: (400, Status(message="no such tenant").SerializeToString())
    assert reply().error == "it answered with status 400: no such tenant"
    backend.answer = lambda body: (502, b"<h1>Bad gateway</h1>")
    assert reply().error == "it answered with status 502"


@pytest.mark.parametrize(
    ("status", "blames_the_batch"), [(409, True), (507, True), (403, False), (504, False)]
)
def test_only_an_outage_or_a_wrong_address_or_key_may_hold_up_other_batches(
    backend, status, blames_the_batch
):
    backend.answer = lambda body: status
    assert reply().suspect == blames_the_batch


def test_a_web_page_is_no_acknowledgement(backend, recorded):
    bus, collector = recorded()
    backend.answer = lambda body: (200, b"\n<!doctype html><title>Traces</title>")
    bus.dispatch(ShipOrder(1))
    export = wait_until(lambda: (export := collector.traces.health().export) and export.error and export)
    assert (export.waiting, export.delivered, "web page" in export.error) == (1, 0, True)


def test_a_warning_with_a_success_is_logged_once(backend, recorded, caplog):
    warning = ExportTraceServiceResponse(partial_success={"error_message": "attributes were cut"})
    backend.answer = lambda body: (200, warning.SerializeToString())
    bus, collector = recorded()
    for number in (1, 2):
        bus.dispatch(ShipOrder(number))
        assert settled(collector).delivered == number
    assert caplog.text.count("attributes were cut") == 1


@pytest.mark.parametrize(
    ("code", "delay", "expected"),
    [
        ("UNAVAILABLE", 90, (False, 90.5)),
        ("RESOURCE_EXHAUSTED", 90, (False, 90.5)),
        ("RESOURCE_EXHAUSTED", 0, (True, 0)),
    ],
)
def test_grpc_throttles_with_retry_info(monkeypatch, code, delay, expected):
    def export(body, context):
        status = Status()
        if delay:
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": delay, "nanos": 500_000_000}))
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(grpc.StatusCode[code], "busy")

    with grpc_backend(export, monkeypatch):
        answer = reply()
    assert (answer.again, answer.suspect, answer.wait) == (True, *expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("EXPORTER_OTLP_TIMEOUT", "soon"),
        ("BSP_MAX_EXPORT_BATCH_SIZE", "0"),
    ],
)
def test_an_unknown_value_is_ignored_with_a_warning(backend, monkeypatch, caplog, name, value):
    monkeypatch.setenv(f"OTEL_{name}", value)
    assert (reply().error, len(backend.bodies)) == (None, 1)
    assert f"OTEL_{name} must be" in caplog.text


def test_a_timeout_of_zero_is_the_longest_and_a_base_url_keeps_its_query(backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{backend.url}/otlp/?tenant=a")
    reply()
    assert (read_settings().timeout, backend.requests[0].path) == (60, "/otlp/v1/traces?tenant=a")


def test_an_acknowledgement_whose_length_reads_as_markup_is_no_web_page(backend):
    answer = ExportTraceServiceResponse(partial_success={"error_message": "x" * 58}).SerializeToString()
    assert answer.startswith(b"\n<")
    backend.answer = lambda body: (200, answer)
    assert not reply().again
