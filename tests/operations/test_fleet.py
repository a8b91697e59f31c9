import pytest
from msgspec.structs import replace

from buslens.bus import CircuitBreaker, RateLimit
from buslens.bus.errors import Conflict
from buslens.bus.workers import roster
from buslens.operations import InputError, audit
from buslens.operations.attention.rules import attention
from buslens.operations.documents import to_json
from buslens.operations.limits import limit_list
from buslens.operations.pausing import Target, set_paused
from buslens.operations.workers import stop_worker, worker_list
from support.message_states import Render, studio

__all__ = ["studio"]


def by_tenant(message):
    return message.tenant


def keys(studio, **options):
    [limit] = limit_list(studio.operations.sources(), **options).items
    return limit.keys


def switch(studio, paused, **target):
    return set_paused(studio.operations, Target(**target), paused, actor="ops").subject


def findings(studio):
    studio.collector.flush()
    found = attention(studio.operations.sources(), studio.operations.stats()).findings
    return {finding.rule: finding.text for finding in found}


def revive_worker(studio, **changes):
    """The roster's latest worker, as if it had just beaten."""
    [worker, *_] = roster.known_workers(studio.bus.store)
    studio.bus.store.commit(
        [[roster.report(replace(worker, **{"stop_reason": None, "at": studio.clock()} | changes))]]
    )
    return worker.id


def test_keys_come_largest_backlog_first_with_their_figures(studio):
    studio.route(limits=[RateLimit("api", 2, per=60, key=by_tenant)])
    studio.bus.dispatch_many(
        [Render(n, tenant) for tenant, count in (("few", 1), ("noisy", 9), ("some", 4)) for n in range(count)]
    )
    studio.work()
    noisy, some, few = keys(studio)
    assert [(key.label, key.used, key.waiting) for key in (noisy, some, few)] == [
        ("noisy", 2, 7),
        ("some", 2, 2),
        ("few", 1, 0),
    ]
    assert noisy.drains_in == pytest.approx(240, abs=5)
    assert noisy.next_free_at - studio.clock() == pytest.approx(60, abs=5)
    assert (sum(noisy.admitted_history), noisy.waiting_history[-1]) == (2, 7)
    studio.collector.flush()
    assert studio.collector.traces.count(f"key:{noisy.digest} state:throttled") == 7
    assert studio.collector.traces.count("limit:API key:Some") == 4

    first = limit_list(studio.operations.sources(), name="API", count=2).items[0]
    assert [key.label for key in keys(studio, name="api", cursor=first.next)] == ["few"]
    assert [key.label for key in keys(studio, key=" some ")] == ["some"]
    assert keys(studio, key="caf\udce9") == []
    with pytest.raises(InputError, match="not a cursor"):
        keys(studio, name="api", cursor="x")


def test_a_secret_key_is_found_and_paused_without_being_shown(studio):
    secret = "sk4Fj29dKq01LmZp83XwTn56"
    studio.route(limits=[RateLimit("api", 1, per=60, key=by_tenant)])
    studio.bus.dispatch_many([Render(n, secret) for n in range(3)])
    studio.work()
    assert switch(studio, True, key=secret).startswith("api for [redacted]")
    [key] = keys(studio, key=secret)
    assert (key.paused_by, key.next_free_at, key.drains_in) == ("ops", None, None)
    assert secret not in to_json([key, audit.entries(studio.bus.store), findings(studio)]).decode()
    switch(studio, False, query=f"key:{key.digest}")
    with pytest.raises(Conflict, match="not paused"):
        switch(studio, False, key=secret)


