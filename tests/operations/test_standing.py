import re
import sqlite3
from contextlib import closing, contextmanager, suppress

import pytest

from buslens.bus import Chain, CircuitBreaker, ConcurrencyLimit, Deduplicate, RateLimit, Retry, RetryAfter
from buslens.bus.controls.pauses import pause, pause_key
from buslens.bus.errors import Conflict
from buslens.bus.signals import WorkerStatus
from buslens.bus.stores.contract import Renew
from buslens.bus.workers.recovery import ENDED, Recovery
from buslens.bus.workers.roster import report
from buslens.operations import InputError, NotFound, audit
from buslens.operations.message_actions import act_on_message
from support.message_states import Apologise, Render, studio

__all__ = ["studio"]


def by_tenant(message):
    return message.tenant


def staff(studio):
    """A burst worker has gone by the time that a test looks, so this reports one that has not."""
    now = studio.clock()
    studio.bus.store.commit([[report(WorkerStatus("w", "host", 1, ("media",), 1, now, now, 0, (), 0))]])


def kinds(view):
    return [segment.kind for segment in view.timeline]


@contextmanager
def transaction(studio):
    with closing(sqlite3.connect("app.db")) as connection, studio.bus.transaction(connection):
        yield


def test_a_throttled_message_gives_its_limit_key_place_and_start(studio):
    studio.route(limits=[RateLimit("podcast-api", 10, per=60, key=by_tenant)])
    last = studio.bus.dispatch_many(map(Render, range(351)))[-1].id
    studio.work()
    assert (
        studio.standing(last) == "Throttled by podcast-api for acme: 340 ahead, but media has no live worker"
    )
    staff(studio)
    view = studio.view(last)
    assert view.standing == "Throttled by podcast-api for acme: 340 ahead, starts in about 35 min"
    assert (view.summary.state, kinds(view)) == ("throttled", ["queued", "throttled"])
    assert studio.operations.messages().items[0].reason == "waiting under podcast-api for acme"

    pause_key(studio.bus.store, view.holdups.throttle.key, actor="ana")
    assert studio.standing(last) == "Paused with podcast-api for acme by ana: 340 ahead once it is resumed"


def test_a_key_that_a_handler_has_paused(studio):
    limit = RateLimit("api", 100, per=1)
    studio.route(limits=[limit])
    studio.fail(0, RetryAfter(600, pause=limit))
    studio.send(1)
    studio.work()
    waiting = studio.bus.dispatch(Render(1)).id
    studio.work()
    staff(studio)
    assert studio.standing(waiting) == (
        "Throttled by api, which a handler has paused: 1 ahead, starts in about 10 min"
    )


def test_a_full_concurrency_limit(studio):
    studio.route(limits=[ConcurrencyLimit("encoders", 1, key=by_tenant)])
    *_, last = studio.send(3)
    seen = []
    studio.during[0] = lambda: seen.append(studio.standing(last))
    studio.work()
    assert seen == ["Waiting for a slot of encoders for acme, 1 of 1 in use: 1 ahead"]


def test_an_open_breaker(studio):
    studio.route(limits=[CircuitBreaker("codec", failures=1, cooldown=600)])
    studio.fail(0)
    studio.send(1)
    studio.work()
    waiting = studio.bus.dispatch(Render(1)).id
    studio.work()
    staff(studio)
    assert studio.standing(waiting) == (
        "Stopped by the open breaker codec after 1 failure: first in line, next trial in 10 min"
    )


def test_a_duplicate_names_its_original_and_a_retried_one_waits_for_it(studio):
    studio.route(limits=[Deduplicate("same")])
    studio.fail(0)
    [dead] = studio.send(1)
    studio.work()
    original, duplicate = (studio.bus.dispatch(Render(0), delay=600).id for _ in range(2))
    assert studio.standing(duplicate) == f"Discarded: it duplicates {original} under same"
    studio.operations.retry(dead, actor="ana")
    studio.work()
    staff(studio)
    assert studio.standing(dead) == "Waiting for its duplicate under same to end: first in line"


@pytest.mark.parametrize(
    ("target", "name", "queued", "delayed"),
    [
        ("queue", "media", "which ana has paused", "media"),
        ("type", "support.message_states.Render", "but ana has paused every Render", "every Render"),
    ],
)
def test_a_pause_is_named_with_its_operator(studio, target, name, queued, delayed):
    studio.route()
    pause(studio.bus.store, target, name, actor="ana")
    [due], [later] = studio.send(1), studio.send(1, delay=600)
    studio.work()
    assert studio.standing(due) == f"Queued on media, {queued}"
    assert studio.standing(later) == f"Delayed: due on media in 10 min, but ana has paused {delayed}"


