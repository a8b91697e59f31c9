"""A new kind of store joins the conformance suite by adding its name to `url`."""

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


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer", "redis"])
def url(request, empty_store_url):
    return empty_store_url(request.param)


@pytest.fixture
def store(url, clock):
    store = store_at(url, clock)
    yield store
    store.close()
