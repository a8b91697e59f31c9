"""What log handlers and error trackers can read from a failure's record."""

import logging
import traceback
from dataclasses import dataclass

import pydantic
import pytest

from buslens.bus.diagnostics.logs import log_failure
from buslens.bus.messages.envelope import Envelope
from buslens.bus.messages.headers import Headers
from support.shop import MARKER, Charge, shop

__all__ = ["shop"]


class Declined(Exception):
    def __init__(self, card):
        super().__init__(f"declined {card}")
        self.card = card


@dataclass(frozen=True)
class Frozen(Exception):
    card: str

    def __str__(self):
        return self.card


class Unreadable(Exception):
    @property
    def __notes__(self):
        raise RuntimeError


def all_that_shows(error):
    """As a tracker reads it: text, attributes, and each frame's variables."""
    whole = traceback.TracebackException.from_exception(error, capture_locals=True)
    return "".join(whole.format()) + repr((error, error.args, vars(error)))


def logged(caplog, error):
    envelope = Envelope("1", {"password": MARKER}, Headers("Login"))
    log_failure(logging.getLogger("test"), logging.ERROR, "It failed", error, envelope)
    return caplog.records[-1]


def test_a_dead_letters_record_has_its_type_and_traceback_and_no_secret(shop, caplog):
    shop.dispatch(Charge(1))
    shop.work()
    [record] = [record for record in caplog.records if record.levelno == logging.ERROR]
    kind, error, trace = record.exc_info
    assert kind is type(error) is ValueError
    assert str(error) == "declined  for [redacted] with [redacted]"
    assert MARKER not in all_that_shows(error)
    last = traceback.extract_tb(trace)[-1]
    assert (last.name, last.line[:16]) == ("charge", "raise ValueError")
    assert [frame for frame, _ in traceback.walk_tb(trace)][-1].f_globals["__name__"] == "support.shop"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Declined(MARKER),
        lambda: Frozen(MARKER),
        lambda: {}[MARKER],
        lambda: open(MARKER),  # noqa: SIM115
        lambda: f"{MARKER}é".encode("ascii"),
        lambda: compile(f"{MARKER} ?", "typed", "exec"),
        lambda: pydantic.TypeAdapter(int).validate_python(MARKER),
        lambda: SystemExit(MARKER),
        lambda: ExceptionGroup(MARKER, [Declined(MARKER), KeyError(MARKER)]),
    ],
)
def test_any_exception_keeps_its_name_and_causes_and_loses_its_secret(caplog, make):
    with pytest.raises(BaseException) as caught:  # noqa: PT011, PT012
        try:
            raise LookupError(MARKER)
        except LookupError:
            raise make()  # noqa: B904
    live = caught.value
    kind, copy, _ = logged(caplog, live).exc_info
    assert (kind, repr(type(copy))) == (type(live), repr(type(live)))
    assert repr(copy.__context__) == repr(live.__context__).replace(MARKER, "[redacted]")
    assert len(getattr(copy, "exceptions", ())) == len(getattr(live, "exceptions", ()))
    assert MARKER not in all_that_shows(copy)
    assert MARKER in all_that_shows(live)


def test_a_cycle_of_causes_and_an_unreadable_exception_are_still_logged(caplog):
    first, second = ValueError("a"), ValueError("b")
    first.__cause__, second.__cause__ = second, first
    assert logged(caplog, first).exc_info[1].__cause__.__cause__ is None
    assert "Unreadable" in logged(caplog, Unreadable(MARKER)).exc_text
