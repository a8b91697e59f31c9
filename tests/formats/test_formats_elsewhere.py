"""What a released version left on servers, with a broker, or waiting to be sent."""

import gzip
import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from formats import dumps
from formats.sample import MADE_AT, Order, application

from buslens.bus import StoreError
from buslens.bus.controls import dead_letters
from buslens.collector.storage.outgoing import add_document
from support.buses import dead_headers, drain, listening, stored
from support.otlp import backend, settled
from support.partner import partner
from support.servers import unique_name

__all__ = ["backend", "partner"]


def sample(name):
    return (Path(__file__).parent / "0.1" / name).read_text()


class OnPostgres:
    def __init__(self, request):
        self.url = request.getfixturevalue("postgres_url")
        dumps.restore_postgres(self.url, sample("postgres.sql"))

    def mark_as_newer(self):
        with psycopg.connect(self.url) as connection:
            connection.execute("INSERT INTO buslens.buslens_migrations VALUES ('from_the_future')")

    def contents(self):
        with psycopg.connect(self.url) as connection:
            tables = ("buslens_migrations", "messages", "records", "tallies")
            return [
                connection.execute(f"SELECT xmin::text, * FROM buslens.{each}").fetchall() for each in tables
            ]


class OnRedis:
    def __init__(self, request):
        self._place = request.getfixturevalue("redis_server").url, unique_name()
        self.url = "{}?prefix={}".format(*self._place)
        dumps.restore_redis(*self._place, dumps.from_lines(sample("redis.jsonl")))

    def mark_as_newer(self):
        dumps.restore_redis(*self._place, [["HSET", ":counters", "format", "2"]])

    def contents(self):
        return list(dumps.redis_contents(*self._place))


@pytest.fixture(params=[OnPostgres, OnRedis])
def restored(request):
    return request.param(request)


def test_what_the_first_version_stored_on_a_server_runs_on(restored):
    bus, collector, seen = application(MADE_AT + 100, store=restored.url)
    with closing(bus), closing(collector):
        assert [(count.state, count.total) for count in bus.store.counts()] == [("dead", 1), ("ready", 2)]
        assert dead_headers(bus).history[0].failures[0].type == "ConnectionError"
        dead_letters.retry(bus, stored(bus, "dead")[0].id, actor="operator")
        drain(bus)
        # The limit remembers its charges, and still holds the sixth.
        assert sorted(seen) == [(2,), (3,), (7, "café")]
    bus, collector, seen = application(MADE_AT + 4000, store=restored.url)
    with closing(bus), closing(collector):
        drain(bus)
        assert (seen, stored(bus)) == ([(6,)], [])


def test_a_newer_versions_store_on_a_server_is_refused_untouched(restored):
    restored.mark_as_newer()
    before = restored.contents()
    bus, collector, _ = application(MADE_AT, store=restored.url)
    with closing(bus), closing(collector):
        for use in (bus.store.open, lambda: bus.dispatch(Order(8, "f")), bus.store.counts):
            with pytest.raises(StoreError, match="newer version"):
                use()
    assert restored.contents() == before


@pytest.mark.parametrize("additions", [{}, {"from_the_future": [1]}])
def test_what_the_first_version_published_runs_with_its_id_and_stamps(partner, additions):
    [message] = dumps.from_lines(sample("amqp.jsonl"))
    headers = message["properties"]["headers"]
    headers["buslens"] = json.dumps(json.loads(headers["buslens"]) | additions)
    partner.declare()
    partner.publish(message["body"], **message["properties"])
    bus, collector, seen = application(MADE_AT, broker=partner.url)
    with closing(bus), closing(collector), listening(bus) as heard:
        drain(bus)
    [handled] = heard.events("message_handled")
    assert (seen, handled.envelope.id) == ([(7, "café")], message["properties"]["message_id"])


def test_what_the_first_version_spooled_is_received():
    bus, collector, _ = application(MADE_AT)
    with closing(bus), closing(collector):
        collector.receive(gzip.compress(sample("spool.jsonl").encode()))
        states = Counter(each.state for each in collector.traces.messages("").items)
        assert states == {"succeeded": 3, "dead": 1, "throttled": 1, "delayed": 1}
        assert collector.traces.count("carrier payload.number:2") == 1


def test_the_spans_that_the_first_version_kept_are_exported(backend):
    bus, collector, _ = application(MADE_AT)
    with closing(bus), closing(collector):
        with collector._file.write() as connection:
            for line in sample("spans.jsonl").splitlines():
                add_document(connection, line.encode(), 1, MADE_AT)
        collector.start_duties()
        settled(collector)
    assert Counter(span.name for span in backend.spans) == {
        "send orders": 6,
        "process orders": 4,
        "handle shop.ship": 4,
        "dead_letter orders": 1,
    }
