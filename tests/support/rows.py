"""Rows for tests that work below the bus."""

from buslens.bus.stores.contract import Insert, Row


def row(name, **fields):
    return Row(**{"id": str(name), "queue": "q", "headers": b"{}", "body": b"body", "due": 0.0} | fields)


def insert(store, *rows):
    assert store.commit([[Insert(each) for each in rows]]) == set()


def ids(rows):
    return [each.id for each in rows]
