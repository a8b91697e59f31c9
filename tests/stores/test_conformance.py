"""What every store must do."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from buslens.bus.stores import store_at
from buslens.bus.stores.contract import Count, Delete, Drop, Insert, Put, Record, Renew, moved
from support.rows import ids, insert, row

MIB = 1024 * 1024


def test_a_row_comes_back_as_it_went_in(store):
    original = row(
        "é'\"",
        queue="ü 100%",
        lane="a/b",
        headers=b"\xff\x00",
        body=bytes(range(256)),
        due=1798912345.1234567,
        state="dead",
        token="t",
        owner="o",
        attempts=1,
        failures=2,
        crashes=3,
        deferrals=4,
        deaths=5,
        revision=6,
    )
    insert(store, original)
    (stored,) = store.rows(ids=[original.id], bodies=True)
    assert replace(stored, order=0) == original
    assert store.rows() == [replace(stored, body=None)]


@given(due=st.floats(1, 4e9), headers=st.binary(), body=st.binary(), repeats=st.sampled_from([1, 5000]))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_claim_gives_exact_times_and_bytes(store, clock, due, headers, body, repeats):
    clock.time = 4e9
    insert(store, row("é'\"", due=due, headers=headers, body=body * repeats, attempts=1, revision=2))
    (stored,) = store.rows(bodies=True)
    (claimed,) = store.claim("q", 1, "w", 30)
    store.commit([[Delete(claimed.id, claimed.token)]], durable=False)
    assert claimed == replace(stored, state="leased", owner="w", token=claimed.token)


def test_the_url_names_the_same_store_and_rows_outlive_a_close(store, clock):
    insert(store, row("a"))
    store.close()
    other = store_at(store.url, clock)
    assert ids(other.rows()) == ids(store.rows()) == ["a"]
    other.close()


def test_a_claim_takes_due_rows_of_its_queue_and_lane_in_order(store):
    insert(
        store,
        row("second", due=5.0),
        row("third", due=5.0),
        row("first", due=1.0),
        row("just due", due=1000.0),
        row("delayed", due=1000.5),
        row("elsewhere", queue="other"),
        row("parked", lane="key"),
        row("dead", state="dead"),
    )
    assert ids(store.claim("q", 2, "w", 30)) == ["first", "second"]
    assert ids(store.claim("q", 9, "w", 30)) == ["third", "just due"]
    assert store.claim("q", 9, "w", 30) == []
    assert ids(store.claim("q", 9, "w", 30, lane="key")) == ["parked"]


def test_a_claimed_row_can_be_put_back_in_its_place(store):
    insert(store, row("a", due=5.0), row("b", due=5.0))
    (first,) = store.claim("q", 1, "w", 30)
    assert (first.state, first.owner, first.due, first.body) == ("leased", "w", 5.0, b"body")
    assert store.rows(state="leased", bodies=True) == [replace(first, due=1030.0)]

    assert store.commit([[moved(first, state="ready")]]) == set()
    again = store.claim("q", 2, "w", 30)
    assert ids(again) == ["a", "b"]
    assert again[0].body == b"body"
    assert store.commit([[Delete("a", first.token)], [moved(first, state="dead")]]) == {0, 1}


def test_a_claim_stops_once_its_bodies_pass_16_mib(store):
    insert(store, *(row(n, body=bytes(size * MIB)) for n, size in enumerate([17, 9, 9, 1])))
    assert [ids(store.claim("q", 9, "w", 30)) for _ in range(3)] == [["0"], ["1", "2"], ["3"]]


def test_a_conflict_undoes_its_whole_group_and_no_other(store):
    insert(store, row("a"))
    conflicts = store.commit(
        [
            [Insert(row("before"))],
            [Insert(row("undone")), Put(Record("s", "undone", b"")), Delete("a", "wrong token")],
            [],
            [Insert(row("after"))],
            [Insert(row("before"))],
        ]
    )
    assert conflicts == {1, 4}
    assert ids(store.rows()) == ["a", "before", "after"]
    assert store.records("s") == []


def test_a_name_with_a_nul_is_just_not_found(store):
    store.commit([[Insert(row("a")), Put(Record("s", "k", b""))]])
    assert store.rows(ids=["a\0"]) == store.rows(queue="q\0") == []
    assert store.records("s", keys=["k\0"]) == store.records("s\0", keys=["k"]) == []


def test_a_lone_insert_conflicts_when_its_id_is_taken(store):
    assert [store.commit([[Insert(row("a", body=body))]]) for body in (b"first", b"second")] == [set(), {0}]
    assert [each.body for each in store.rows(bodies=True)] == [b"first"]


def test_many_puts_are_guarded_and_applied_together(store):
    puts = [Put(Record("s", str(n), bytes([n % 256]), n), 0) for n in range(3000)]
    assert store.commit([puts[-1:], puts, puts[:-1]]) == {1}
    assert [replace(each, version=0) for each in store.records("s", limit=9999)] == [
        put.record for put in puts
    ]


@pytest.mark.parametrize("size", [1, 17, 5000])
def test_large_groups_keep_their_order_and_are_atomic(store, size):
    inserts = [Insert(row(n)) for n in reversed(range(size))]
    assert store.commit([[*inserts, inserts[0]]]) == {0}
    assert store.commit([inserts]) == set()

    claimed = store.claim("q", size, "w", 30)
    assert ids(claimed) == [change.row.id for change in inserts]
    deletes = [Delete(each.id, each.token) for each in claimed]
    assert store.commit([[*deletes, Delete("absent", claimed[0].token)]]) == {0}
    assert store.counts() == [Count("q", "leased", size, 0, 1030.0)]
    assert store.commit([deletes], durable=False) == set()
    assert store.counts() == []


def test_counts_stay_true_as_a_large_backlog_moves(store):
    insert(store, *(row(n, due=float(n % 2000)) for n in range(12000)))
    insert(store, row("parked", lane="key", due=-1.0))
    assert store.counts() == [Count("q", "ready", 12001, 6007, -1.0)]
    assert store.counts(lane="") == [Count("q", "ready", 12000, 6006, 0.0)]
    assert store.counts(lane="key") == [Count("q", "ready", 1, 1, -1.0)]

    first, second, _ = store.claim("q", 3, "w", 30)
    last = store.rows(ids=["parked", "11998", "11999"])
    changes = [moved(first, state="dead", queue="other"), Delete(second.id, second.token)]
    assert store.commit([changes + [Delete(each.id, each.token) for each in last]]) == set()
    insert(store, row("new", due=2000.0))
    assert store.counts() == [
        Count("other", "dead", 1, 1, 0.0),
        Count("q", "leased", 1, 0, 1030.0),
        Count("q", "ready", 11996, 6003, 0.0),
    ]


def test_renewing_moves_only_the_owners_leases(store):
    insert(store, row("mine"), row("theirs"), row("parked", lane="key"))
    (mine,) = store.claim("q", 1, "me", 30)
    store.claim("q", 1, "them", 30)
    store.claim("q", 1, "me", 30, lane="key")
    assert store.commit([[Renew("me", 2000.0), Renew("nobody", 1.0)]]) == set()
    assert ids(store.rows(state="leased", due_by=1999.0)) == ["theirs"]
    assert store.commit([[Delete("mine", mine.token)]]) == set()


def test_a_record_never_repeats_a_version(store):
    versions = []
    for _ in range(3):
        assert store.commit([[Put(Record("s", "k", b"v"), 0)]]) == set()
        versions += [record.version for record in store.records("s")]
        assert store.commit([[Drop("s", "k", versions[-1])]]) == set()
    assert len(set(versions)) == 3
    assert min(versions) > 0


def test_an_expired_record_is_absent_before_it_is_deleted(store, clock):
    store.commit(
        [[Put(Record("s", key, b"", expires=1001.0)) for key in "abcd"], [Put(Record("s", "z", b""))]]
    )
    version = store.records("s", keys=["a"])[0].version
    assert store.expire() == 0

    clock.time = 1001.0
    assert [record.key for record in store.records("s")] == ["z"]
    assert store.commit([[Drop("s", "a", version)], [Put(Record("s", "a", b"new"), 0)]]) == {0}
    assert [store.expire(2), store.expire(2), store.expire(2)] == [2, 1, 0]
    assert [record.key for record in store.records("s")] == ["a", "z"]


def test_threads_never_claim_the_same_row(store):
    insert(store, *map(row, range(600)))

    def drain(owner):
        return [each.id for batch in iter(lambda: store.claim("q", 7, owner, 30), []) for each in batch]

    with ThreadPoolExecutor(4) as pool:
        claimed = [name for names in pool.map(drain, "abcd") for name in names]
    assert sorted(map(int, claimed)) == list(range(600))


def test_waiting_ignores_what_cannot_be_claimed(store):
    insert(store, row("a", queue="other"), row("b", lane="key"), row("c", due=2000.0), row("d", state="dead"))
    assert store.wait(["q"], 0.02, Event()) is False
    assert store.wait(["q", "other"], 0, Event()) is True


@pytest.mark.parametrize("cause", ["another sender", "falling due", "interrupt"])
def test_waiting_ends_for(url, clock, cause):
    looked, interrupt = Event(), Event()

    def watched_clock():
        now = clock()
        looked.set()
        return now

    waiter, sender = store_at(url, watched_clock), store_at(url, clock)
    insert(sender, row("delayed", due=2000.0))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waiter.wait, ["q"], 60, interrupt)
        assert looked.wait(30)
        if cause == "another sender":
            insert(sender, row("new"))
        elif cause == "falling due":
            clock.time = 2000.0
        else:
            interrupt.set()
        assert waiting.result(30) is (cause != "interrupt")
    waiter.close()
    sender.close()


def test_a_claim_takes_nothing_while_the_space_that_it_names_has_a_record(store):
    insert(store, row("a"), row("b"))
    store.commit([[Put(Record("pauses", "key", b""))]])
    assert store.claim("q", 1, "w", 30, unless="pauses") == []
    assert ids(store.claim("q", 1, "w", 30, unless="pause")) == ["a"]
    store.commit([[Drop("pauses", "key")]])
    assert ids(store.claim("q", 1, "w", 30, unless="pauses")) == ["b"]
