import re

import pytest

from buslens.bus import StoreError, signals
from buslens.bus.stores.contract import Delete, moved
from buslens.operations.documents import to_json
from support.servers import on_stores
from support.shop import MARKER, Charge, Checkout, Ship


def standing(shop, message_id):
    return shop.operations.message(message_id).standing


def kinds(view):
    return [segment.kind for segment in view.timeline]


def test_queued_with_no_worker(shop):
    view = shop.operations.message(shop.dispatch(Ship(1)))
    assert view.standing == "Queued on shipping, which has no live worker"
    assert [(segment.kind, segment.open) for segment in view.timeline] == [("queued", True)]


def test_delayed_becomes_queued_when_its_time_comes(shop):
    message_id = shop.dispatch(Ship(1), delay=600)
    assert standing(shop, message_id) == "Delayed: due on shipping in 10 min, but shipping has no live worker"
    shop.skew = 700
    view = shop.operations.message(message_id)
    assert view.summary.state == "queued"
    assert kinds(view) == ["delayed", "queued"]
    assert view.timeline[0].duration == pytest.approx(600, abs=5)


def test_running_and_the_one_queued_behind_it(shop):
    seen = []

    def look():
        shop.while_shipping = None
        behind = shop.dispatch(Ship(2))
        seen.extend([shop.operations.message(first), shop.operations.message(behind)])

    first = shop.dispatch(Ship(1))
    shop.while_shipping = look
    shop.work()
    assert re.fullmatch(r"Running on worker \S+ for .+", seen[0].standing)
    assert (seen[0].timeline[-1].outcome, seen[0].timeline[-1].open) == ("running", True)
    assert seen[1].standing == "Queued on shipping, which has 1 live worker"


def test_retries_count_down_and_end_in_success(shop):
    message_id = shop.dispatch(Ship(1))
    shop.work()
    assert standing(shop, message_id) == "Retry 1 of 3 in 10 min, but shipping has no live worker"
    shop.skew = 700
    assert standing(shop, message_id) == "Retry 1 of 3 is queued on shipping, which has no live worker"
    shop.work()
    assert standing(shop, message_id).startswith("Retry 2 of 3 in 20 min")
    shop.skew, shop.broken = 2000, False
    shop.work()

    view = shop.operations.message(message_id)
    assert re.fullmatch(r"Succeeded in .+, on attempt 3", view.standing)
    assert kinds(view) == ["queued", "running", *["backing_off", "queued", "running"] * 2]
    waits = [segment.duration for segment in view.timeline if segment.kind == "backing_off"]
    assert waits == pytest.approx([600, 1200], abs=5)
    assert not any(segment.open for segment in view.timeline)


def test_a_deferral_is_not_called_a_retry(shop):
    message_id = shop.dispatch(Ship(1, busy=True))
    shop.work()
    assert standing(shop, message_id) == (
        "Runs again in 20 min, but shipping has no live worker: its handler asked to run later"
    )


def test_dead_then_removed_then_restored_then_retried(shop):
    [message_id] = shop.dead()
    view = shop.operations.message(message_id)
    assert (view.standing, view.death) == ("Dead after 1 attempt: it has no retries", 1)

    shop.operations.remove(message_id, actor="night-shift")
    view = shop.operations.message(message_id)
    assert (view.summary.state, view.death, view.restorable) == ("discarded", None, True)
    assert view.standing.startswith("Discarded: removed")
    assert (kinds(view), view.timeline[-1].open) == (["queued", "running", "dead"], False)

    shop.operations.restore(message_id, actor="night-shift")
    shop.operations.retry(message_id, actor="night-shift")
    shop.broken = False
    shop.work()
    assert kinds(shop.operations.message(message_id)) == ["queued", "running", "dead", "queued", "running"]


def test_inline_messages_and_their_children(shop):
    parent = shop.operations.message(shop.dispatch(Checkout(1)))
    assert parent.standing.startswith("Succeeded in ")
    assert kinds(parent) == ["running"]
    child = parent.flow[1].message
    assert shop.operations.message(child.id).flow[0].message.id == parent.summary.id

    with pytest.raises(LookupError):
        shop.bus.dispatch(Checkout(-1))
    shop.collector.flush()
    [failed] = shop.operations.messages("state:failed").items
    assert standing(shop, failed.id) == "Failed inline: LookupError was raised to the caller"


def test_the_store_corrects_traces_that_missed_a_death(shop, untraced_shop):
    message_id = shop.dispatch(Charge(1))
    untraced_shop.work()
    assert shop.collector.traces.message(message_id).summary.state == "queued"

    view = shop.operations.message(message_id)
    assert (view.summary.state, view.summary.error_type) == ("dead", "ValueError")
    assert kinds(view) == ["queued", "running", "dead"]
    assert [summary.state for summary in shop.operations.messages().items] == ["dead"]


