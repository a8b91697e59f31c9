from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from buslens.bus.errors import Conflict
from buslens.operations import InputError, NotFound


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


def test_an_undone_removal_keeps_its_time_of_death_and_its_place(shop):
    older, newer = shop.dead(2)
    died_at = shop.operations.dead_letters().items[1].died_at
    shop.skew += 3600
    shop.operations.remove(older, actor="ops")
    shop.operations.restore(older, actor="ops")
    letters = shop.operations.dead_letters().items
    assert [each.id for each in letters] == [newer, older]
    assert letters[1].died_at == pytest.approx(died_at, abs=60)


@pytest.mark.parametrize(
    "pasted",
    [
        "\ufeff“{}”\n",
        "id={}",
        '"id": "{}",',
        "#{}",
        "https://ops.example.com/bus/messages/{}",
        "<http://localhost:8000/messages/{}/edit#top>",
    ],
)
def test_an_id_is_read_as_it_was_pasted(shop, pasted):
    [message_id] = shop.dead()
    shop.operations.retry(pasted.format(message_id), actor="ops")
    assert shop.state(message_id) == "queued"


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
