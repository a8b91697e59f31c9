"""Whatever Buslens parses gives a result or a clear refusal. `fuzz.py` drives these with atheris."""

import gzip
import json
import math
import tempfile
import time
from contextlib import closing, contextmanager, suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from buslens.bus import Bus, BuslensError, ConfigurationError, Retry
from buslens.bus.quantities import parse_duration, parse_size
from buslens.bus.stores.contract import Insert, Row
from buslens.collector import Collector
from buslens.collector.forwarding.receiving import MalformedBatch
from buslens.collector.search.plan import plan_query
from buslens.dashboard import Dashboard
from support.buses import drain, stored
from support.depot import ShipOrder

ODD = [
    0,
    -1,
    2**31,
    2**63,
    -(2**70),
    1e10,
    1e300,
    -1e300,
    0.5,
    "",
    "\x00",
    "<b>",
    "x" * 300,
    None,
    True,
    [],
    {},
    [[]],
]
NOW = time.time()
HEADERS = {
    "type": "support.depot.ShipOrder",
    "dispatched_at": NOW,
    "origin": "app.py:1 in view",
    "parent_id": "b" * 24,
    "secrets": ["details.card"],
    "stamps": [["app.Tenant", {"name": "acme"}, []]],
    "chain": {"id": "c" * 24, "position": 0, "length": 1},
    "trace": ["a" * 32, "", 1],
    "history": [
        {
            "number": 1,
            "worker": "w",
            "started_at": NOW,
            "duration": 0.1,
            "failures": [{"type": "E", "message": "m"}],
        }
    ],
}
SHIPMENT = {
    "producer": "p",
    "number": 1,
    "drops": 1,
    "release": "1.0",
    "workers": ["w"],
    "stories": [
        {
            "id": "a" * 24,
            "facts": [
                "app.Job",
                "jobs",
                NOW,
                "b" * 24,
                "b" * 24,
                None,
                None,
                "c" * 24,
                1,
                2,
                None,
                '[["l","d","k"]]',
            ],
            "events": [
                ["sent", NOW, 0, "p", 1, NOW],
                ["received", NOW, 1, "p", 2, "w", NOW],
                ["finished", NOW, 1, "p", 3, "failed", "w", NOW, 0.1, [["h", 0, 0.1, True]], ["E", "m"]],
                ["retry_scheduled", NOW, 1, "p", 4, NOW, "failure", 1, 3],
            ],
            "payload": {"json": '{"a":1}', "data": None, "size": 7, "truncated": False},
            "failures": [
                [1, [{"type": "E", "message": "m", "frames": [{"file": "a.py", "line": 1, "function": "f"}]}]]
            ],
            "logs": [[1, 0, NOW, "INFO", "app", "h", "text"]],
        }
    ],
}


def spelt_from(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=10).map("".join)


def paths_in(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [found for key, item in items for found in ((*path, key), *paths_in(item, (*path, key)))]


def damaged(document):
    """The document as JSON, with one of its values replaced."""

    def replaced(path, value):
        holder = copy = json.loads(json.dumps(document))
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
        return json.dumps(copy).encode()

    return st.builds(replaced, st.sampled_from(paths_in(document)), st.sampled_from(ODD))


@contextmanager
def application():
    """Gives a bus and its collector, and then sees that the pages still open."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Bus(f"{folder}/bus.db")) as bus,
        closing(Collector(f"{folder}/traces.db")) as collector,
        closing(Dashboard(bus, collector, auth=lambda request: True)) as dashboard,
    ):
        yield bus, collector
        collector.flush()
        client = TestClient(dashboard)
        for path in ("/", "/messages", "/chains", "/dead-letters", f"/messages/{'a' * 24}"):
            assert client.get(path).status_code in (200, 404), path


@given(spelt_from("1", "90", ".", "5", " ", "h", "Min", "s", "MiB", "g", "e9", "-", ",", "9" * 400, "٣"))
@example("9" * 400 + "g")
@example("9" * 400)
def test_durations_and_sizes(text):
    for parse in (parse_duration, parse_size):
        with suppress(ConfigurationError):
            assert 0 <= parse(text) < math.inf


@given(
    spelt_from(
        "sqlite:",
        "postgres:",
        "redis:",
        "//",
        "/",
        "user:hunter2@",
        "host",
        ":",
        "99999",
        "[",
        "?",
        "schema=",
        "~",
        "%",
        "\x00",
    )
)
def test_store_urls(text):
    try:
        Bus(text)
    except ConfigurationError as error:
        assert "hunter2" not in str(error)  # noqa: PT017


@given(
    spelt_from(
        "state:",
        "dead",
        "since:",
        "took:",
        ">",
        "1h",
        "2027-",
        "13",
        "-",
        '"',
        ",",
        " ",
        "payload.",
        "*",
        "9" * 400,
    )
)
def test_queries(text):
    with suppress(BuslensError):
        plan_query(text, NOW)


@settings(max_examples=40)
@given(
    damaged(HEADERS) | st.binary(max_size=20), st.sampled_from([b'{"order": 1}', b"\xff", b'{"order": "x"}'])
)
def test_stored_envelopes(headers, body):
    with application() as (bus, _):
        bus.route(ShipOrder, queue="shipping", retry=Retry(max_retries=0))
        ran = []

        @bus.handler
        def ship(message: ShipOrder):
            ran.append(message.order)

        bus.store.commit([[Insert(Row("a" * 24, "shipping", headers, body, NOW))]])
        bus.dispatch(ShipOrder(2))
        drain(bus)
        assert 2 in ran
        assert [row.body for row in stored(bus)] == ([] if 1 in ran else [body])


@settings(max_examples=40)
@given(damaged(SHIPMENT) | st.binary(max_size=20))
@example(json.dumps(SHIPMENT).encode())
def test_ingest_batches(batch):
    with application() as (_, collector):
        try:
            collector.receive(gzip.compress(batch))
        except MalformedBatch:
            assert batch != json.dumps(SHIPMENT).encode()
            assert collector.traces.count("") == 0
