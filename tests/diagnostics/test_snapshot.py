import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any

import pydantic

from buslens.bus.diagnostics.marks import Secret
from buslens.bus.diagnostics.redaction import MASK, Redactor, redact_payload
from buslens.bus.diagnostics.snapshot import LARGEST_SNAPSHOT, describe, snapshot
from buslens.bus.messages.envelope import Envelope
from buslens.bus.messages.headers import Headers


@dataclass
class Note:
    content: Any
    pin: Annotated[str, Secret] = ""


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no")


class Login(pydantic.BaseModel):
    user: str
    phrase: pydantic.SecretStr


def content(value):
    return json.loads(snapshot(Note(value)))["content"]


def test_ordinary_values():
    assert content([date(2026, 1, 2), 2**70, {1}]) == ["2026-01-02", 2**70, [1]]


def test_awkward_values_spoil_only_themselves():
    loop = []
    loop.append(loop)
    assert content([loop, "a\ud800", Unprintable(), {(1, 2): 3}, "fine"]) == [
        ["<cycle>"],
        "a\\ud800",
        "<unprintable Unprintable: RuntimeError>",
        {"(1, 2)": 3},
        "fine",
    ]


def test_deep_nesting_is_cut():
    deep = []
    # From Python 3.14 on, only the size of the C stack stops the encoder.
    for _ in range(500_000):
        deep = [deep]
    assert snapshot(Note(deep)).count(b"[") < 50


def test_an_iterator_is_not_consumed():
    numbers = iter([1, 2])
    snapshot(Note(numbers))
    assert list(numbers) == [1, 2]


def test_a_large_message_is_redacted_before_it_is_cut():
    rows = ["saw hunter2-marker and 987654", *["x" * 100] * 5000, {"password": "hunter2-marker"}]
    body = snapshot(Note(rows, pin="987654"))
    assert len(body) <= LARGEST_SNAPSHOT
    assert json.loads(body)["content"][0] == f"saw {MASK} and {MASK}"


def test_a_secret_string_is_hidden_even_where_no_annotation_shows_it():
    message = Note(Login(user="app", phrase="open-sesame"))
    assert b"open-sesame" not in redact_payload(snapshot(message), ())
    assert Redactor.of(Envelope("1", message, Headers("Note"))).text("bad open-sesame") == f"bad {MASK}"


def test_describe_is_short_redacted_and_storable():
    assert describe({"token": "abc123"}) == f"{{'token': '{MASK}'}}"
    assert describe(ValueError("a\udc80")) == "a\\udc80"
    assert describe(Unprintable()) == "<unprintable Unprintable: RuntimeError>"
    assert len(describe("x" * 10**6)) < 2100


def test_a_lazy_collection_is_not_asked_to_show_itself():
    class Rows:
        def __iter__(self): ...

        def __repr__(self):
            return "the query ran"

    assert snapshot({"rows": Rows()}) == b'{"rows":"<Rows>"}'
