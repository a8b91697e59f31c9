"""What is asked of worker processes whether their messages come from a store or from a broker."""

import psutil

from support.buses import stored
from support.waiting import wait_until


def with_app(project, source):
    """The project, with `send(messages)` and `worker(*options)` for this application."""
    project.write(source)
    project.send = lambda messages: project.python(f"from app import *; bus.dispatch_many({messages})")
    project.worker = lambda *options: project.start("worker", "app:bus", *options)
    return project


def assert_a_late_acknowledgement_changes_nothing(app, bus):
    app.send("[Work(0, 'wait for a file')]")
    first = app.worker("--lease", 1)
    wait_until(lambda: app.lines("started"))
    [owner] = psutil.Process(first.pid).children()
    owner.suspend()
    second = app.worker("--lease", 60)
    wait_until(lambda: len(app.lines("started")) == 2)
    psutil.Process(second.pid).children()[0].suspend()
    [taken] = stored(bus)
    (app.folder / "go").touch()
    owner.resume()
    wait_until(lambda: "finished after its lease had passed" in first.log.read_text())
    assert [(row.state, row.token) for row in stored(bus)] == [("leased", taken.token)]
