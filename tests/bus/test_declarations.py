import contextlib
import sys
from dataclasses import dataclass

import pytest

from buslens.bus import Bus, ConfigurationError, Context, Registry, Retry
from buslens.bus.loading import load_bus
from support.buses import drain


@dataclass(frozen=True)
class Ping:
    n: int = 1


def unannotated(message): ...
def no_parameters(): ...
def method(self, message: Ping): ...
def extra(message: Ping, session): ...
def context_first(context: Context, message: Ping): ...
def generic(message: list[Ping]): ...
def unresolved(message: "Missing"): ...  # noqa: F821
def generator(message: Ping):
    yield


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (unannotated, "Write `message: YourMessage`"),
        (no_parameters, "needs the message as its first parameter"),
        (method, "Register the method of an instance"),
        (extra, "Nothing can fill the parameter `session`"),
        (context_first, "must take the message first"),
        (generic, "a class or a union"),
        (unresolved, "name 'Missing' is not defined"),
        (generator, "is a generator"),
        (Ping, "A handler is a function"),
    ],
)
def test_a_handler_that_cannot_work_is_refused_when_registered(bus, function, said):
    with pytest.raises(ConfigurationError, match=said):
        bus.handler(function)


def test_annotations_that_do_not_matter_need_not_resolve(bus):
    @bus.handler
    def handle(message: "Ping", context: "Context", log: "Missing" = None) -> "Missing":  # noqa: F821
        return context.attempt

    assert bus.dispatch(Ping()).result == 1


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda bus: bus.route(), "needs a message class"),
        (lambda bus: bus.route(Ping()), "takes a message class"),
        (lambda bus: bus.route(Ping, queue="two words"), "no spaces or commas"),
        (lambda bus: bus.route(Ping, retry=3), r"such as Retry\(max_retries=5\)"),
        (lambda bus: bus.route(Ping, timeout=0), "timeout must be above zero"),
        (lambda bus: [bus.route(Ping, queue=name) for name in "ab"], "already has a route"),
        (lambda bus: [bus.message(kind, name="same") for kind in (Ping, Retry)], "both named same"),
        (lambda bus: bus.handler(nmae="x"), "There is no option nmae="),
        (lambda bus: Bus(middleware=[lambda envelope, next: None]), "must be `async def"),
        (lambda bus: Retry(max_retries=-1), "whole number from 0"),
        (lambda bus: Retry(jitter=10), "fraction from 0 to 1"),
        (lambda bus: Retry(multiplier=0), "1 or more"),
        (lambda bus: Retry(never=[KeyError()]), "exception classes"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(bus, declare, said):
    with pytest.raises(ConfigurationError, match=said):
        declare(bus)


def test_handler_names_are_unique(bus):
    def handle(message: Ping): ...

    bus.handler(handle, aliases=["old"])
    for options in ({}, {"name": "old"}):
        with pytest.raises(ConfigurationError, match="Two handlers are named"):
            bus.handler(handle, **options)


def test_an_included_registry_counts_once_and_stays_live(bus):
    shared, module = Registry(), Registry()
    module.include(shared)
    bus.include(module)
    bus.include(shared)
    shared.route(Ping, queue="pings")

    @shared.handler(name="late")
    def handle(message: Ping): ...

    assert [(route.queue, route.handlers) for route in bus.routes()] == [("pings", ("late",))]


def test_a_renamed_and_changed_type_is_read_through_its_alias_and_upgrade(bus):
    bus.message(Ping, name="ping.v1")
    bus.route(Ping)
    bus.dispatch(Ping(5))
    received = []
    with contextlib.closing(Bus()) as newer:

        @newer.message(name="ping.v2", aliases="ping.v1", upgrade=lambda old: {"count": old.get("n"), **old})
        @dataclass
        class Counted:
            count: int

        @newer.handler
        def handle(message: Counted):
            received.append(message.count)

        drain(newer, queues=("default",))
    assert received == [5]


APP = """
    from dataclasses import dataclass
    from buslens.bus import Bus
    bus = Bus()

    @dataclass
    class Ping:
        n: int

    bus.route(Ping)

    @bus.handler
    def handle(message: Ping):
        print("handled", message.n)

    if __name__ == "__main__":
        bus.dispatch(Ping(4))
"""


def test_a_script_and_its_import_name_a_type_alike(project):
    project.write(APP)
    assert project.start("app.py", program=sys.executable).wait() == 0
    assert "handled 4" in project.buslens("worker", "app:bus", "--burst").stdout


@pytest.fixture
def loading(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project.write(APP, "loaded.py")
    project.write("import os\nimport not_installed\n", "broken.py")
    project.write("import json\njson.loads('')\n", "misread.py")
    yield
    sys.modules.pop("loaded", None)


@pytest.mark.parametrize("target", ["loaded:bus", "loaded", "loaded.py:bus", "./loaded.py", " loaded : bus "])
def test_a_bus_is_found_however_it_is_spelt(loading, target):
    assert load_bus(target) is sys.modules["loaded"].bus


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("absent:bus", "There is no module absent in"),
        ("loaded:buss", "does not exist. Did you mean loaded:bus"),
        ("loaded:Ping", "not a Bus"),
        ("broken:bus", "failed at broken.py:2: ModuleNotFoundError: No module named 'not_installed'"),
        ("misread:bus", "failed at misread.py:2: JSONDecodeError"),
        (":bus", "does not name a module"),
    ],
)
def test_a_wrong_import_path_names_its_cause(loading, target, said):
    with pytest.raises(ConfigurationError, match=said):
        load_bus(target)
