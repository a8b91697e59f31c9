"""Billing: an inline query, a field marked secret, a failure not worth retrying, and a delayed message."""

import random
import secrets
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from ..bus import Registry, Secret, Unrecoverable
from . import services
from .scene import Flow, Scene
from .shows import TENANTS
from .wiring import bus

PRICE_OF_AN_HOUR = Decimal("0.35")

registry = Registry()


@dataclass(frozen=True)
class ChargeTenant:
    tenant: str
    hours_streamed: int
    payment_method: Annotated[str, Secret]


@dataclass(frozen=True)
class PriceUsage:
    """It has no route, so it runs in the caller, which gets its result."""

    tenant: str
    hours_streamed: int


@dataclass(frozen=True)
class SendReceipt:
    tenant: str
    amount: Decimal


registry.route(ChargeTenant, queue="billing", timeout=60)
registry.route(SendReceipt, queue="notifications")


@registry.handler
def charge_tenant(message: ChargeTenant) -> None:
    amount = bus.dispatch(PriceUsage(message.tenant, message.hours_streamed)).result
    try:
        services.charge(message.payment_method, cents=int(amount * 100))
    except services.CardDeclined as error:
        raise Unrecoverable(f"The card of {message.tenant} was declined") from error
    bus.dispatch(SendReceipt(message.tenant, amount), delay=20)


@registry.handler
def price_usage(message: PriceUsage) -> Decimal:
    return PRICE_OF_AN_HOUR * message.hours_streamed


@registry.handler
def send_receipt(message: SendReceipt) -> None:
    services.send_mail(recipients=1)


def close_billing_period() -> None:
    bus.dispatch(ChargeTenant(random.choice(TENANTS), random.randint(40, 900), f"pm_{secrets.token_hex(8)}"))


scene = Scene(registry, flows=(Flow(close_billing_period, every=9, first=1),))
