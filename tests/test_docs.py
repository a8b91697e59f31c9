"""The manual's examples run, and its lists are complete."""

import re
import sys
from pathlib import Path

import click
import pytest

from buslens.bus import signals
from buslens.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_readmes_application_runs_and_passes_the_testing_pages_test(project):
    project.write(first_example("README.md"))
    assert project.start("app.py", program=sys.executable).wait() == 0
    assert "processing 1" in project.buslens("worker", "app:bus", "--burst").stdout
    assert "succeeded" in project.buslens("messages").stdout
    project.write(first_example("docs/testing.md"), "test_app.py")
    tests = project.start("-m", "pytest", "test_app.py", program=sys.executable)
    assert tests.wait() == 0, tests.log.read_text()


def test_every_signal_is_in_the_table():
    names = {each.name for each in vars(signals).values() if isinstance(each, signals.EventSignal)}
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/signals.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == names


def commands(group, path):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path}{name} ")
        yield f"{path}{name}", command


def test_every_command_and_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    wanted = set()
    for name, command in commands(main, ""):
        wanted |= {
            name,
            *(option for each in command.params for option in each.opts if option.startswith("--")),
        }
    assert [each for each in sorted(wanted) if each not in manual] == []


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
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    assert len(named) > 20
    assert [name for name in named if f"def {name}(" not in tests] == []


def test_every_variable_is_in_the_settings():
    folders = ("bus", "collector", "operations", "dashboard", "cli", "djangoapp")
    source = "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    rows = re.findall(r"^\| `(BUSLENS_\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert set(rows) == set(re.findall(r"BUSLENS_[A-Z_]+", source))
