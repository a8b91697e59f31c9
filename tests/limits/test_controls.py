import pytest

from buslens.bus import Deduplicate, RateLimit
from buslens.bus.controls import dead_letters
from buslens.bus.controls.pauses import Pauses, pause, pause_key, resume, resume_key
from buslens.bus.controls.waiting import cancel_rows, hasten_rows
from buslens.bus.errors import Conflict
from buslens.bus.limits.inspection import find_key, place_in_line
from support.buses import stored
from support.calls import Call, Unlimited, after, by_tenant, calls


def test_a_paused_queue_starts_nothing_until_it_is_resumed(bus, harness):
    calls(bus, RateLimit("api", 1, per=60))
    bus.dispatch_many([Call(1), Call(2)])
    after(harness, 0, bus)
    pause(bus.store, "queue", "default", actor="test")
    bus.dispatch(Unlimited(3))
    assert after(harness, 60, bus) == []
    resume(bus.store, "queue", "default")
    assert sorted(after(harness, 0, bus)) == [2, 3]
    with pytest.raises(Conflict, match="not paused"):
        resume(bus.store, "queue", "default")


@pytest.mark.parametrize("limits", [[], [RateLimit("api", 1000, per=60)]])
def test_a_paused_type_holds_up_no_other_and_keeps_its_order(bus, harness, limits):
    calls(bus, *limits)
    first, *_ = bus.dispatch_many(map(Call, range(1500 if limits else 1)))
    after(harness, 0, bus)
    pause(bus.store, "type", first.type, actor="test")
    bus.dispatch_many([*map(Call, range(1500, 1800)), Unlimited(-1)])
    assert after(harness, 60, bus) == [-1]
    resume(bus.store, "type", first.type)
    assert after(harness, 0, bus) == list(range(1000 if limits else 1500, 1800))
    assert Pauses.read(bus.store).stored == []


def test_a_paused_key_stays_paused_while_idle(bus, harness):
    calls(bus, RateLimit("api", 10, per=60, key=by_tenant))
    bus.dispatch(Call(1))
    after(harness, 0, bus)
    key = find_key(bus.store, "api", "acme").key
    pause_key(bus.store, key, actor="test")
    after(harness, 86400, bus)
    bus.dispatch_many([Call(2), Call(3, "other")])
    assert after(harness, 0, bus) == [3]
    assert place_in_line(bus.store, stored(bus)[0]).expected_at is None
    resume_key(bus.store, key)
    assert after(harness, 0, bus) == [2]


def test_cancelling_corrects_the_backlog_and_can_be_undone(bus, harness):
    calls(bus, RateLimit("api", 1, per=60, key=by_tenant))
    bus.dispatch_many(map(Call, range(5)))
    after(harness, 0, bus)
    seen = stored(bus)[:2]
    cancelled = cancel_rows(bus, seen, actor="test")
    assert (len(cancelled), cancel_rows(bus, seen, actor="test")) == (2, [])
    assert find_key(bus.store, "api", "acme").waiting == 2
    dead_letters.restore(bus, cancelled[1], actor="test")
    after(harness, 0, bus)
    assert [after(harness, 60, bus) for _ in range(4)] == [[2], [3], [4], []]


def test_cancelling_frees_a_deduplication_key(bus):
    calls(bus, Deduplicate("same"))
    bus.dispatch(Call(1))
    cancel_rows(bus, stored(bus), actor="test")
    assert not bus.dispatch(Call(1)).duplicate


def test_run_now_ends_a_delay_but_not_a_limit(bus, harness):
    calls(bus, RateLimit("api", 1, per=60))
    bus.dispatch_many(map(Call, range(4)))
    bus.dispatch(Unlimited(9), delay=3600)
    after(harness, 0, bus)
    hasten_rows(bus, stored(bus)[-2:], actor="test")
    assert [after(harness, seconds, bus) for seconds in (0, 60, 60)] == [[9], [3], [1]]


@pytest.mark.parametrize("is_paused", [False, True])
def test_run_now_puts_a_delayed_message_ahead_of_those_that_already_wait(bus, harness, is_paused):
    calls(bus, *([] if is_paused else [RateLimit("api", 1, per=60)]))
    late = bus.dispatch(Call(9), delay=3600)
    if is_paused:
        pause(bus.store, "type", late.type, actor="test")
    bus.dispatch_many(map(Call, range(3)))
    after(harness, 0, bus)
    after(harness, 10, bus)
    hasten_rows(bus, bus.store.rows(ids=[late.id]), actor="test")
    assert after(harness, 0, bus) == []
    if is_paused:
        resume(bus.store, "type", late.type)
    assert after(harness, 60, bus)[0] == 9
