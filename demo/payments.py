"""A payment webhook on the sync transport: handled in the request, with retries and a dead letter."""

import logging
import random
import secrets
from dataclasses import dataclass

from ..bus import Registry, Retry
from . import services
from .scene import Flow, Scene
from .shows import TENANTS
from .wiring import bus

logger = logging.getLogger("podcasts.payments")
registry = Registry()


@dataclass(frozen=True)
class PaymentReceived:
    event_id: str
    tenant: str
    cents: int


registry.route(PaymentReceived, transport="webhooks", retry=Retry(max_retries=2))


@registry.handler
def book_payment(message: PaymentReceived) -> None:
    logger.info("Booking %d cents for %s", message.cents, message.tenant)
    services.write_to_ledger(message.tenant)


def receive_webhook() -> None:
    """A view would answer 200 after this: the payment is either booked, or kept as a dead letter."""
    event_id = f"evt_{secrets.token_hex(5)}"
    bus.dispatch(PaymentReceived(event_id, random.choice(TENANTS), random.randint(15, 320) * 100))


scene = Scene(registry, flows=(Flow(receive_webhook, every=5, first=0.5),))
