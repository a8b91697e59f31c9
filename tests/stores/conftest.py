"""A new kind of store joins the conformance suite by adding its URL to `url`."""

import pytest

from buslens.bus.stores import store_at


class Clock:
    def __init__(self):
        self.time = 1000.0

    def __call__(self):
        return self.time


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["sqlite"])
def url(request, tmp_path):
    """The URL of an empty store."""
    return {"sqlite": f"sqlite:///{tmp_path}/bus.db"}[request.param]


@pytest.fixture
def store(url, clock):
    store = store_at(url, clock)
    yield store
    store.close()
