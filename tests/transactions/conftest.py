import pytest

from support.held import prepare


@pytest.fixture
def bus(bus):
    return prepare(bus)
