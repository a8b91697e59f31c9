"""A message that ends its worker while its limits are being worked out."""

import pytest

from support.buses import dead_headers

APP = """
    import os, signal, sys
    from dataclasses import dataclass
    from buslens.bus import Bus, RateLimit, Retry

    bus = Bus()

    @dataclass
    class Call:
        n: int

    def allowance(call):
        if call.n == {poison}:
            {ending}
        return 1000

    bus.route(Call, retry=Retry(max_retries=0), limits=[RateLimit("api", allowance, per=1)])

    @bus.handler
    def call(message: Call):
        with open("ran", "a") as lines:
            lines.write(f"{{message.n}}\\n")
"""


def work_through(project, poison, ending):
    project.write(APP.format(poison=poison, ending=ending))
    project.python("from app import *; bus.dispatch_many(map(Call, range(5)))")
    assert project.start("worker", "app:bus", "--burst").wait(60) == 0
    assert sorted(map(int, project.lines("ran"))) == [n for n in range(5) if n != poison]


# The first of a lane is looked at when it is parked, and the others when they are admitted.
@pytest.mark.parametrize(
    ("default_store", "poison"), [("sqlite", 2), ("redis", 0)], indirect=["default_store"]
)
def test_a_message_that_kills_its_worker_in_a_limits_function_is_dead_after_three_crashes(
    project, bus, poison
):
    work_through(project, poison, "os.kill(os.getpid(), signal.SIGKILL)")
    assert dead_headers(bus).reason == "its worker was lost 3 times in a row"


def test_an_exit_in_a_limits_function_is_that_messages_failure(project, bus):
    work_through(project, 2, "sys.exit(3)")
    assert "SystemExit: 3" in dead_headers(bus).history[0].failures[0].message
