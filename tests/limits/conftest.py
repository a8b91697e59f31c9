import pytest

from buslens.bus.testing import Harness


@pytest.fixture
def harness(bus):
    with Harness(bus) as harness:
        yield harness