@pytest.mark.parametrize(
    "target",
    [
        {"queue": " MEDIA"},
        {"queue": "\ufeff“media”\u200b"},
        {"type": "render"},
        {"type": "`Render`"},
        {"query": "Type: Render"},
    ],
)
def test_a_pause_holds_messages_until_it_is_lifted(studio, target):
    studio.route()
    [message] = studio.send(1)
    switch(studio, True, dry_run=True, **target)
    assert studio.operations.stats().pauses == []
    with pytest.raises(Conflict, match="not paused"):
        switch(studio, False, dry_run=True, **target)
    switch(studio, True, **target)
    studio.work()
    assert "ops has paused" in studio.standing(message)
    assert findings(studio).keys() == {"paused"}
    switch(studio, False, **target)
    studio.work()
    assert studio.standing(message).startswith("Succeeded")


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ({}, "exactly one"),
        ({"queue": "media", "type": "Render"}, "exactly one"),
        ({"queue": "meida"}, "Did you mean media"),
        ({"key": "acme"}, "No limit has this key"),
        ({"query": "timeout"}, "cancel them"),
        ({"query": "queue:media*"}, "cancel them"),
    ],
)
def test_a_pause_of_nothing_is_refused(studio, target, complaint):
    studio.route()
    studio.send(1)
    with pytest.raises(InputError, match=complaint):
        switch(studio, True, **target)


def test_workers_are_live_stopping_lost_or_stopped(studio):
    studio.route()
    studio.work()

    def health():
        return [worker.health for worker in worker_list(studio.operations.sources()).items]

    assert health() == ["stopped"]
    worker = revive_worker(studio)
    assert health() == ["live"]
    stop_worker(studio.bus.store, f" {worker.upper()}", actor="ops")
    assert health() == ["stopping"]
    studio.clock.ahead += 20
    assert (health(), findings(studio)["lost"]) == (["lost"], "1 worker lost in the last 15 min")


def test_a_queue_needs_attention_when_it_is_unserved_growing_or_late(studio):
    studio.route()
    studio.work()
    assert findings(studio) == {}
    studio.send(30)
    assert findings(studio) == {"no-worker": "media has 30 messages waiting and no live worker"}
    studio.clock.ahead += 30
    revive_worker(studio)
    assert findings(studio) == {"growing": "The backlog of media is growing: 30 queued"}
    stats = studio.operations.stats()
    flood = replace(stats, queues=[replace(stats.queues[0], rate_in=1500.0, rate_out=0.5)])
    [finding] = attention(studio.operations.sources(), flood).findings
    assert finding.cure == "They arrive at 1.5k/s, and leave at 30/min."
    studio.clock.ahead += 330
    revive_worker(studio)
    assert findings(studio) == {
        "late": "media is 6 min behind, with 30 queued",
        "untraced": "No traces arrive from 1 live worker",
    }


def test_failures_are_news_for_a_while_and_an_open_breaker_is_named(studio):
    studio.route(limits=[CircuitBreaker("codec", failures=2, cooldown=7200, key=by_tenant)])
    for n in range(3):
        studio.fail(n)
    studio.send(3)
    studio.work()
    revive_worker(studio)
    assert findings(studio) == {
        "failures": "New failure: ValueError in Render",
        "breaker": "The breaker codec for acme is open, with 1 waiting",
    }
    studio.clock.ahead += 1000
    assert findings(studio)["dead"] == "2 dead letters to look at"


def test_a_paused_key_is_named_however_many_have_a_larger_backlog(studio):
    studio.route(limits=[RateLimit("api", 1, per=60, key=by_tenant)])
    busy = [f"busy{number}" for number in range(12)]
    studio.bus.dispatch_many([Render(0, "quiet"), *(Render(n, tenant) for tenant in busy for n in range(3))])
    studio.work()
    switch(studio, True, key="quiet")
    assert findings(studio)["paused"] == "api for quiet is paused, with 0 waiting"
    for tenant in busy:
        switch(studio, True, key=tenant)
    assert findings(studio)["held"] == "3 more keys of api open or paused"


@pytest.mark.parametrize("target", [{"queue": "hooks"}, {"type": "Render"}])
@pytest.mark.parametrize("traced", [True, False])
def test_a_pause_that_would_not_hold_a_sync_transport_is_refused(studio, target, traced):
    studio.route(transport="hooks")
    if not traced:
        studio.collector.close()
        studio.fail(0)
    studio.send(1)
    studio.collector.flush()
    with pytest.raises(Conflict, match="run in their callers"):
        switch(studio, True, **target)
    assert studio.operations.stats().pauses == []
