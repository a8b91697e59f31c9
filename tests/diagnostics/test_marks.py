import json
from dataclasses import dataclass, field
from typing import Annotated, Generic, NamedTuple, NewType, NotRequired, TypedDict, TypeVar

import attrs
import msgspec
import pydantic
import pytest

from buslens.bus.diagnostics.marks import Secret, marked_paths
from buslens.bus.diagnostics.redaction import MASK, redact_payload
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
