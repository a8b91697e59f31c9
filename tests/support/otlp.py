"""An OTLP backend on loopback, which decodes with opentelemetry-proto."""

import contextlib
import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.waiting import wait_until


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def spans_in(body):
    return [
        SimpleNamespace(
            name=span.name,
            id=span.span_id,
            parent=span.parent_span_id,
            trace=span.trace_id.hex(),
            service=plain(group.resource.attributes)["service.name"],
            attributes=plain(span.attributes),
            raw=span,
        )
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


class Backend:
    """`answer(body)` gives the status, or the status, a body and any headers as pairs."""

    def __init__(self):
        self.bodies, self.requests = [], []
        self.answer = lambda body: 200
        self.released = threading.Event()
        backend = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                backend.requests.append(self)
                answer = backend.answer(body)
                status, reply, *headers = answer if isinstance(answer, tuple) else (answer, b"")
                if status == 200:
                    backend.bodies.append(body)
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *arguments): ...

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *arguments: None
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    @property
    def spans(self):
        return [span for body in self.bodies for span in spans_in(body)]

    def hang(self, body):
        self.released.wait()
        return 503


@pytest.fixture
def backend(monkeypatch):
    backend = Backend()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    thread = threading.Thread(target=backend.server.serve_forever, args=[0.01])
    thread.start()
    yield backend
    backend.released.set()
    backend.server.shutdown()
    thread.join()
    backend.server.server_close()


@contextlib.contextmanager
def grpc_backend(export, monkeypatch):
    """`export(body, context)` answers each call."""
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    service = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService", methods
    )
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [service])
        port = server.add_insecure_port("127.0.0.1:0")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        server.start()
        try:
            yield
        finally:
            server.stop(0).wait()


def settled(collector):
    """The export's figures, once nothing waits."""
    collector.flush()
    return wait_until(lambda: (export := collector.traces.health().export) and not export.waiting and export)