def test_a_success_that_is_only_in_the_journal_shows_as_one(shop, untraced_shop):
    message_id = shop.dispatch(Ship(1))
    untraced_shop.broken = False
    # With a listener, the worker writes its journal; this one never records the outcome or clears it.
    with signals.outcomes_journaled.connected_to(lambda bus, event: None, untraced_shop.bus):
        untraced_shop.work()
    assert shop.collector.traces.message(message_id).summary.state == "queued"
    assert shop.state(message_id) == "succeeded"


def test_a_row_that_vanished_is_not_shown_as_queued(shop):
    message_id = shop.dispatch(Ship(1))
    [row] = shop.bus.store.rows()
    shop.bus.store.commit([[Delete(row.id, row.token)]])
    assert standing(shop, message_id) == (
        "Outcome unknown: the store no longer has it, and no outcome was recorded"
    )


def test_a_lapsed_lease_is_not_shown_as_running(shop):
    message_id = shop.dispatch(Ship(1))
    shop.bus.store.claim("shipping", 1, "w1", lease=30)
    assert standing(shop, message_id) == "Taken by worker w1"
    shop.skew = 60
    assert standing(shop, message_id) == "Outcome unknown: worker w1 went silent while holding it"


def test_a_dead_letter_is_complete_and_redacted_without_traces(untraced_shop):
    [message_id] = untraced_shop.dead(note="by the bank")
    view = untraced_shop.operations.message(message_id)
    assert not view.traced
    assert view.payload == {
        "order": 0,
        "note": "by the bank",
        "password": "[redacted]",
        "voucher": "[redacted]",
    }
    assert view.attempts[0].failures[0].message.startswith("declined by the bank")
    assert kinds(view) == ["queued", "running", "dead"]
    assert MARKER.encode() not in to_json(view)


def test_a_large_stored_payload_is_redacted_before_it_is_cut(untraced_shop):
    view = untraced_shop.operations.message(untraced_shop.dispatch(Charge(1, f"{MARKER}-marked " * 100_000)))
    assert view.payload_truncated
    assert view.payload_size > 2_000_000
    assert len(to_json(view)) < 100_000
    assert MARKER.encode() not in to_json(view)


@pytest.mark.parametrize("damage", [{"headers": b"\xff"}, {"body": b"\xff not JSON"}])
def test_a_damaged_row_is_shown_without_its_secrets(untraced_shop, damage):
    [message_id] = untraced_shop.dead()
    [row] = untraced_shop.bus.store.rows()
    untraced_shop.bus.store.commit([[moved(row, **damage)]])
    view = untraced_shop.operations.message(message_id)
    assert view.death == 1
    assert MARKER.encode() not in to_json(view)
    assert untraced_shop.operations.dead_letters().total == 1


@pytest.mark.parametrize("paste", ["{}", " {} \r\n", '"{}",', "`{}`.", "\ufeff{}\u200b", "\u00a0{}"])
def test_ids_are_taken_as_pasted(shop, paste):
    message_id = shop.dispatch(Ship(1))
    assert shop.operations.message(paste.format(message_id.upper())).summary.id == message_id


def test_an_unknown_id_is_none_only_when_both_sources_say_so(shop):
    shop.dead()
    assert shop.operations.message("0" * 24) is None
    shop.damage("traces")
    with pytest.raises(StoreError, match=r"traces\.db"):
        shop.operations.message("0" * 24)


@pytest.mark.parametrize(("file", "source"), [("traces", "The traces"), ("bus", "The store")])
@on_stores("sqlite")
def test_views_stay_useful_and_say_what_is_missing(shop, file, source):
    [message_id] = shop.dead()
    shop.damage(file)
    operations = shop.operations
    views = [
        operations.message(message_id),
        operations.messages(),
        operations.dead_letters(),
        operations.stats(),
    ]
    for view in views:
        [sentence] = view.missing
        assert sentence.startswith(f"{source} cannot be reached")
    assert views[0].attempts[0].failures[0].type == "ValueError"
    assert [(item.id, item.state) for item in views[1].items] == [(message_id, "dead")]
    assert [(item.id, item.death) for item in views[2].items] == [(message_id, 1)]
    assert views[3].dead == 1


def test_stats_come_from_the_store(untraced_shop):
    untraced_shop.dead(2)
    untraced_shop.bus.dispatch_many([Ship(1), Ship(2), Ship(3)])
    untraced_shop.bus.dispatch(Ship(4), delay=600)
    untraced_shop.bus.store.claim("shipping", 1, "w1", lease=300)
    untraced_shop.skew = 100
    stats = untraced_shop.operations.stats()
    assert [(q.name, q.queued, q.delayed, q.running, q.dead) for q in stats.queues] == [
        ("payments", 0, 0, 0, 2),
        ("shipping", 2, 1, 1, 0),
    ]
    assert stats.queues[1].oldest_wait == pytest.approx(100, abs=20)
    assert stats.dead == 2
