import json
import logging
import sys

import msgspec
import pytest

from buslens.bus.diagnostics.capture import capture, frames_of
from buslens.bus.diagnostics.logs import log_failure
from buslens.bus.diagnostics.redaction import MASK, Redactor
from buslens.bus.messages.envelope import Envelope
from buslens.bus.messages.headers import Headers


def caught(function, *arguments):
    try:
        function(*arguments)
    except BaseException as error:
        return error
    raise AssertionError("It did not raise")


def throw(error):
    raise error


def parse(text):
    try:
        json.loads(text)
    except ValueError as error:
        raise RuntimeError("bad feed") from error


def size(failure):
    return len(msgspec.json.encode(failure))


def test_type_message_cause_and_frames():
    failure = capture(caught(parse, "{"), Redactor(), "app.parse")
    assert (failure.type, failure.message, failure.handler) == ("RuntimeError", "bad feed", "app.parse")
    frame = failure.frames[-1]
    assert (frame.function, frame.in_app) == ("parse", True)
    assert "raise RuntimeError" in frame.source[frame.line - frame.source_start]
    assert failure.cause.type == "json.decoder.JSONDecodeError"
    library = failure.cause.frames[-1]
    assert (library.in_app, len(library.source), library.source_start) == (False, 1, library.line)


def test_a_handlers_package_is_the_application_wherever_it_is_installed():
    assert capture(caught(json.loads, "{"), Redactor(), "json.loads").frames[-1].in_app


def test_context_is_followed_unless_suppressed():
    error = ValueError()
    error.__context__ = KeyError("a")
    assert capture(error, Redactor()).cause.type == "KeyError"
    error.__suppress_context__ = True
    assert capture(error, Redactor()).cause is None


def test_secrets_leave_messages_notes_and_source_while_code_stays_readable():
    def connect():
        token = str(1)
        password = "literal-marker"
        error = ValueError("refused known-marker", token, len(password))
        error.add_note("tried known-marker")
        raise error

    failure = capture(caught(lambda: connect()), Redactor(["known-marker"]))
    assert failure.message.endswith(f"\ntried {MASK}")
    source = "\n".join(line for frame in failure.frames for line in frame.source)
    assert f'password = "{MASK}"' in source
    assert b"-marker" not in msgspec.json.encode(failure)
    assert Redactor().text("token = fetch(f'a://u:{pw}@h')", code=True) == "token = fetch(f'a://u:{pw}@h')"


def test_one_messages_secrets_do_not_stick_to_cached_source():
    error = caught(parse, "{")
    assert "bad feed" not in "".join(capture(error, Redactor(["bad feed"])).frames[-1].source)
    assert "bad feed" in "".join(capture(error, Redactor()).frames[-1].source)


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit


class Hostile(Exception):
    def __getattribute__(self, name):
        raise RuntimeError(name)


def test_exceptions_that_resist_being_read():
    failure = capture(caught(throw, Unprintable()), Redactor())
    assert failure.message == "<unprintable Unprintable: SystemExit>"
    assert failure.frames
    assert capture(Hostile(), Redactor()).type.endswith("Hostile")


def test_huge_text_and_lone_surrogates():
    failure = capture(ValueError("\ud800" + "x" * 10**7), Redactor())
    assert failure.message.startswith("\\ud800xxx")
    assert size(failure) < 5000


def test_a_cycle_of_causes_ends():
    first, second = ValueError("first"), ValueError("second")
    first.__cause__, second.__cause__ = second, first
    failure = capture(first, Redactor())
    assert (failure.cause.message, failure.cause.cause) == ("second", None)


def recurse():
    recurse()


def test_deep_recursion_keeps_both_ends():
    frames = capture(caught(recurse), Redactor()).frames
    assert (frames[0].function, frames[-1].function, len(frames)) == ("caught", "recurse", 41)
    assert frames[10].function.endswith("more calls")


def test_huge_groups_and_long_chains_are_bounded():
    group = ExceptionGroup("inner", [caught(recurse) for _ in range(30)])
    failure = capture(ExceptionGroup("outer", [group, *map(ValueError, range(50_000))]), Redactor())
    assert failure.members[0].members[0].type == "RecursionError"
    assert "not shown" in failure.message
    assert size(failure) < 100_000

    error = None
    for _ in range(5000):
        error, cause = ValueError("x" * 10_000), error
        error.__cause__ = cause
    assert size(capture(error, Redactor())) < 100_000


@pytest.mark.parametrize("asynchronous", [False, True])
def test_frames_start_at_the_handler(bus, asynchronous):
    class Ping(msgspec.Struct):
        pass

    def plain(message: Ping):
        raise ValueError

    async def awaited(message: Ping):
        raise ValueError

    bus.handler(awaited if asynchronous else plain)
    frames = capture(caught(bus.dispatch, Ping()), Redactor()).frames
    assert [frame.function.split(".")[-1] for frame in frames if "/asyncio/" not in frame.file] == [
        "caught",
        "awaited" if asynchronous else "plain",
    ]


def test_a_live_stack_ends_at_its_frame():
    assert frames_of(sys._getframe(), Redactor())[-1].function == "test_a_live_stack_ends_at_its_frame"


def test_a_log_has_only_redacted_text(caplog):
    secret = "hunter2" + "-marker"
    envelope = Envelope("1", {"password": secret}, Headers("Login"))
    error = caught(throw, ExceptionGroup("both", [caught(throw, ValueError(secret)), caught(parse, "{")]))
    log_failure(logging.getLogger("test"), logging.ERROR, f"100% of {secret} failed", error, envelope)
    assert secret not in caplog.text
    for expected in (f"100% of {MASK} failed", f"ValueError: {MASK}", "JSONDecodeError", "raise error"):
        assert expected in caplog.text
