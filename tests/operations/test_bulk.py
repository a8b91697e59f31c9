from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from buslens.bus import Bus
from buslens.bus.controls import dead_letters
from buslens.bus.errors import Conflict, StoreError
from buslens.bus.workers import Worker, WorkerOptions
from buslens.operations import InputError, Operations, audit
from buslens.operations.bulk import choosing, control, matching, records, stepping
from buslens.operations.bulk.choosing import Scope, choose, estimate
from support.shop import MARKER, Charge, Ship


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 20)
    monkeypatch.setattr(choosing, "BATCH", 7)
    monkeypatch.setattr(matching, "BATCH", 7)


def start(shop, kind, pace=None, **scope):
    selection = choose(shop.operations, kind, Scope(**scope))
    return control.start(shop.operations, kind, selection, actor="ops", pace=pace)


def finish(shop, operation):
    while stepping.step(shop.operations, operation.id):
        pass
    return records.read(shop.bus.store, operation.id).operation


def command(shop, operation, name):
    return control.command(shop.operations, operation.id, name, actor="ops")


def turn(shop, operation):
    """Workers run what was sent, and the operation then looks at it."""
    shop.work()
    shop.skew += 5
    return finish(shop, operation)


def test_it_covers_the_set_as_it_was(shop):
    again, removed, untouched = shop.dead(3)
    selection = choose(shop.operations, "retry", Scope(all=True))
    shop.operations.retry(again, actor="ops")
    shop.operations.remove(removed, actor="ops")
    [later] = shop.dead()
    operation = control.start(shop.operations, "retry", selection, actor="ops")
    assert (operation.status, operation.outcome) == (
        "done",
        "Retried 1 message. Skipped 2 that had moved on.",
    )
    assert [shop.state(each) for each in (again, removed, untouched, later)] == [
        "dead",
        "discarded",
        "queued",
        "dead",
    ]


def test_retry_all_returns_at_once_and_tries_each_once_while_they_fail_again(shop):
    shop.dead(200)
    worker = Worker(shop.bus, WorkerOptions())
    with ThreadPoolExecutor(3) as pool:
        pool.submit(worker.run)
        try:
            operation = start(shop, "retry", all=True)
            assert (operation.status, operation.moved) == ("running", 20)
            list(pool.map(lambda _: finish(shop, operation), range(2)))
            operation = finish(shop, operation)
        finally:
            worker.stop()
    shop.work()
    assert (operation.status, operation.moved, operation.skipped) == ("done", 200, 0)
    assert Counter(shop.charged) == dict.fromkeys(range(200), 2)


@pytest.mark.parametrize("dies", ["before the move", "after the move"])
def test_another_process_takes_over_and_the_counts_stay_exact(shop, monkeypatch, dies):
    shop.dead(50)
    operation, retry = start(shop, "retry", all=True), stepping._MOVES["retry"]

    def dying(*arguments, **named):
        if dies == "after the move":
            retry(*arguments, **named)
        raise StoreError("gone")

    with monkeypatch.context() as patch:
        patch.setitem(stepping._MOVES, "retry", dying)
        with pytest.raises(StoreError):
            finish(shop, operation)
    shop.work()
    shop.operations = Operations(shop.bus, shop.collector)
    operation = finish(shop, operation)
    shop.work()
    assert (operation.status, operation.moved, operation.skipped) == ("done", 50, 0)
    assert Counter(shop.charged) == dict.fromkeys(range(50), 2)
    assert records.active_ids(shop.bus.store) == []


def test_pause_resume_cancel_and_undo(shop):
    shop.dead(70)
    operation = start(shop, "remove", all=True)
    command(shop, operation, "pause")
    assert finish(shop, operation).outcome == "Removed 20 messages. 50 left untouched."
    with pytest.raises(Conflict, match="has ended"):
        command(shop, operation, "undo")
    assert command(shop, operation, "resume").moved == 40
    command(shop, operation, "cancel")
    assert (finish(shop, operation).status, shop.operations.stats().dead) == ("cancelled", 30)
    with pytest.raises(Conflict, match="is cancelled"):
        command(shop, operation, "resume")

    assert finish(shop, command(shop, operation, "undo")).outcome == "Restored 40 messages."
    assert shop.operations.stats().dead == 70
    with pytest.raises(Conflict, match="only once"):
        command(shop, operation, "undo")
    actions = [entry.action for entry in audit.entries(shop.bus.store).items]
    assert actions == ["started", "cancelled the rest of", "resumed", "paused", "started"]


