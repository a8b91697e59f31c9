import json
import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import pytest
from msgspec.structs import replace

from buslens.bus import Retry, Secret
from buslens.bus.diagnostics.failure import Failure, Frame
from buslens.bus.errors import Conflict
from buslens.collector.fingerprint import fingerprint
from buslens.operations import InputError, NotFound, audit
from buslens.operations.documents import to_json
from buslens.operations.failures.assignments import with_assignments
from buslens.operations.failures.contrast import differences
from buslens.operations.failures.editing import Editor
from buslens.operations.failures.groups import group_list, group_view, set_note
from support.shop import MARKER, Charge, Ship


def groups(shop):
    shop.collector.flush()
    return group_list(shop.operations.sources()).items


def test_a_cause_survives_deploys_and_ignores_values():
    frame = Frame("/releases/41/shop/pay.py", 10, "charge", in_app=True)
    failure = Failure("ValueError", "order 1", (frame, Frame("/lib/http.py", 3, "send")))
    same = Failure("ValueError", "order 2", (replace(frame, file="/releases/42/shop/pay.py", line=14),))
    others = replace(failure, type="KeyError"), replace(failure, frames=(replace(frame, function="refund"),))
    assert fingerprint("Charge", [failure]) == fingerprint("Charge", [same])
    assert len({fingerprint("Charge", [each]) for each in (failure, *others)}) == 3
    assert fingerprint("Charge", [Failure("WorkerLost", "")]) != fingerprint(
        "Ship", [Failure("WorkerLost", "")]
    )


def test_groups_count_their_dead_letters_and_outlive_the_traces(shop):
    first, *_ = shop.dead(4)
    shop.dispatch(Ship(1))
    for _ in range(4):
        shop.work()
        shop.skew += 3600
    before = {group.id: (group.latest.error_type, group.count, sum(group.deaths)) for group in groups(shop)}
    assert list(before.values()) == [("ConnectionError", 1, 1), ("ValueError", 4, 4)]
    declined = list(before)[1]
    set_note(
        shop.bus.store,
        shop.operations.sources(),
        f" {declined.upper()} ",
        " Safe to retry.\r\nAsk payments. ",
        actor="ops",
    )

    shop.delete("traces")
    shop.operations.attach()
    shop.collector.catch_up()
    shop.operations.remove(first, actor="ops")
    after = {group.id: (group.count, group.note and group.note.text) for group in groups(shop)}
    assert after == {next(iter(before)): (1, None), declined: (3, "Safe to retry.\nAsk payments.")}
    assert MARKER not in to_json(group_view(shop.operations.sources(), declined)).decode()


@dataclass
class Renew:
    listener: int
    currency: str
    plan: str


def renewals(shop, fails, count=200):
    choose = random.Random(count).choice
    shop.fails = fails
    shop.bus.dispatch_many(Renew(n, choose(["EUR", "USD", "GBP", "JPY"]), choose("ab")) for n in range(count))
    shop.work()


@pytest.fixture
def billing(shop):
    shop.bus.route(Renew, queue="billing", retry=Retry(max_retries=0))

    @shop.bus.handler
    def renew(message: Renew):
        if shop.fails(message):
            raise ValueError("no minor unit")

    return shop


def traits(shop):
    [group] = groups(shop)
    return group_view(shop.operations.sources(), group.id).in_common.traits


def test_in_common_finds_the_value_and_its_filter_finds_the_messages(billing):
    renewals(billing, lambda message: message.currency == "JPY")
    [trait] = traits(billing)
    assert trait.text == "100% have currency JPY, against 0%"
    assert billing.operations.dead_letters(query=trait.query).total == billing.operations.stats().dead


def test_in_common_says_nothing_of_random_failures(billing):
    chance = random.Random(1)
    renewals(billing, lambda message: chance.random() < 0.3)
    assert traits(billing) == []


def test_in_common_names_the_release_that_failures_began_with(billing, monkeypatch):
    chance = random.Random(1)
    for release, fails in (("1.7", lambda message: False), ("1.8", lambda message: chance.random() < 0.3)):
        billing.collector.close()
        monkeypatch.setenv("BUSLENS_RELEASE", release)
        billing.collector.attach(billing.bus)
        billing.skew += 600
        renewals(billing, fails)
    [trait] = traits(billing)
    assert (trait.text, trait.query) == ("Began 1 s after release 1.8", "release:1.8")


def test_noise_in_many_fields_raises_no_finding():
    chance = random.Random(7)

    def samples(count):
        return [[(f"field{n}", str(chance.randrange(2 + n % 5))) for n in range(30)] for _ in range(count)]

    assert sum(bool(differences(samples(size), samples(100))) for size in (3, 5, 10, 40) * 25) <= 1


@dataclass
class Payout:
    amount: Decimal
    account: int
    currency: str
    pin: Annotated[str, Secret]
    cards: list[dict[str, str]]


