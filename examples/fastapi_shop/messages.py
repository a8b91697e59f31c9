"""An order is a chain: reserve, then ship. If a step fails for good, the order says why."""

from collections.abc import Iterator
from dataclasses import dataclass

from models import Order, sessions
from sqlalchemy.orm import Session

from buslens.bus import Bus, ChainFailure, Unrecoverable
from buslens.collector import Collector

IN_STOCK = ("teapot", "kettle", "cup")

bus = Bus()
collector = Collector()
collector.attach(bus)
bus.follow(sessions)


def session_for_a_handler() -> Iterator[Session]:
    with sessions.begin() as session:
        yield session


bus.provide(Session, session_for_a_handler)


@dataclass(frozen=True)
class ReserveStock:
    order_id: int


@dataclass(frozen=True)
class ShipOrder:
    order_id: int


@dataclass(frozen=True)
class MarkFailed:
    order_id: int


bus.route(ReserveStock, ShipOrder, MarkFailed, queue="orders")


@bus.handler
def reserve_stock(message: ReserveStock, session: Session) -> None:
    order = session.get_one(Order, message.order_id)
    if order.item.lower() not in IN_STOCK:
        raise Unrecoverable(f"{order.item} is out of stock")
    order.status = "reserved"


@bus.handler
def ship_order(message: ShipOrder, session: Session) -> None:
    session.get_one(Order, message.order_id).status = "shipped"


@bus.handler
def mark_failed(message: MarkFailed, session: Session, failure: ChainFailure) -> None:
    session.get_one(Order, message.order_id).status = f"failed: {failure.message}"
