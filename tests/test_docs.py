"""The manual's lists are complete and true. Its examples are run in `manual`."""

import builtins
import importlib
import inspect
import re
from typing import Unpack, get_args, get_origin

import click
import pytest

from buslens.bus import signals
from buslens.bus.testing import Harness
from buslens.cli import main
from manual.pages import PAGES, ROOT, read

PUBLIC = {"Harness": Harness} | {
    name: getattr(module, name)
    for package in ("bus", "bus.workers", "collector", "dashboard")
    for module in [importlib.import_module(f"buslens.{package}")]
    for name in module.__all__
}
# These have no underscore only because other parts of Buslens use them.
INTERNAL = {
    "Bus": {"forward"},
    "Collector": {"receive", "require_local", "write_later"},
    "Context": {"edits", "held", "in_worker", "names", "succeeded"},
    "Envelope": {"headers", "with_headers"},
    "Harness": set(),
    "Registry": set(),
    "Worker": {"left_running", "on_deadline", "runners", "slate"},
}


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


def test_every_public_name_is_in_the_api_reference():
    listed = {re.match(r"[\w.]*", each)[0] for each in quoted(read("docs/api.md"))}
    listed |= {f"Harness.{name}" for name in re.findall(r"`(?:await )?(\w+)\(", read("docs/testing.md"))}
    members = {
        f"{owner}.{name}"
        for owner, internal in INTERNAL.items()
        for name in vars(PUBLIC[owner]).keys() - internal
        if not name.startswith("_")
    }
    assert sorted({*PUBLIC, *members} - listed) == []


def parameters_of(function):
    """As the reference writes them: no defaults, and typed options one by one."""
    written = []
    for name, parameter in inspect.signature(function).parameters.items():
        if get_origin(parameter.annotation) is Unpack:
            written += ["*", *get_args(parameter.annotation)[0].__annotations__]
        elif parameter.kind is parameter.VAR_POSITIONAL:
            written.append(f"*{name}")
        elif name != "self" and name not in INTERNAL["Worker"]:
            if parameter.kind is parameter.KEYWORD_ONLY and not any("*" in each for each in written):
                written.append("*")
            written.append(name)
    return ", ".join(written)


def test_the_api_reference_gives_the_real_names_and_parameters():
    entries = [
        re.fullmatch(r"([A-Z]\w+)(?:\.(\w+))?(?:\((.*)\))?", each) for each in quoted(read("docs/api.md"))
    ]
    wrong = []
    for entry in filter(None, entries):
        owner, member, written = entry.groups()
        if not hasattr(builtins, owner):
            found = getattr(PUBLIC[owner], member) if member else PUBLIC[owner]
            # A toolbar's `__new__` takes anything, since it may return the application instead.
            real = written is not None and parameters_of(found.__init__ if "Toolbar" in owner else found)
            if written is not None and written != real:
                wrong.append(f"{entry[0]} takes ({real})")
    assert wrong == []


def test_every_signal_is_in_the_table_with_its_event():
    real = {
        (each.name, get_args(each.__orig_class__)[0].__name__)
        for each in vars(signals).values()
        if isinstance(each, signals.EventSignal)
    }
    rows = re.findall(r"^\| (`[a-z].*?) \|.*\| `(\w+)` \|$", read("docs/signals.md"), re.MULTILINE)
    assert {(name, event) for names, event in rows for name in quoted(names)} == real


def test_every_field_of_an_event_is_in_its_row():
    rows = re.findall(r"^\| (`[A-Z].*?) \|(.*)", read("docs/signals.md"), re.MULTILINE)
    listed = {
        event: {"envelope", "at", *quoted(fields)} for events, fields in rows for event in quoted(events)
    }
    for signal in vars(signals).values():
        if isinstance(signal, signals.EventSignal):
            [event] = get_args(signal.__orig_class__)
            assert set(event.__struct_fields__) <= listed[event.__name__], event


def commands(group, path):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path}{name} ")
        yield f"{path}{name}", command


def test_every_command_and_option_is_in_the_manual():
    code = " ".join(quoted(read("docs/commands.md")))
    options = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES)))
    missing = []
    for name, command in commands(main, ""):
        if not re.search(rf"(?<![\w-]){name}\b", code):
            missing.append(name)
        given = {option for each in command.params for option in each.opts if option.startswith("--")}
        missing += [f"{name} {option}" for option in given - options]
    assert missing == []


def test_the_readme_leads_to_every_page():
    assert [
        page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in read("README.md")
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_guarantees_name_tests_that_exist():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", read("docs/guarantees.md"))
    assert len(named) > 20
    assert [name for name in named if f"def {name}(" not in tests] == []


def test_every_variable_is_in_the_settings():
    folders = ("bus", "collector", "operations", "dashboard", "cli", "djangoapp")
    source = "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    rows = re.findall(r"^\| `(BUSLENS_\w+)`", read("docs/settings.md"), re.MULTILINE)
    assert set(rows) == set(re.findall(r"BUSLENS_[A-Z_]+", source))
