import json
from collections import UserList, deque
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Annotated, Any, Generic, NamedTuple, NewType, NotRequired, TypedDict, TypeVar

import attrs
import msgspec
import pydantic
import pytest

from buslens.bus.diagnostics.held_marks import marks_of
from buslens.bus.diagnostics.marks import Secret, is_compared_whole, marked_paths
from buslens.bus.diagnostics.redaction import MASK, redact_payload, redact_stamps
from buslens.bus.diagnostics.snapshot import snapshot

T = TypeVar("T")
Hidden = Annotated[str, Secret]


@dataclass
class Card:
    pin: Hidden
    brand: str


@dataclass
class Box(Generic[T]):
    item: T


class Options(TypedDict):
    code: NotRequired[Hidden]


class Login(NamedTuple):
    user: str
    password: str


@dataclass
class Order(Card):
    cards: list[Card | None]
    by_shop: dict[str, Card]
    boxed: Box[Card]
    options: Options
    login: Login
    renamed: NewType("Renamed", Hidden)
    called: Annotated[int, Secret()] | None
    quiet: str = field(repr=False)


@attrs.define
class WithAttrs:
    pin: "Hidden"
    brand: str


class WithStruct(msgspec.Struct, rename="camel"):
    door_pin: Hidden
    password: str = msgspec.field(name="p")


class WithPydantic(pydantic.BaseModel):
    pin: Hidden
    phrase: pydantic.SecretStr | None
    card: Card
    brand: str


@dataclass
class HalfKnown:
    other: "OnlyForTypeCheckers"  # noqa: F821
    pin: "Hidden"
    both: "Annotated[OnlyForTypeCheckers, Secret]"  # noqa: F821


@dataclass
class Folder:
    pin: Hidden
    name: str
    folders: "list[Folder]"


@pytest.mark.parametrize(
    ("cls", "paths"),
    [
        (Order, "boxed.item.pin by_shop.*.pin called cards.pin login options.code pin quiet renamed"),
        (WithAttrs, "pin"),
        (WithStruct, "doorPin p"),
        (WithPydantic, "card.pin phrase pin"),
        (HalfKnown, "both pin"),
        (Box, ""),
        (dict, ""),
    ],
)
def test_marks_are_found(cls, paths):
    assert marked_paths(cls) == tuple(paths.split())


def test_a_class_that_holds_itself_is_masked_all_the_way_down():
    tree = Folder("1111", "a", [Folder("2222", "b", [Folder("3333", "c", [])])])
    inner = json.loads(redact_payload(snapshot(tree), marked_paths(Folder)))["folders"][0]["folders"][0]
    assert inner == {"pin": MASK, "name": "c", "folders": []}


@dataclass
class Parcel:
    label: str
    content: Any


@dataclass
class GiftCard(Card):
    code: Hidden


@dataclass
class Wallet:
    cards: list[Card]


@dataclass(frozen=True)
class FrozenCard:
    pin: Hidden


class Pair(NamedTuple):
    pin: Hidden
    brand: str


class LooseModel(pydantic.BaseModel):
    content: dict[str, object]


def in_a_cycle(card):
    parcel = Parcel("inner", [card])
    parcel.content += [parcel, {"again": parcel}]
    return parcel


@pytest.mark.parametrize(
    "held",
    [
        Card("zq1", "visa"),
        [1, (Card("zq1", "visa"),)],
        {"a.b": {"c": {"d": {"e": {"f": [Card("zq1", "visa")]}}}}},
        Wallet([GiftCard("zq1", "visa", "zq2")]),
        Box(WithStruct("zq1", "zq2")),
        LooseModel(content={"card": WithAttrs("zq1", "visa")}),
        {"pair": Pair("zq1", "visa")},
        pydantic.SecretStr("zq1"),
        in_a_cycle(Card("zq1", "visa")),
        deque([Card("zq1", "visa")]),
        UserList([Card("zq1", "visa")]),
        {"a": Card("zq1", "visa")}.values(),
        SimpleNamespace(card=Card("zq1", "visa")),
        {Pair("zq1", "visa"): 1},
        {FrozenCard("zq1"): 1},
    ],
    ids=lambda held: type(held).__name__,
)
def test_marks_are_found_on_objects_that_no_annotation_names(held):
    parcel = Parcel("shown", held)
    shown = redact_payload(snapshot(parcel), marks_of(parcel))
    assert b"zq" not in shown
    assert json.loads(shown)["label"] == "shown"


def test_plain_data_and_declared_classes_add_no_marks():
    assert marks_of(Parcel("a", {"pin": [1, {"b": None}]})) == ()
    assert marks_of(Wallet([Card("1", "visa")])) == ("cards.pin",)


def test_a_held_mark_reaches_the_headers_of_a_message_with_its_own_codec(bus):
    class Loose:
        encode, decode = staticmethod(msgspec.json.encode), staticmethod(msgspec.json.decode)

    bus.message(codec=Loose())(Parcel)
    bus.route(Parcel, queue="post")
    sent = bus.dispatch(Parcel("shown", Card("zq1", "visa")))
    assert json.loads(redact_payload(sent.body, sent.headers.secrets))["content"] == {
        "pin": MASK,
        "brand": "visa",
    }


@dataclass
class Uncompared:
    content: Any = field(compare=False)


@attrs.define
class UncomparedAttrs:
    content: Any = attrs.field(eq=False)


@dataclass
class AlwaysEqual:
    content: Any

    def __eq__(self, other):
        return True


@dataclass
class Crate:
    inner: list[Uncompared]


@pytest.mark.parametrize("held", [Card("zq1", "visa"), pydantic.SecretStr("zq1")], ids=["class", "SecretStr"])
@pytest.mark.parametrize(
    "make", [Uncompared, UncomparedAttrs, AlwaysEqual, lambda held: Crate([Uncompared(held)])]
)
def test_a_mark_that_equality_overlooks_is_found_on_a_queued_message_and_its_stamp(bus, make, held):
    message = make(held)
    bus.route(type(message), queue="post")
    sent = bus.dispatch(message, stamps=[make(held)])
    assert b"zq1" in sent.body
    assert b"zq1" not in redact_payload(sent.body, sent.headers.secrets)
    assert "zq1" not in repr(redact_stamps(sent.headers.stamps))


@pytest.mark.parametrize("cls", [Order, WithAttrs, WithStruct, WithPydantic, Folder])
def test_ordinary_classes_are_spared_the_search_of_each_message(cls):
    assert is_compared_whole(cls)
