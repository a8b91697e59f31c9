import gzip
import json
import os
import socket
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from buslens.bus import Bus, ConfigurationError, Retry
from buslens.collector import Collector
from buslens.dashboard import Dashboard
from support.buses import drain
from support.depot import TOKEN, ShipOrder
from support.project import JOBS_APP
from support.serving import served
from support.waiting import wait_until

INGEST = "a-token-for-hosts"
AS_HOST = {"Authorization": f"Bearer {INGEST}"}


class UrgentOrder(ShipOrder):
    pass


@pytest.fixture
def central():
    """Gives a client of a dashboard that takes events, and its traces."""
    with closing(Bus()) as bus, closing(Collector("central.db")) as collector:
        dashboard = Dashboard(bus, collector, auth=TOKEN, ingest_token=INGEST, read_only=True)
        with served(dashboard) as client:
            yield client, collector.traces


def shipment(number=1, at=None, message_id="a" * 24, **more):
    at = at or time.time()
    story = {"id": message_id, "facts": ["app.Job", "jobs", at], "events": [["sent", at, 0, "p", 1, at]]}
    return gzip.compress(json.dumps({"producer": "p", "number": number, "stories": [story], **more}).encode())


def test_fifty_thousand_messages_arrive_after_an_outage_and_a_restart(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("BUSLENS_TRACES", f"http://127.0.0.1:{port}/")
    monkeypatch.setenv("BUSLENS_INGEST_TOKEN", INGEST)
    project.write(JOBS_APP)
    project.python("import app\nfor n in range(50): app.bus.dispatch_many(map(app.Job, range(1000)))")
    assert project.buslens("worker", "app:bus", "--burst").returncode == 0
    assert not os.path.exists(".buslens/traces.db")
    project.start("worker", "app:bus")
    project.start("dashboard", "--port", port, "--traces", "central.db")
    with closing(Collector("central.db")) as central:
        wait_until(lambda: central.traces.state_counts()["succeeded"] == 50_000, 120)
        total = central.traces.activity(time.time() - 900, time.time()).total
        assert (total.dispatched, total.succeeded, central.traces.health().dropped_events) == (
            50_000,
            50_000,
            0,
        )
        assert central.traces.count("payload.number:7") == 50


def test_a_failure_arrives_whole_and_redacted(central, recorded):
    client, traces = central
    bus, collector = recorded(str(client.base_url), token=INGEST)
    sent = bus.dispatch(ShipOrder(1, {"fails": True, "password": "hunter2-hunter2"}))
    drain(bus)
    trace = wait_until(lambda: (found := traces.message(sent.id)) and len(found.events) == 5 and found)
    assert (trace.summary.state, trace.payload["order"]) == ("dead", 1)
    assert trace.attempts[0].failures[0].frames[-1].function.endswith("ship")
    assert "hunter2" not in repr(trace)
    with pytest.raises(ConfigurationError, match="The traces are kept at http"):
        Dashboard(bus, collector, auth=TOKEN)


def test_spans_of_remote_hosts_are_exported_by_the_dashboard(backend, central, recorded, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "far-away")
    bus, _ = recorded(str(central[0].base_url), token=INGEST)
    bus.dispatch(ShipOrder(1))
    monkeypatch.setenv("OTEL_SERVICE_NAME", "dashboard")
    [span] = wait_until(lambda: backend.spans)
    assert (span.name, span.service) == ("send shipping", "far-away")


def test_each_token_opens_only_its_own_door(central):
    client, traces = central
    assert client.get("/api/messages", headers=AS_HOST).status_code == 401
    for headers in ({}, {"Authorization": f"Bearer {TOKEN}"}):
        assert client.post("/ingest", content=shipment(), headers=headers).status_code == 401
    assert traces.count("") == 0
    with pytest.raises(ConfigurationError, match="must differ"):
        Dashboard(Bus(), Collector(), auth=TOKEN, ingest_token=TOKEN)
    with served(Dashboard(Bus(), Collector(), auth=lambda request: True)) as open_to_all:
        assert open_to_all.post("/ingest", content=shipment(), headers=AS_HOST).status_code == 403


def test_a_repeat_changes_nothing(central):
    client, traces = central
    for _ in range(2):
        assert client.post("/ingest", content=shipment(drops=3) * 2, headers=AS_HOST).status_code == 204
    assert (traces.count(""), traces.health().dropped_events) == (1, 3)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        pytest.param(lambda: b"plain text", 422, id="not-gzip"),
        pytest.param(lambda: shipment()[:-9], 422, id="cut-short"),
        pytest.param(lambda: gzip.compress(b'{"producer": 1}'), 422, id="wrong-shape"),
        pytest.param(lambda: gzip.compress(b'{"resource": {"a":' + b"[" * 100_000), 422, id="deep"),
        pytest.param(lambda: shipment(at=1e300), 422, id="no-date"),
        pytest.param(lambda: shipment(number=2**200), 422, id="huge-number"),
        pytest.param(lambda: shipment(message_id="../<b>"), 422, id="no-id"),
        pytest.param(lambda: gzip.compress(bytes(2**24)) * 200, 413, id="expands"),
        pytest.param(lambda: iter([bytes(2**20)] * 17), 413, id="large"),
    ],
)
def test_a_bad_batch_is_refused_whole(central, body, status):
    client, traces = central
    response = client.post("/ingest", content=body(), headers=AS_HOST)
    assert (response.status_code, traces.count("")) == (status, 0)
    assert "batch" in response.text


def test_a_full_spool_drops_its_oldest_and_the_dashboard_hears_how_many(central, recorded):
    client, traces = central
    bus, collector = recorded(str(client.base_url), token="not-yet-the-token", max_size="1 MiB")
    for _ in range(30):
        last = bus.dispatch_many(ShipOrder(n, {"noise": os.urandom(1000).hex()}) for n in range(100))[-1]
        collector.catch_up()
    collector.close()
    assert sum(path.stat().st_size for path in Path(".buslens").glob("spool-*.db")) < 1.5 * 2**20
    bus, _ = recorded(str(client.base_url), token=INGEST)
    bus.dispatch(ShipOrder(0))
    wait_until(lambda: traces.count("") + traces.health().dropped_events == 3001)
    assert traces.message(last.id)
    assert traces.health().dropped_events > 1000


def test_a_remote_collector_needs_its_token():
    with pytest.raises(ConfigurationError, match="BUSLENS_INGEST_TOKEN"):
        Collector("http://127.0.0.1:1/")


def test_never_and_for_ever_cost_no_events(central, recorded):
    client, traces = central
    bus, _ = recorded(str(client.base_url), token=INGEST)
    bus.route(UrgentOrder, retry=Retry(max_retries=10**30, delay=60))
    sent = [
        bus.dispatch(ShipOrder(1), at=datetime(9999, 12, 31, tzinfo=UTC)),
        bus.dispatch(ShipOrder(2), delay=1e15),
        bus.dispatch(UrgentOrder(3, {"fails": True})),
    ]
    drain(bus)
    wait_until(lambda: [traces.state_counts()[state] for state in ("delayed", "retrying")] == [2, 1], 10)
    for path in ("/messages", *(f"/messages/{each.id}" for each in sent)):
        assert client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
