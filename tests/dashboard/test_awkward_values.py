"""However large or odd a payload, an exception or a log line is, everything around it keeps working."""

import logging

import pytest
from starlette.testclient import TestClient

from support.buses import stored
from support.depot import ShipOrder, depot
from support.otlp import backend
from support.waiting import wait_until

__all__ = ["backend", "depot"]

ODD_TEXT = "\x00\x1b[31m\u202e %s {0} {{ 1 }} </script> \ufffe\r\n"


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


def looping():
    first, second = ValueError("first"), KeyError("second")
    first.__cause__, second.__cause__ = second, first
    return first


ERRORS = [
    Unprintable(),
    looping(),
    ValueError(ODD_TEXT + "\udc80"),
    ValueError("long " * 200_000),
    ValueError(10**5000),
    type(f"Odd<{'é' * 500}>", (Exception,), {"__module__": None})(),
    ExceptionGroup("many", [ValueError(number) for number in range(500)]),
    SystemExit(3),
]
DETAILS = [
    {ODD_TEXT: ODD_TEXT, "": "", "a.b": [[], {}]},
    {"large": 2**53 + 1, "huge": -(10**400), "small": 5e-324, "vast": 1.7e308},
    {f"key{number}": number for number in range(5000)},
    {"k" * 100_000: "v" * 100_000},
]


@pytest.fixture
def client(depot):
    return TestClient(depot.dashboard(auth=lambda request: True))


def test_odd_payloads_errors_and_logs_leave_storage_export_pages_and_retry_working(
    backend, depot, client, monkeypatch
):
    log = logging.getLogger("awkward")
    monkeypatch.setattr(log, "propagate", False)
    monkeypatch.setattr(log, "handlers", [logging.NullHandler()])
    is_mended, received = False, {}

    @depot.bus.handler
    def odd(message: ShipOrder):
        received[message.order] = message
        for arguments in (("%s", Unprintable()), ("%d", "text"), (ODD_TEXT + "\udc80",), ("x" * 10**6,)):
            log.warning(*arguments)
        if not is_mended:
            raise ERRORS[message.order]

    sent = [ShipOrder(order, DETAILS[order % len(DETAILS)]) for order in range(len(ERRORS))]
    ids = [envelope.id for envelope in depot.bus.dispatch_many(sent)]
    depot.work()
    assert sorted(depot.collector.traces.ids("state:dead")) == ids
    assert depot.collector.traces.health().dropped_events == 0
    wait_until(lambda: set(ids) <= {span.attributes.get("messaging.message.id") for span in backend.spans})

    groups = {depot.operations.message(each).summary.group for each in ids}
    paths = ["/", "/messages", "/dead-letters", "/api/messages", "/api/dead-letters", "/metrics"]
    paths += [f"{prefix}/messages/{each}" for each in ids for prefix in ("", "/api")]
    paths += [f"/dead-letters/groups/{group}" for group in groups]
    assert {path for path in paths if client.get(path).status_code != 200} == set()
    assert str(2**53 + 1) in client.get(f"/messages/{ids[1]}").text

    is_mended = True
    received.clear()
    assert client.post("/api/dead-letters/retry", json={"all": True}).json()["moved"] == len(ids)
    depot.work()
    assert (received, stored(depot.bus)) == (dict(enumerate(sent)), [])


def test_large_messages_keep_lists_small_and_are_retried_whole(depot, client):
    text = "".join(f"{number:09} " for number in range(200_000))
    ids = depot.dead_letters(3, details={"text": text})
    for path in ("/messages", "/dead-letters", "/api/messages", "/api/dead-letters", f"/messages/{ids[0]}"):
        assert len(client.get(path).raise_for_status().content) < 100_000, path

    depot.error, received = None, []

    @depot.bus.handler
    def keep(message: ShipOrder):
        received.append(message.details["text"] == text)

    client.post("/api/dead-letters/retry", json={"all": True})
    depot.work()
    assert received == [True] * 3
