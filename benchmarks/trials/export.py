"""Buslens: exporting spans, and taking in a remote collector's events. Both begin with a backlog."""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import closing

from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector

from .measuring import running, wait_for
from .queueing import bus, send_many

_RECEIVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
    def log_message(self, *_): ...
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def export(count: int) -> float:
    """Spans a second, from the traces to a receiver's acknowledgement. Each message has three."""
    port = _record(count, remote=False)
    with running(("python", "-c", _RECEIVER, str(port))) as receiver, closing(Collector()) as collector:
        collector.start_duties()
        return _rate(
            lambda: each.delivered if (each := collector.traces.health().export) else 0, 3 * count, receiver
        )


def remote_ingest(count: int) -> float:
    """Messages a second that one dashboard stores, their sending and their running arriving apart."""
    os.environ["BUSLENS_INGEST_TOKEN"] = "a-token-for-the-benchmark"
    port = _record(count, remote=True)
    with (
        running(("buslens", "dashboard", "--port", str(port))) as dashboard,
        closing(Collector(f"http://127.0.0.1:{port}")) as sender,
        closing(Collector()) as central,
    ):
        sender.start_duties()
        # Half a message is its sending, and half its running.
        return (
            _rate(
                lambda: central.traces.count("") + central.traces.count("state:succeeded"),
                2 * count,
                dashboard,
            )
            / 2
        )


def _record(count: int, remote: bool) -> int:
    """While the receiver is away. Gives the port on which it is expected."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port: int = reserved.getsockname()[1]
        if not remote:
            os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
        with closing(Collector(f"http://127.0.0.1:{port}" if remote else None)) as collector:
            collector.attach(bus)
            send_many(count)
            Worker(bus, WorkerOptions(burst=True)).run()
    return port


def _rate(done: Callable[[], int], total: int, process: subprocess.Popen[bytes]) -> float:
    """From the last look at which nothing was done."""
    began = time.perf_counter()

    def finished() -> bool:
        nonlocal began
        time.sleep(0.03)
        if (amount := done()) == 0:
            began = time.perf_counter()
        return amount == total

    wait_for(finished, process)
    return total / (time.perf_counter() - began)
