import pytest

from buslens.bus.diagnostics.failure import Failure
from support.stories import NOON, lifecycle


@pytest.fixture
def filled(archive):
    archive.store(
        lifecycle(
            {"n": n, "city": ["Oslo", "São Paulo"][n % 2]},
            at=NOON - 9000 + n,
            duration=n / 1000,
            state="dead" if n % 10 == 0 else "succeeded",
        )
        for n in range(9000)
    )
    archive.add(
        {"invoice": {"id": 7}, "password": "x"},
        type="billing.Refund",
        queue="billing",
        state="dead",
        error=Failure("http.Timeout", "slow"),
    )
    return archive


@pytest.mark.parametrize("query", ["", "oslo", "-state:dead since:1h", "until:2h duration:>0.5s", "nothing"])
def test_counts_and_ids_agree_with_paging(filled, query):
    paged = filled.find(query)
    assert filled.traces.count(query) == sum(filled.traces.state_counts(query).values()) == len(paged)
    assert sorted(filled.traces.ids(query)) == sorted(paged)


def test_changes_are_given_once(filled):
    _, cursor = filled.traces.changes(None)
    wanted = filled.add({"city": "Oslo"})
    filled.add({"city": "Bergen"})
    changed, cursor = filled.traces.changes(cursor, "oslo")
    assert ([each.id for each in changed], filled.traces.changes(cursor)[0]) == ([wanted], [])


def test_completions_are_real_names_and_values_that_find_something(filled):
    for typed, offered in {
        "ty": ["type:"],
        "oslo -TYPE:re": ["oslo -TYPE:Refund"],
        "state:dead,suc": ["state:dead,succeeded"],
        "queue:": ["queue:billing", "queue:orders"],
        "handler:": ["handler:ship"],
        "error:tim": ["error:Timeout"],
        "type:Refund payload.": ["type:Refund payload.invoice.id:", "type:Refund payload.password:"],
        "payload.city:sao": ['payload.city:"São Paulo"'],
        "payload.password:": [],
        '"unclosed quote': [],
        "nonsense:x \ud800": [],
    }.items():
        assert [each.text for each in filled.traces.complete(typed)] == offered, typed
    assert filled.find('payload.city:"São Paulo"')
