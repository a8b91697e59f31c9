import json
import re
import signal

import pytest

from buslens.bus.workers.roster import live_workers
from support.servers import on_stores
from support.waiting import wait_until

APP = """
    import os
    from dataclasses import dataclass
    from buslens.bus import Bus, Chain, RateLimit, Retry
    from buslens.collector import Collector

    bus = Bus()
    Collector().attach(bus)

    @dataclass
    class Charge:
        order: int
        currency: str = "JPY"
        api_key: str = "zq7-marker-41"

    @dataclass
    class Receipt:
        text: str

    bus.route(Charge, queue="billing", retry=Retry(max_retries=0))
    bus.route(Receipt, queue="mail", limits=[RateLimit("mail", 1, per=3600, key=lambda message: "acme")])

    @bus.handler
    def charge(message: Charge):
        if message.currency == "JPY" and not os.path.exists("mended"):
            raise ValueError("no minor unit")
        bus.dispatch(Receipt(f"Paid with {message.api_key}"))

    @bus.handler
    def mail(message: Receipt): ...
"""


@pytest.fixture
def run(project):
    project.write(APP)

    def run(*arguments, status=0, **options):
        done = project.buslens(*arguments, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "zq7-marker" not in done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def dead(project, run, count=1):
    ids = project.python(
        f"from app import *; print(*(each.id for each in bus.dispatch_many(map(Charge, range({count})))))"
    )
    run("worker", "app:bus", "--burst")
    return ids.split()


def test_a_group_is_read_noted_and_carefully_retried(project, run):
    dead(project, run, 15)
    group = re.search(r"^([0-9a-f]{12}) +15 +ValueError +Charge", run("failed", "groups"), re.MULTILINE)[1]
    run("failed", "note", group, "Waiting", "for the fix")
    assert "Waiting for the fix" in run("failed", "group", group)
    project.start("worker", "app:bus", "billing")
    assert "the same error came back. 1 same error. 14 left" in run(
        "failed", "retry", "--group", group, "-y", status=1
    )
    project.write("", "mended")
    assert run("failed", "retry", "--group", group, "-y") == "15 succeeded.\n"
    assert run("activity").count("started the careful retry of 15 messages") == 2


def test_replay_captures_what_is_dispatched_and_changes_nothing(project, run, bus):
    [message] = dead(project, run)
    before = bus.store.rows(bodies=True), run("messages", "--json")
    assert "(Pdb) 0" in run("replay", "app:bus", message, "--pdb", input="p message.order\nq\n", status=1)
    project.write("", "mended")
    [captured] = json.loads(run("replay", "app:bus", message, "--json"))["dispatched"]
    assert (captured["fate"], captured["payload"]) == ("would go to mail", {"text": "Paid with [redacted]"})
    assert (bus.store.rows(bodies=True), run("messages", "--json")) == before
    assert "has no message" in run("replay", "app:bus", "abc", status=1)


def test_an_edit_needs_a_reason_and_shows_its_diff(project, run):
    [message] = dead(project, run)
    assert "--reason" in run("failed", "edit", message, "--set", "currency=EUR", status=2)
    assert '+   "currency": "EUR"' in run(
        "failed", "edit", message, "--set", "currency=EUR", "--reason", "Wrong"
    )
    run("worker", "app:bus", "--burst")
    assert "Succeeded" in run("show", message)


def test_limits_pauses_and_cancelling_with_undo(project, run):
    project.python("from app import *; bus.dispatch_many([Receipt('a')] * 4 + [Chain(Charge(1), Charge(2))])")
    assert run("pause", "--queue", "Billing") == "Paused the queue billing.\n"
    run("worker", "app:bus", "--burst")
    assert re.search(r"mail +rate +acme +1 of 1 +3 ", run("limits"))
    assert re.search(r"running +1 of 2 ", run("chains", "--state", "Running"))
    assert (
        run("cancel", "--key", "acme", "--dry-run")
        == "Would cancel 3 waiting messages under mail for acme.\n"
    )
    undo = re.search("`buslens (.*)`", run("cancel", "--query", "type:Receipt", input="y\n"))[1]
    assert re.search(r"acme +1 of 1 +0 ", run("limits"))
    assert run(*undo.split()) == "Restored 3 messages.\n"
    assert "Did you mean billing?" in run("resume", "--queue", "biling", status=1)


def test_a_worker_is_listed_and_stopped(project, run, bus):
    process = project.start("worker", "app:bus")
    [worker] = wait_until(lambda: live_workers(bus.store))
    assert re.search(f"{worker.id} +live", run("workers"))
    run("workers", "--stop", worker.id)
    assert process.wait(30) == 0
    assert "was stopped by" in run("workers")


def test_tail_follows_what_matches(project, run):
    dead(project, run)
    tail = project.start("tail", "state:dead", "payload.order:1")
    wait_until(lambda: "Following" in tail.log.read_text())
    _, wanted = dead(project, run, 2)
    wait_until(lambda: wanted in tail.log.read_text())
    tail.send_signal(signal.SIGINT)
    assert (tail.wait(30), tail.log.read_text().count("no minor unit")) == (0, 1)


@on_stores("sqlite")
def test_the_doctor_checks_stored_messages_against_new_code(project, run):
    assert "There is no store" in run("doctor", "app:bus")
    project.python("from app import *; bus.dispatch(Chain(Charge(1), Receipt('a'), Receipt('b')))")
    assert "Nothing is wrong" in run("doctor", "app:bus", "--code-only")
    assert "billing has 1 message waiting and no live worker" in run("doctor", "app:bus", status=1)
    assert "buslens worker app.py billing" in run("doctor", "app.py", status=1)

    project.write(
        APP.replace("Receipt", "Letter")
        .replace("order: int", "order: int\n        tenant: str")
        .replace("Collector().attach(bus)", "")
    )
    report = run("doctor", "app:bus", "--code-only", status=1)
    for finding in (
        "cannot read 2 future chain steps of type app.Receipt",
        "missing required field `tenant`",
        "No collector",
    ):
        assert finding in report
