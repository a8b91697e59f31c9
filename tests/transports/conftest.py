import pytest

from support.orders import broker_bus
from support.partner import partner

__all__ = ["partner"]


@pytest.fixture
def publisher(partner):
    with broker_bus(partner.url, handles=False) as bus:
        yield bus
