"""Dramatiq on RabbitMQ, with publisher confirms. Its worker loads this module."""

import os

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

from . import measuring
from .measuring import note_handled, tenant, title, verify

WORKER = ("dramatiq", __name__, "--processes=1", "--threads=1")

broker = RabbitmqBroker(url=os.environ[measuring.SERVER], confirm_delivery=True)
dramatiq.set_broker(broker)


@dramatiq.actor
def process(number: int, tenant: str, title: str) -> None:
    note_handled(number)


def _waiting() -> int:
    return int(broker.get_queue_message_counts("default")[0])


def dispatch(count: int) -> float:
    rate = measuring.send_rate(lambda number: process.send(number, tenant(number), title(number)), count)
    verify("Messages stored", _waiting(), count)
    return rate


def drain(count: int) -> float:
    dispatch(count)
    os.environ["dramatiq_queue_prefetch"] = "1000"  # noqa: SIM112
    return measuring.drain_rate(WORKER, count, lambda: not _waiting())
