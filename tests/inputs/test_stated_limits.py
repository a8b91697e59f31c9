"""Each stated limit: what is at it works, and what is past it is refused by name."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from buslens.bus import Chain, ConfigurationError, EncodingError
from buslens.bus.messages.codec import MAX_BODY
from buslens.bus.messages.headers import Headers, encode_headers
from buslens.bus.messages.nesting import MAX_NESTING, is_too_deep
from buslens.bus.stores.contract import Insert, Row
from buslens.operations import InputError
from buslens.operations.failures.editing import Editor
from support.depot import ShipOrder, depot

__all__ = ["depot"]


def details(depth):
    """Makes a body of this depth, with the message's own level."""
    inner = {"password": "zq-deep"}
    for _ in range(depth - 2):
        inner = {"a": inner}
    return inner


def depth_of(data):
    parts = data.values() if isinstance(data, dict) else data
    return 1 + max(map(depth_of, parts), default=0) if isinstance(data, dict | list) else 0


def test_a_body_at_the_nesting_limit_runs_shows_and_is_edited(depot):
    [dead] = depot.dead_letters(details=details(MAX_NESTING))
    client = TestClient(depot.dashboard(auth=lambda request: True))
    for path in (f"/messages/{dead}", f"/messages/{dead}/edit", f"/api/messages/{dead}"):
        response = client.get(path)
        assert (response.status_code, "zq-deep" in response.text) == (200, False)
    editor, depot.error = Editor(depot.operations, dead), None
    editor.retry(editor.draft().payload.replace("[redacted]", "new"), actor="ops", reason="Rotated")
    depot.work()
    assert depot.state_of(dead) == "succeeded"


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 5000, 20_000])
def test_deeper_nesting_is_refused_at_dispatch_by_workers_and_in_the_edit_box(depot, depth):
    with pytest.raises(EncodingError, match="over the limit of 100 levels"):
        depot.dispatch(details=details(depth))

    body = b'{"order": 1, "details": {"a": %b%b}}' % (b"[" * (depth - 2), b"]" * (depth - 2))
    headers = encode_headers(Headers("support.depot.ShipOrder", time.time()))
    depot.bus.store.commit([[Insert(Row("a" * 24, "shipping", headers, body, time.time()))]])
    [shallow] = depot.dead_letters()
    assert "over the limit of 100 levels" in depot.operations.message("a" * 24).summary.error_message
    assert depot.bus.store.rows(ids=["a" * 24], state="dead", bodies=True)[0].body == body
    client = TestClient(depot.dashboard(auth=lambda request: True))
    for path in ("/messages", f"/messages/{'a' * 24}", f"/api/messages/{'a' * 24}"):
        assert client.get(path).status_code == 200, path

    with pytest.raises(InputError, match="over the limit of 100 levels"):
        Editor(depot.operations, "a" * 24)
    with pytest.raises(InputError, match="over the limit of 100 levels"):
        Editor(depot.operations, shallow).preview(body)


tricky = st.text('[]{}"\\a', max_size=8)


@given(
    st.recursive(tricky, lambda inner: st.lists(inner) | st.dictionaries(tricky, inner), max_leaves=8),
    st.sampled_from([0, 1]),
)
def test_brackets_in_text_do_not_count_as_nesting(data, over):
    levels = MAX_NESTING + over - depth_of(data)
    assert is_too_deep(("[" * levels + json.dumps(data) + "]" * levels).encode()) == bool(over)


def test_an_oversized_body_is_refused_and_recorded_without_being_read_again(depot):
    with pytest.raises(EncodingError, match="over the limit of 16 MiB"):
        depot.dispatch(details={"text": "x" * MAX_BODY})
    depot.collector.flush()
    [refused] = depot.operations.messages().items
    assert (refused.state, depot.operations.message(refused.id).payload) == ("discarded", None)
    assert depot.state_of(depot.dispatch()) == "queued"


def test_a_chain_past_its_limit_is_refused():
    with pytest.raises(ConfigurationError, match="at most 100,000 steps"):
        Chain(*[ShipOrder(1)] * 100_001)