@pytest.mark.parametrize("application", ["shop", "untraced_shop"])
def test_a_query_finds_every_dead_letter_even_without_traces(application, request):
    shop = request.getfixturevalue(application)
    wanted = shop.dead(9, note="overdraft")
    shop.dead(3, note="expired")
    assert [item.id for item in choose(shop.operations, "remove", Scope(query="overdraft")).items] == wanted
    assert start(shop, "remove", query="state:succeeded").total == 0
    assert start(shop, "remove", query=", failed").total == 0


@pytest.mark.parametrize("query", ['""', "-", "!!!", "\u200b", "AND "])
def test_a_query_with_nothing_to_search_for_does_not_choose_everything(shop, query):
    shop.dead()
    with pytest.raises(InputError, match="no word or field"):
        start(shop, "remove", query=query)


@pytest.mark.parametrize(
    "scope", [{"query": "payload.note:bad"}, {"type": " CHARGE "}, {"queue": "Payments"}]
)
def test_cancelled_messages_never_run_until_it_is_undone(shop, scope):
    shop.broken = False
    shop.bus.dispatch_many([Charge(order, "bad") for order in range(45)])
    other = shop.dispatch(Ship(1))
    operation = finish(shop, start(shop, "cancel", **scope))
    shop.work()
    assert (operation.moved, shop.charged, shop.state(other)) == (45, [], "succeeded")
    assert shop.collector.traces.count("state:discarded") == 45
    finish(shop, command(shop, operation, "undo"))
    shop.work()
    assert shop.charged == list(range(45))


def test_a_query_finds_waiting_messages_that_no_collector_recorded(untraced_shop):
    shop = untraced_shop
    retrying = shop.dispatch(Ship(1))
    shop.work()
    unrecorded = [shop.dispatch(Charge(order, "bad")) for order in range(9)]
    delayed = shop.dispatch(Charge(9, "good"), delay=3600)
    shop.collector.attach(shop.bus)
    recorded = shop.dispatch(Charge(10, "bad"))

    def chosen(query, kind="cancel"):
        return [item.id for item in choose(shop.operations, kind, Scope(query=query)).items]

    assert chosen("payload.note:bad") == [*unrecorded, recorded]
    assert chosen("type:Charge -bad") == chosen("state:delayed") == [delayed]
    assert chosen("error:carrier") == chosen("state:retrying") == [retrying]
    assert chosen(MARKER) == []
    assert estimate(shop.operations, "cancel", Scope(query="bad")) == 10
    assert start(shop, "cancel", query="bad").moved == 10
    assert sorted(chosen("bad", "restore")) == [*unrecorded, recorded]


def test_a_query_finds_a_waiting_message_that_the_traces_take_for_dead(shop):
    [revived] = shop.dead(1, note="bad")
    with closing(Bus()) as unwatched:
        dead_letters.retry(unwatched, revived, actor="ops")
    assert start(shop, "cancel", query="bad state:queued").moved == 1


@pytest.mark.parametrize("works_between_steps", [False, True])
def test_running_many_now_keeps_their_order_and_puts_them_first(shop, works_between_steps):
    shop.broken = False
    for order in range(50):
        shop.bus.dispatch(Charge(order, "soon"), delay=3600 - order)
    shop.dispatch(Charge(50))
    operation = start(shop, "hasten", query="soon")
    if works_between_steps:
        shop.work()
    finish(shop, operation)
    shop.work()
    assert shop.charged == ([*range(20), 50, *range(20, 50)] if works_between_steps else [*range(51)])


