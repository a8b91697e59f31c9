"""A shipment: all that one process has to tell the traces at one time."""

import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from ..story import Story
from .bulk import as_json, select_one
from .counters import count_drops
from .ingest import Batch
from .presence import note_presence


class Shipment(Struct, omit_defaults=True):
    producer: str
    number: int
    """Rises with each shipment of its producer."""
    stories: list[Story]
    alive: list[str] = []
    """Messages that still run in the producer."""
    drops: int = 0
    workers: list[str] = []
    release: str | None = None
    resource: dict[str, Any] | None = None
    """Now and then, the producer's OpenTelemetry attributes."""


class Stored(NamedTuple):
    touched: list[str]
    running: dict[str, str]
    """The producer of each of those that only its own process can speak for."""


Sink = Callable[[sqlite3.Connection, Shipment, float], Stored]


def store_shipment(connection: sqlite3.Connection, shipment: Shipment, now: float) -> Stored:
    batch = Batch(shipment.stories, set(shipment.alive))
    batch.store(connection, now)
    if shipment.drops:
        count_drops(connection, shipment.drops, now)
    if shipment.workers or shipment.release:
        note_presence(connection, shipment.release, shipment.workers, now)
    if shipment.resource:
        _note_producer(connection, shipment, now)
    return Stored(batch.ids, batch.running)


def store_once(connection: sqlite3.Connection, shipment: Shipment, now: float) -> None:
    """For shipments that come in order, and may come again."""
    last = select_one(connection, "SELECT shipment FROM producers WHERE id = ?", shipment.producer)
    if last is None or shipment.number > last:
        store_shipment(connection, shipment, now)
        _note_producer(connection, shipment, now)


def read_resource(connection: sqlite3.Connection, producer: str) -> str | None:
    resource: str | None = select_one(connection, "SELECT resource FROM producers WHERE id = ?", producer)
    return resource


def _note_producer(connection: sqlite3.Connection, shipment: Shipment, now: float) -> None:
    sql = """
        INSERT INTO producers VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET heard_at = ?2, shipment = ?3, resource = coalesce(?4, resource)"""
    resource = as_json(shipment.resource) if shipment.resource else None
    connection.execute(sql, (shipment.producer, now, shipment.number, resource))
