import enum
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import attrs
import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from buslens.bus import EncodingError
from buslens.bus.messages.codec import JsonCodec, encode_checked
from support.buses import dead_headers, drain, stored


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Inner:
    tags: frozenset[str]


class Fields:
    at: datetime
    day: date
    length: timedelta
    key: UUID
    price: Decimal
    colour: Colour
    raw: bytes
    numbers: set[int]
    inner: Inner
    by_number: dict[int, str]
    path: Path
    huge: int


VALUES = {
    "at": datetime(2027, 1, 2, 3, 4, 5, 6, UTC),
    "day": date(2027, 1, 2),
    "length": timedelta(seconds=1.5),
    "key": UUID(int=7),
    "price": Decimal("19.90"),
    "colour": Colour.RED,
    "raw": b"\xff\x00",
    "numbers": {1, 2},
    "inner": Inner(frozenset({"é"})),
    "by_number": {1: "one"},
    "path": Path("a/b.mp3"),
    "huge": 2**70 + 1,
}
BODY = {"__annotations__": Fields.__annotations__}


@pytest.mark.parametrize(
    "kind",
    [
        dataclass(type("AsDataclass", (), dict(BODY))),
        attrs.define(type("AsAttrs", (), dict(BODY))),
        msgspec.defstruct("AsStruct", list(Fields.__annotations__.items())),
        pydantic.create_model("AsModel", **Fields.__annotations__),
    ],
)
def test_rich_values_reach_the_handler_unchanged(bus, kind):
    received = []
    bus.route(kind)

    @bus.handler
    def handle(message: kind):
        received.append(message)

    bus.dispatch(kind(**VALUES))
    drain(bus)
    assert received == [kind(**VALUES)]
    assert str(received[0].price) == "19.90"


class Login(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    password: pydantic.SecretStr
    home: pydantic.HttpUrl = pydantic.Field(alias="homePage")
    at: datetime


@dataclass
class Wraps:
    login: Login


def test_pydantic_secrets_aliases_and_urls_survive_even_nested():
    login = Login(password="hunter2", homePage="https://example.com/a", at=VALUES["at"])
    codec = JsonCodec(Wraps)
    copy = codec.decode(encode_checked(codec, Wraps(login)))
    assert copy.login == login
    assert copy.login.password.get_secret_value() == "hunter2"


@dataclass
class Base:
    n: int = 0


@dataclass
class Derived(Base):
    extra: int = 1


@dataclass
class Loose:
    count: int = 0
    ratio: float = 0.0
    base: Base | None = None
    items: list[Any] = field(default_factory=list)
    text: str = ""


@dataclass
class Ambiguous:
    fine: int
    either: Base | Inner


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (Loose(items=[1, {"file": object()}]), r"Loose\.items\[1\]\['file'\] holds a object"),
        (
            Loose(items=[VALUES["at"]]),
            r"Loose\.items\[0\] would reach its handler as a str, not the datetime",
        ),
        (Loose(count="7"), r"Expected `int`, got `str` - at `\$\.count`"),
        (Loose(ratio=float("nan")), r"\$\.ratio"),
        (Loose(base=Derived()), r"Loose\.base would reach its handler as a Base, not the Derived"),
        (Loose(text="\ud800"), r"Loose\.text"),
        (Loose(text="x" * (16 * 1024 * 1024)), "over the limit of 16 MiB"),
        (Ambiguous(1, Base()), r"Ambiguous\.either has a type that JSON cannot carry"),
        ({"a": 1}, "dict cannot be stored: it is not a dataclass"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_what_cannot_travel_is_refused_by_name(bus, message, named):
    bus.route(type(message))
    with pytest.raises(EncodingError, match=named):
        bus.dispatch(message)
    assert stored(bus) == []


def test_a_message_that_contains_itself_is_refused(bus):
    message = Loose()
    message.items.append(message)
    bus.route(Loose)
    with pytest.raises(EncodingError, match="contains itself"):
        bus.dispatch(message)


def test_a_tuple_may_stand_for_a_list():
    codec = JsonCodec(Loose)
    assert codec.decode(encode_checked(codec, Loose(items=(1, (2, 3))))).items == [1, [2, 3]]


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.integers(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(anything, max_size=3))
def test_a_message_comes_back_equal_or_is_refused(items):
    codec = JsonCodec(Loose)
    try:
        body = encode_checked(codec, Loose(items=items))
    except EncodingError:
        return
    assert codec.decode(body) == Loose(items=items)


def test_a_type_can_bring_its_own_codec(bus):
    class Line(str):
        pass

    class Lines:
        def encode(self, message):
            return message.encode()

        def decode(self, body):
            return Line(body.decode())

    received = []
    bus.message(Line, codec=Lines())
    bus.route(Line)

    @bus.handler
    def handle(message: Line):
        received.append(message)

    bus.dispatch(Line("a,b"))
    assert stored(bus)[0].body == b"a,b"
    drain(bus)
    assert received == ["a,b"]


class Pin(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(validate_assignment=False)
    code: int


def test_a_refusal_does_not_quote_the_value(bus):
    bus.route(Pin)
    with pytest.raises(EncodingError, match="code: Input should be a valid integer") as refusal:
        bus.dispatch(Pin.model_construct(code="marker-value"))
    assert "marker-value" not in str(refusal.value)


def test_an_upgrade_that_raises_makes_a_dead_letter(bus):
    broken = []
    bus.message(Base, upgrade=lambda fields: fields["missing"] if broken else fields)
    bus.route(Base)
    bus.dispatch(Base())
    broken.append(True)
    drain(bus)
    assert dead_headers(bus).reason == "it cannot be decoded"
