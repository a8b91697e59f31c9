"""A small application on a real bus, whose dashboard is served on a loopback port."""

import socket
import threading
from dataclasses import dataclass, field
from typing import Any

import pytest
import uvicorn

from buslens.bus import Bus, Retry
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector
from buslens.dashboard import Dashboard
from buslens.operations import Operations
from support.waiting import wait_until

TOKEN = "a-token-for-tests"


@dataclass(frozen=True)
class ShipOrder:
    order: int
    details: dict[str, Any] = field(default_factory=dict)


class Depot:
    """Shipping raises `error` for as long as there is one."""

    def __init__(self):
        self.error = None
        self.bus = Bus()
        self.collector = Collector()
        self.collector.attach(self.bus)
        self.operations = Operations(self.bus, self.collector)
        self.bus.route(ShipOrder, queue="shipping", retry=Retry(max_retries=1, delay=0))
        self.bus.handler(self.ship)
        self._server = None
        self._port = 0

    def ship(self, message: ShipOrder) -> None:
        if self.error:
            raise self.error

    def dispatch(self, order=1, details=None, **options):
        envelope = self.bus.dispatch(ShipOrder(order, details or {}), **options)
        self.collector.flush()
        return envelope.id

    def work(self, queue="shipping"):
        # Playwright keeps an event loop running in the main thread.
        worker = Worker(self.bus, WorkerOptions(queues=(queue,), burst=True))
        working = threading.Thread(target=worker.run)
        working.start()
        working.join()
        self.collector.flush()

    def dead_letters(self, count=1, error=None, **options):
        self.error = error or ConnectionError("The carrier did not answer")
        ids = [self.dispatch(order, **options) for order in range(1, count + 1)]
        self.work()
        return ids

    def state_of(self, message_id):
        return self.operations.message(message_id).summary.state

    def dashboard(self, auth=TOKEN, **options):
        return Dashboard(self.bus, self.collector, auth=auth, **options)

    def serve(self, app=None):
        """Gives the URL. After `stop_serving` it comes back on the same port."""
        listener = socket.create_server(("127.0.0.1", self._port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port = listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(app or self.dashboard(), log_config=None, ws="none"))
        self._serving = threading.Thread(target=self._server.run, args=([listener],))
        self._serving.start()
        wait_until(lambda: self._server.started)
        return f"http://127.0.0.1:{self._port}"

    def stop_serving(self):
        if self._server:
            self._server.should_exit = True
            self._serving.join()
            self._server = None


@pytest.fixture
def depot():
    depot = Depot()
    yield depot
    depot.stop_serving()
    depot.collector.close()
    depot.bus.close()