def test_a_held_message_says_for_what_and_a_rollback_discards_it(studio):
    studio.route()
    with transaction(studio):
        [kept] = studio.send(1)
        view = studio.view(kept)
        assert (view.standing, kinds(view)) == ("Held until its transaction commits", ["held"])
    studio.work()
    assert kinds(studio.view(kept)) == ["held", "queued", "running"]
    with suppress(LookupError), transaction(studio):
        [lost] = studio.send(1)
        raise LookupError
    view = studio.view(lost)
    assert (view.standing, kinds(view)) == ("Discarded: its transaction rolled back", ["held"])


def test_a_message_held_for_a_handler_that_fails_is_discarded(studio):
    studio.route()
    seen = []

    def dispatch_then_fail():
        held = studio.bus.dispatch(Apologise(9), after_current=True).id
        seen.extend([held, studio.standing(held)])
        raise ValueError

    studio.during[0] = dispatch_then_fail
    studio.send(1)
    studio.work()
    assert re.fullmatch("Held until .*render succeeds", seen[1])
    assert studio.standing(seen[0]) == "Discarded: the handler that dispatched it failed"


def test_a_message_whose_worker_was_lost_is_a_suspect(studio):
    studio.route()
    [suspect] = studio.send(1)
    store = studio.bus.store
    store.claim("media", 1, "gone", 60)
    store.commit([[Renew("gone", ENDED)]])
    store.commit([each.changes for each in Recovery(studio.bus, "other", ["media"], 60).sweep()])
    staff(studio)
    assert studio.standing(suspect) == "Suspect after losing 1 worker: it will run alone"


def test_attempts_on_the_sync_transport_wait_on_no_queue(studio):
    studio.route(transport="hooks", retry=Retry(max_retries=1))
    seen = []

    def look_then_fail():
        studio.collector.flush()
        seen.append(studio.view(studio.operations.messages().items[0].id).standing)
        raise ValueError

    studio.during[0] = look_then_fail
    view = studio.view(*studio.send(1))
    assert ["in its caller, through hooks" in sentence for sentence in seen] == [True, True]
    assert view.standing.startswith("Dead after 2 attempts in its caller, through hooks: ")
    assert kinds(view) == ["running", "running", "dead"]


def test_a_dead_step_says_whether_its_on_error_has_run(studio):
    studio.route()
    studio.fail(1)
    studio.bus.dispatch(Chain(Render(0), Render(1), Render(2), on_error=Apologise(9)))
    studio.work()
    [dead] = (row.id for row in studio.bus.store.rows(state="dead"))
    resuming = "Step 2 of 3 in a chain. Resuming runs it again, then the 1 step after it."
    assert studio.view(dead).chain_role == f"{resuming} Its on_error, Apologise, is waiting to run."
    studio.work("mail")
    view = studio.view(dead)
    assert view.chain_role == f"{resuming} Its on_error, Apologise, has already run."
    assert studio.view(view.chain.on_error_message.id).chain_role == (
        "Sent as the on_error of a chain whose step 2, Render, failed with ValueError."
    )


def test_cancel_undo_and_run_now_are_on_the_timeline_and_the_record(studio):
    studio.route()
    [message] = studio.send(1, delay=3600)

    def act(action, **options):
        return act_on_message(studio.operations, f" {message.upper()} ", action, actor="ana", **options)

    view = act("cancel", reason=" wrong\nshow ")
    assert (view.standing, kinds(view)) == ("Discarded: cancelled by ana, “wrong show”", ["delayed"])
    with pytest.raises(Conflict, match=r"is not waiting, so nothing changed\. Discarded: cancelled"):
        act("hasten")
    assert act("uncancel").summary.state == "delayed"
    with pytest.raises(InputError, match="Keep it to 500"):
        act("hasten", reason="x" * 501)
    assert act("hasten").summary.state == "queued"
    studio.work()

    view = studio.view(message)
    assert kinds(view) == ["delayed", "cancelled", "delayed", "queued", "running"]
    assert [each.deed for each in view.operator_actions] == [
        "Cancelled",
        "Cancelling undone",
        "Brought forward",
    ]
    assert [(each.action, each.reason) for each in audit.entries(studio.bus.store).items] == [
        ("brought forward", None),
        ("undid the cancelling of", None),
        ("cancelled", "wrong show"),
    ]
    with pytest.raises(NotFound):
        act_on_message(studio.operations, "nothing", "cancel", actor="ana")
