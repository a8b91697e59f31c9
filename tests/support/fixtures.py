import asyncio
import os

import pytest

from support.project import Project


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Default locations are relative to the working folder, so each test gets its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "140")
    for name in [name for name in os.environ if name.startswith(("BUSLENS_", "OTEL_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def dashboards_closed(monkeypatch):
    """A mounted dashboard gets no lifespan, so nothing else would end its threads."""
    from buslens.operations.background import Background

    started, start = set(), Background.start
    monkeypatch.setattr(Background, "start", lambda self: started.add(self) or start(self))
    yield
    for background in started:
        background.stop()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.stop_all()


@pytest.fixture
def bus():
    """A bus on the default store, which a `project` in the same test shares."""
    from buslens.bus import Bus

    bus = Bus()
    yield bus
    bus.close()


@pytest.fixture(params=["sync", "async"])
def dispatch(request):
    """`dispatch(bus, message)`, for rules that hold with both drivers."""
    if request.param == "sync":
        return lambda bus, *arguments, **options: bus.dispatch(*arguments, **options)
    return lambda bus, *arguments, **options: asyncio.run(bus.dispatch_async(*arguments, **options))
