from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from buslens.bus.errors import Conflict
from buslens.bus.workers import Worker, WorkerOptions
from buslens.operations import InputError, NotFound, dead_letters
from buslens.operations.model import BulkOutcome


def test_concurrent_retries_run_it_once(shop):
    [message_id] = shop.dead()
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(shop.operations.retry, message_id, actor="ops") for _ in range(8)]
    assert Counter(type(each.exception()) for each in tries) == {Conflict: 7, type(None): 1}
    shop.broken = False
    shop.work()
    assert shop.charged == [0, 0]


def test_an_action_names_the_death_that_it_saw(shop):
    [message_id] = shop.dead()
    shop.operations.retry(message_id, actor="ops", death=1)
    shop.work()
    for action in (shop.operations.retry, shop.operations.remove):
        with pytest.raises(Conflict, match="failed again"):
            action(message_id, actor="ops", death=1)
    assert shop.operations.dead_letters().items[0].death == 2


def test_an_action_is_in_the_story_at_once(untraced_shop):
    [message_id] = untraced_shop.dead()
    untraced_shop.operations.retry(message_id, actor="night-shift")
    view = untraced_shop.operations.message(message_id)
    assert [event.detail["actor"] for event in view.events if event.kind == "operator_retried"] == [
        "night-shift"
    ]
    assert (view.summary.state, view.payload["order"], len(view.attempts)) == ("queued", 0, 1)


def test_a_finished_message_conflicts_and_an_unheard_of_one_is_not_found(shop):
    shop.broken = False
    [succeeded] = shop.dead()
    with pytest.raises(Conflict):
        shop.operations.retry(succeeded, actor="ops")
    with pytest.raises(NotFound):
        shop.operations.retry("f" * 24, actor="ops")


def test_a_selection_covers_the_set_as_it_was(shop):
    again, removed, untouched = shop.dead(3)
    selection = shop.operations.select_dead()
    shop.operations.retry(again, actor="ops")
    shop.operations.remove(removed, actor="ops")
    [later] = shop.dead()
    assert shop.operations.retry_selection(selection, actor="ops") == BulkOutcome(moved=1, skipped=2)
    states = [shop.state(each) for each in (again, removed, untouched, later)]
    assert states == ["dead", "discarded", "queued", "dead"]


def test_retry_all_tries_each_once_while_they_fail_again(shop, monkeypatch):
    monkeypatch.setattr(dead_letters, "BATCH", 7)
    shop.dead(200)
    worker = Worker(shop.bus, WorkerOptions())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(worker.run)
        try:
            outcome = shop.operations.retry_selection(shop.operations.select_dead(), actor="ops")
        finally:
            worker.stop()
    shop.work()
    assert outcome == BulkOutcome(moved=200, skipped=0)
    assert Counter(shop.charged) == dict.fromkeys(range(200), 2)


@pytest.mark.parametrize("application", ["shop", "untraced_shop"])
def test_a_query_selects_every_match_even_without_traces(application, request, monkeypatch):
    monkeypatch.setattr(dead_letters, "BATCH", 4)
    shop = request.getfixturevalue(application)
    wanted = shop.dead(9, note="overdraft")
    shop.dead(3, note="expired")
    selection = shop.operations.select_dead("overdraft")
    assert selection.deaths == dict.fromkeys(wanted, 1)
    assert shop.operations.remove_selection(selection, actor="ops").moved == 9
    assert shop.operations.dead_letters().total == 3
    assert shop.operations.restore_selection(selection, actor="ops").moved == 9


def test_a_query_for_another_state_selects_nothing(shop):
    shop.dead(2)
    assert len(shop.operations.select_dead("state:succeeded")) == 0


def test_paging_lists_each_dead_letter_once(untraced_shop):
    ids = untraced_shop.dead(10)
    first = untraced_shop.operations.dead_letters(limit=5)
    untraced_shop.dead()
    second = untraced_shop.operations.dead_letters(first.next, 5)
    assert [item.id for item in first.items + second.items] == ids[::-1]
    assert (first.total, second.next) == (10, None)


@pytest.mark.parametrize("cursor", ["abc", "nan_1", "1.0_" + "9" * 19, "1.0"])
def test_a_made_up_cursor_is_refused(shop, cursor):
    with pytest.raises(InputError, match="not a cursor"):
        shop.operations.dead_letters(cursor)


@pytest.mark.parametrize("query", ['""', "-", "!!!", "\u200b"])
def test_a_query_with_nothing_to_search_for_does_not_select_everything(shop, query):
    shop.dead()
    with pytest.raises(InputError, match="no word or field"):
        shop.operations.select_dead(query)
