"""Listeners' subscriptions, and the bug that the bad release brings to one currency."""

import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, cycle

from ..bus import Registry, Retry
from . import releases, services
from .scene import Flow, Scene
from .shows import SHOWS
from .wiring import bus

PRICES = {
    "USD": ("2.99", "4.99", "9.99"),
    "EUR": ("2.79", "4.69", "9.49"),
    "GBP": ("2.49", "3.99", "7.99"),
    "CAD": ("3.99", "6.79", "13.49"),
    "JPY": ("450", "750", "1500"),
}
RUSH = (20,) * 10
"""Renewals in each of the seconds after a bad release, so that nobody waits long for the incident."""

logger = logging.getLogger("podcasts.renewals")
registry = Registry()


@dataclass(frozen=True)
class RenewSubscription:
    listener_id: int
    show: str
    amount: Decimal
    currency: str


registry.route(RenewSubscription, queue="billing", retry=Retry(max_retries=1, delay=0.3))


@registry.handler
async def renew_subscription(message: RenewSubscription) -> None:
    logger.info("Collecting %s %s from listener %d", message.amount, message.currency, message.listener_id)
    await services.collect(in_minor_units(message.amount), message.currency)


def in_minor_units(amount: Decimal) -> int:
    if releases.has_bug(releases.of_this_process()):
        whole, cents = str(amount).split(".")
        return int(whole) * 100 + int(cents)
    return int(str(amount).replace(".", ""))


_listener_ids = count(70_001)
_currencies = cycle(PRICES)


def _renewal() -> RenewSubscription:
    currency = next(_currencies)
    amount = Decimal(random.choice(PRICES[currency]))
    return RenewSubscription(next(_listener_ids), random.choice(list(SHOWS)), amount, currency)


def _numbers_due() -> Iterator[int]:
    rushed = None
    while True:
        if (release := releases.latest()) != rushed and releases.has_bug(release):
            rushed = release
            yield from RUSH
        yield from (1, 0)


_due = _numbers_due()


def renew_what_is_due() -> None:
    bus.dispatch_many(_renewal() for _ in range(next(_due)))


scene = Scene(registry, flows=(Flow(renew_what_is_due, every=1),))