def test_delayed_messages_run_now_by_query(shop):
    shop.broken = False
    shop.dispatch(Charge(1, "soon"), delay=3600)
    shop.dispatch(Charge(2), delay=3600)
    start(shop, "hasten", query="soon")
    shop.work()
    assert shop.charged == [1]


def test_a_misspelt_name_chooses_nothing_and_says_so(shop):
    shop.dispatch(Charge(1))
    with pytest.raises(InputError, match="Did you mean payments"):
        start(shop, "cancel", queue="paymnets")
    with pytest.raises(InputError, match=r"Did you mean support\.shop\.Charge"):
        start(shop, "cancel", type="Chrage")


@pytest.mark.parametrize(
    ("scope", "complaint"),
    [
        ({"all": True, "limit": "10"}, "not a number of messages"),
        ({"queue": "payments", "limit": "10"}, "not a number of messages"),
        ({"queue": "payments", "type": ""}, "The type is empty"),
        ({"type": "Charge", "key": ""}, "The key is empty"),
        ({"all": True, "queue": ""}, "The queue is empty"),
    ],
)
def test_what_was_meant_to_narrow_the_set_is_never_ignored(shop, scope, complaint):
    shop.dispatch(Charge(1))
    with pytest.raises(InputError, match=complaint):
        start(shop, "cancel", **scope)


def test_only_the_named_messages_that_fit_count_as_changing(shop):
    dead, died_again = shop.dead(2)
    queued = shop.dispatch(Charge(3))
    named = choose(shop.operations, "retry", Scope(ids=[dead, queued, "f" * 24]))
    seen = choose(shop.operations, "retry", Scope(deaths={dead: 1, died_again: 7}))
    assert (named.fitting, seen.fitting) == (1, 1)


def test_a_careful_retry_stops_after_one_while_the_fault_stands(shop):
    first, *_ = shop.dead(30)
    shop.charged.clear()
    operation = turn(shop, start(shop, "careful", all=True))
    assert operation.outcome == "Stopped: the same error came back. 1 same error. 29 left untouched."
    assert (operation.culprit, turn(shop, operation).status, shop.charged) == (first, "stopped", [0])

    shop.broken = False
    operation, sent = command(shop, operation, "resume"), []
    while operation.status == "running":
        sent.append(operation.waiting)
        operation = turn(shop, operation)
    assert (sent[:2], max(sent)) == ([1, 10], 10)
    assert (operation.status, operation.outcome) == ("done", "29 succeeded, 1 same error.")


def test_a_careful_retry_stops_midway_when_the_error_returns(shop):
    shop.dead(60)
    shop.broken = False
    operation = turn(shop, turn(shop, start(shop, "careful", pace=4, all=True)))
    shop.broken = True
    operation = turn(shop, turn(shop, operation))
    assert (operation.status, operation.succeeded, operation.same_error, operation.left) == (
        "stopped",
        11,
        4,
        45,
    )


def test_a_careful_retry_tells_a_new_error_from_the_same(shop):
    shop.dead(5)
    shop.broken, shop.charged = False, None
    operation = turn(shop, start(shop, "careful", all=True))
    assert (
        operation.outcome
        == "Stopped: more ended in a new error than succeeded. 1 new error. 4 left untouched."
    )


def test_a_careful_retry_keeps_its_pace_and_sends_little_to_a_queue_with_no_worker(shop):
    shop.dead(100)
    shop.broken = False
    operation = turn(shop, turn(shop, start(shop, "careful", pace=5, all=True)))
    assert operation.waiting == finish(shop, operation).waiting == 5
    for _ in range(10):
        shop.skew += 1
        operation = finish(shop, operation)
    assert operation.waiting == 15


@pytest.mark.parametrize("pace", [0, -1, 501, float("nan")])
def test_a_nonsensical_pace_is_refused(shop, pace):
    with pytest.raises(InputError, match="messages a second"):
        start(shop, "careful", pace=pace, all=True)


def test_a_pace_that_would_not_be_kept_is_refused(shop):
    shop.dead(2)
    with pytest.raises(InputError, match="Only a careful retry"):
        start(shop, "retry", pace=1, all=True)