@pytest.fixture
def payout(shop):
    shop.bus.route(Payout, retry=Retry(max_retries=0))
    shop.paid = []

    @shop.bus.handler
    def pay(message: Payout):
        if message.currency != "EUR":
            raise ValueError("unknown currency")
        shop.paid.append(message)

    cards = [{"name": "a", "token": MARKER + "-a"}, {"name": "b", "token": MARKER + "-b"}]
    envelope = shop.bus.dispatch(Payout(Decimal("1.10"), 2**60 + 1, "EURO", MARKER, cards))
    shop.work()
    return envelope


def test_an_edit_changes_only_what_was_edited(shop, payout):
    editor = Editor(shop.operations, payout.id)
    shown = editor.draft().payload
    edited = shown.replace("EURO", "EUR")
    diff = [
        (line.kind, line.text.strip())
        for line in editor.preview(edited).diff
        if line.kind in ("removed", "added")
    ]
    assert diff == [("removed", '"currency": "EURO",'), ("added", '"currency": "EUR",')]
    assert (MARKER in shown, shop.state(payout.id)) == (False, "dead")

    editor.retry(edited, actor="ops", reason="A typo")
    shop.work()
    assert shop.paid == [Payout(**vars(payout.message) | {"currency": "EUR"})]
    view = shop.operations.message(payout.id)
    assert (view.payload["currency"], view.operator_actions[0].deed) == ("EUR", "Edited and retried")
    assert audit.entries(shop.bus.store).items[0].reason == "A typo"
    with pytest.raises(Conflict):
        editor.retry(edited, actor="ops", reason="Twice")


def test_an_edited_payload_is_found_by_its_new_values_alone(shop):
    edited, untouched = shop.dead(2, note="blue charge")
    editor = Editor(shop.operations, edited)
    editor.retry(editor.draft().payload.replace("blue charge", "red parcel"), actor="ops", reason="Colour")

    def found(query):
        return shop.collector.traces.ids(query)

    for _ in ("before it runs again", "after"):
        assert found("red") == found('payload.note:"red parcel"') == found("payload.order:0") == [edited]
        assert found("payload.note:blue*") == [untouched]
        assert found("charge") == [edited, untouched]
        shop.work()


def test_a_note_on_a_group_that_never_existed_is_refused(shop):
    shop.dead()
    with pytest.raises(NotFound, match="No failure group has the id"):
        set_note(shop.bus.store, shop.operations.sources(), "0123456789ab", "Known", actor="ops")
    assert audit.entries(shop.bus.store).items == []


def test_masked_values_follow_their_items_when_a_list_is_reordered(shop, payout):
    editor = Editor(shop.operations, payout.id)
    data = json.loads(with_assignments(editor.draft().payload, ["currency = EUR"]))
    data["cards"].reverse()
    editor.retry(json.dumps(data), actor="ops", reason="Order")
    shop.work()
    assert shop.paid[0].cards == payout.message.cards[::-1]


@pytest.mark.parametrize(
    ("old", "new", "reason", "complaint"),
    [
        ("EURO", "EUR", " ", "Give a reason"),
        ("EURO", "EURO", "Why", "has not changed"),
        ('"EURO"', "“EUR”", "Why", "Line 4, column 15: JSON needs straight double quotes"),
        ('"EURO"', '"[redacted]"', "Why", "currency has been changed, but still holds a mask"),
        ('"pin"', '"note"', "Why", "note holds a mask"),
        ('"token"', '"label"', "Why", "holds a mask"),
    ],
)
def test_an_unsound_edit_is_refused(shop, payout, old, new, reason, complaint):
    editor = Editor(shop.operations, payout.id)
    with pytest.raises(InputError, match=complaint):
        editor.retry(editor.draft().payload.replace(old, new), actor="ops", reason=reason)
    assert shop.state(payout.id) == "dead"


@pytest.mark.parametrize(
    ("assignment", "complaint"),
    [
        ("Currency=EUR", "Did you mean currency?"),
        ("curency=EUR", "Did you mean currency?"),
        ("currency=caf\udce9", "not UTF-8"),
        ("account=1,000", "account is not text, so its value must be JSON"),
    ],
)
def test_a_mistyped_assignment_is_refused(shop, payout, assignment, complaint):
    with pytest.raises(InputError, match=complaint):
        with_assignments(Editor(shop.operations, payout.id).draft().payload, [assignment])


def test_an_assignment_can_add_a_field():
    added = with_assignments('{"line1": "a"}', ["tenant=acme", "line2=b"])
    assert json.loads(added) == {"line1": "a", "tenant": "acme", "line2": "b"}


def test_only_a_dead_letter_can_be_edited(shop):
    with pytest.raises(Conflict, match="not a dead letter"):
        Editor(shop.operations, shop.dispatch(Charge(1)))
