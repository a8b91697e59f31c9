"""Receipts go with their outbox rows, and still nobody who comes late relays a message again."""

import contextlib
import sqlite3

import pytest

from buslens.bus import StoreError
from buslens.bus.stores.contract import Delete, Drop
from buslens.bus.transactions import outbox, transaction
from buslens.bus.transactions.relay import RECEIPTS_SPACE, relay
from buslens.bus.transactions.sweep import sweep_connection
from support.buses import stored
from support.held import Mail, sent
from support.servers import on_every_store

pytestmark = on_every_store


@pytest.fixture
def shop():
    with contextlib.closing(sqlite3.connect("shop.db")) as connection:
        yield connection


@pytest.fixture
def late_relay(bus, shop, monkeypatch):
    """One message is committed, and this is the relay that its sender has yet to make."""
    put_off = []
    monkeypatch.setattr(transaction, "relay", lambda *arguments: put_off.append(arguments))
    with bus.transaction(shop):
        bus.dispatch(Mail(1))
    return lambda: relay(*put_off[0])


def finish_all(bus):
    numbers = sent(bus)
    bus.store.commit([[Delete(row.id, row.token) for row in stored(bus)]])
    return numbers


def left_over(bus, shop):
    return bus.store.records(RECEIPTS_SPACE), shop.execute("SELECT * FROM buslens_outbox").fetchall()


def test_a_receipt_goes_with_its_outbox_row(bus, shop):
    with bus.transaction(shop):
        bus.dispatch_many([Mail(n) for n in range(outbox.BATCH + 1)])
    assert len(finish_all(bus)) == outbox.BATCH + 1
    sweep_connection(bus, shop)
    assert (sent(bus), *left_over(bus, shop)) == ([], [], [])


def test_a_sender_that_comes_after_the_sweep_sends_nothing(bus, shop, late_relay):
    sweep_connection(bus, shop)
    assert finish_all(bus) == [1]
    late_relay()
    assert sent(bus) == []


def test_a_sweep_that_was_frozen_before_its_commit_sends_nothing(bus, shop, late_relay, monkeypatch):
    commit = bus.store.commit

    def overtaken(*arguments, **options):
        monkeypatch.setattr(bus.store, "commit", commit)
        late_relay()
        assert finish_all(bus) == [1]
        with contextlib.closing(sqlite3.connect("shop.db")) as other:
            sweep_connection(bus, other)
        assert left_over(bus, shop) == ([], [])
        return commit(*arguments, **options)

    monkeypatch.setattr(bus.store, "commit", overtaken)
    sweep_connection(bus, shop)
    assert bus.store.commit is commit
    assert sent(bus) == []


@pytest.mark.parametrize("has_retired", [False, True])
def test_a_sweep_that_ends_halfway_is_finished_by_the_next(bus, shop, late_relay, monkeypatch, has_retired):
    def fail(*arguments, retire=outbox.retire_receipts):
        if has_retired:
            retire(*arguments)
        raise StoreError("The store is down.")

    late_relay()
    assert finish_all(bus) == [1]
    with monkeypatch.context() as outage:
        outage.setattr(outbox, "retire_receipts", fail)
        with pytest.raises(StoreError):
            sweep_connection(bus, shop)
    sweep_connection(bus, shop)
    assert (sent(bus), *left_over(bus, shop)) == ([], [], [])


def test_a_receipt_that_the_store_loses_before_it_is_on_disk_frees_no_row(bus, shop, late_relay, monkeypatch):
    late_relay()
    records = bus.store.records

    def read_then_crash(space, **filters):
        found = records(space, **filters)
        if space == RECEIPTS_SPACE:
            monkeypatch.setattr(bus.store, "records", records)
            bus.store.commit([[Drop(space, row.id), Delete(row.id, row.token)] for row in stored(bus)])
        return found

    monkeypatch.setattr(bus.store, "records", read_then_crash)
    sweep_connection(bus, shop)
    assert (sent(bus), left_over(bus, shop)[1]) == ([1], [])
