"""The application behind the stored samples. `python -m formats.sample FOLDER` writes a new sample."""

import gzip
import os
import re
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from formats import dumps

from benchmarks.servers import Postgres, RabbitMQ, Redis, free_port
from buslens.bus import Bus, Chain, Context, RateLimit, Retry
from buslens.collector import Collector
from support.buses import drain
from support.partner import Partner

MADE_AT = 1_800_000_000.0
CHECKOUT = str(Path(__file__).parents[2])


@dataclass(frozen=True)
class Order:
    number: int
    customer: str


@dataclass(frozen=True)
class Tenant:
    __module__ = "shop"
    name: str


def application(at, refused=None, store=None, broker=None, **collecting):
    """Gives the bus, its collector, and what its handler has seen."""
    bus = Bus(store, transports={"orders": broker} if broker else {}, clock=lambda: at)
    collector, seen = Collector(**collecting), []
    collector.attach(bus)
    bus.message(Order, name="shop.Order")
    limit = RateLimit("api", 2, per=3600, key=lambda order: order.customer)
    way = {"transport" if broker else "queue": "orders"}
    bus.route(Order, **way, retry=Retry(max_retries=0), limits=[limit])

    @bus.handler(name="shop.ship")
    def ship(order: Order, context: Context):
        if order.number == refused:
            raise ConnectionError("The carrier did not answer")
        seen.append((order.number, *(stamp.name for stamp in context.envelope.stamps(Tenant))))

    return bus, collector, seen


def live_a_little(**places):
    """In a new folder. Leaves a dead letter in a chain, a throttled message and a delayed one."""
    os.chdir(tempfile.mkdtemp(dir="."))
    bus, collector, _ = application(MADE_AT, refused=2, **places)
    with closing(bus), closing(collector):
        bus.dispatch(Chain(Order(1, "a"), Order(2, "b"), Order(3, "c")))
        bus.dispatch_many(Order(number, "d") for number in (4, 5, 6))
        bus.dispatch(Order(7, "e"), delay=60, stamps=[Tenant("café")])
        drain(bus)


def unsent_documents(pattern):
    [path] = Path(".buslens").glob(pattern)
    with closing(sqlite3.connect(path)) as database:
        documents = database.execute("SELECT document FROM outgoing ORDER BY key").fetchall()
    return b"".join(gzip.decompress(document) for (document,) in documents).decode()


def samples():
    """Each file's name and text."""
    live_a_little()
    for name in ("bus", "traces"):
        with closing(sqlite3.connect(f".buslens/{name}.db")) as database:
            yield f"{name}.sql", "\n".join(database.iterdump()) + "\n"
    with Postgres() as server:
        live_a_little(store=server.url)
        yield "postgres.sql", dumps.dump_postgres(server)
    with Redis() as server:
        live_a_little(store=server.url)
        yield "redis.jsonl", dumps.as_lines(dumps.redis_contents(server.url, "buslens"))
    with RabbitMQ() as server, closing((partner := Partner(server)).connection):
        bus, collector, _ = application(MADE_AT, broker=partner.url)
        with closing(bus), closing(collector):
            bus.dispatch(Order(7, "e"), stamps=[Tenant("café")])
        [(properties, body)] = partner.take_all()
        given = {name: value for name, value in vars(properties).items() if value is not None}
        yield "amqp.jsonl", dumps.as_lines([{"properties": given, "body": body.decode()}])
    nowhere = f"http://127.0.0.1:{free_port()}"
    live_a_little(path=nowhere, token="a-token-for-hosts")
    yield "spool.jsonl", unsent_documents("spool-*.db")
    with patch.dict(os.environ, OTEL_EXPORTER_OTLP_ENDPOINT=nowhere):
        live_a_little()
    yield "spans.jsonl", unsent_documents("traces.db")


def write_sample(folder):
    folder.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        patch("socket.gethostname", lambda: "host"),
    ):
        for name, text in samples():
            # Calling lines and frames hold this checkout's path, as text and within blobs.
            # Redis's values say how long their parts are.
            neutral = "/app".rjust(len(CHECKOUT), "/") if name == "redis.jsonl" else "/app"
            hidden = re.sub(CHECKOUT.encode().hex(), neutral.encode().hex(), text, flags=re.IGNORECASE)
            (folder / name).write_text(hidden.replace(CHECKOUT, neutral))


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]).resolve())
