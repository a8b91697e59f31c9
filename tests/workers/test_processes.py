"""`buslens worker`, as real processes."""

import os
import signal
from collections import Counter

import psutil
import pytest

from buslens.bus.workers.roster import known_workers, live_workers, request_stop
from support.buses import dead_headers, stored
from support.servers import on_every_store, on_stores
from support.waiting import wait_until
from support.workers import assert_a_late_acknowledgement_changes_nothing, with_app

APP = """
    import asyncio, ctypes, os, signal, time
    from dataclasses import dataclass
    from buslens.bus import Bus, Retry

    bus = Bus()

    @dataclass
    class Work:
        n: int
        does: str = "nothing"
        seconds: float = 0

    @dataclass
    class Timed(Work): ...

    @dataclass
    class Blocking:
        n: int
        seconds: float

    bus.route(Work, Blocking)
    bus.route(Timed, timeout=0.2, retry=Retry(1, delay=0))

    def note(name, message):
        with open(name, "a") as file:
            file.write(f"{message.n}\\n")

    @bus.handler
    def work(message: Work):
        note("started", message)
        match message.does:
            case "sleep":
                time.sleep(message.seconds)
            case "hold the interpreter":
                ctypes.PyDLL(None).sleep(int(message.seconds))
            case "wait for a file":
                while not os.path.exists("go"):
                    time.sleep(0.01)
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
        note("finished", message)

    @bus.handler
    async def block_the_loop(message: Blocking):
        note("started", message)
        time.sleep(message.seconds)
        note("finished", message)
"""


@pytest.fixture
def app(project):
    return with_app(project, APP)


def test_a_burst_prints_its_locations_works_and_exits(app, bus):
    app.send("map(Work, range(200))")
    done = app.buslens("worker", "app:bus", "--burst", "--processes", 2, "--concurrency", 2)
    assert done.returncode == 0, done.stderr
    assert f"Store:  {bus.store.location}" in done.stdout
    assert "Traces: none" in done.stdout
    assert sorted(map(int, app.lines("finished"))) == list(range(200))


@on_every_store
def test_four_workers_run_each_slow_message_once(app, bus):
    app.send("Work(n, 'sleep', 0.2) for n in range(20)")
    assert [worker.wait() for worker in [app.worker("--burst") for _ in range(4)]] == [0] * 4
    assert sorted(map(int, app.lines("started"))) == list(range(20))
    assert len({status.id for status in known_workers(bus.store)}) == 4


@on_every_store
def test_leases_outlast_handlers_that_sleep_hold_the_interpreter_or_block_the_loop(app, bus):
    app.send("[Work(0, 'sleep', 5), Work(1, 'hold the interpreter', 5), Blocking(2, 5)]")
    assert app.worker("--burst", "--lease", 2, "--processes", 4).wait() == 0
    assert sorted(app.lines("started")) == ["0", "1", "2"]
    assert stored(bus) == []


@on_every_store
def test_a_paused_owner_loses_its_lease_and_its_late_acknowledgement_changes_nothing(app, bus):
    assert_a_late_acknowledgement_changes_nothing(app, bus)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
@on_every_store
def test_a_stop_lets_the_handler_finish_and_gives_the_rest_back_uncharged(app, bus, stop):
    app.send("[*map(Work, range(100)), Work(100, 'wait for a file'), *map(Work, range(101, 150))]")
    worker = app.worker()
    wait_until(lambda: "100" in app.lines("started"))
    os.killpg(worker.pid, stop)
    wait_until(lambda: "Stopping" in worker.log.read_text() and len(stored(bus, "ready")) == 49)
    (app.folder / "go").touch()
    assert worker.wait() == 0
    assert app.lines("finished")[-1] == "100"
    assert [(row.state, row.attempts, row.crashes) for row in stored(bus)] == [("ready", 0, 0)] * 49


def test_a_handler_that_outlasts_the_grace_period_runs_again_uncharged(app, bus):
    app.send("[Work(0, 'wait for a file')]")
    worker = app.worker("--grace", "100ms")
    wait_until(lambda: app.lines("started"))
    worker.terminate()
    assert worker.wait() == 0
    app.worker()
    wait_until(lambda: len(app.lines("started")) == 2)
    assert [(row.attempts, row.failures, row.crashes) for row in stored(bus)] == [(1, 0, 0)]


@on_every_store
def test_a_poison_message_is_dead_after_three_crashes_and_its_neighbours_are_not_blamed(app, bus):
    app.send("Work(n, 'die' if n == 60 else 'nothing') for n in range(100)")
    assert app.worker("--burst", "--concurrency", 3).wait() == 0
    assert Counter(app.lines("started"))["60"] == 3
    assert set(map(int, app.lines("finished"))) == set(range(100)) - {60}
    headers = dead_headers(bus)
    assert headers.reason == "its worker was lost 3 times in a row"
    assert "was killed by SIGKILL" in headers.history[-1].failures[0].message


@on_stores("sqlite")
@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs prlimit")
def test_a_worker_keeps_its_outcome_until_a_full_disk_has_room_again(app, bus):
    app.send("[Work(0, 'wait for a file')]")
    worker = app.worker("--burst")
    wait_until(lambda: app.lines("started"))
    [child] = psutil.Process(worker.pid).children()
    usual = child.rlimit(psutil.RLIMIT_FSIZE)
    child.rlimit(psutil.RLIMIT_FSIZE, (4000, usual[1]))
    (app.folder / "go").touch()
    wait_until(lambda: app.lines("finished") and "has space" in worker.log.read_text())
    child.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert (worker.wait(), app.lines("started"), stored(bus)) == (0, ["0"], [])


def test_a_sync_handler_past_its_timeout_is_ended_before_it_is_retried(app, bus):
    app.send("[Timed(0, 'sleep', 600), Work(1, 'sleep', 1)]")
    assert app.worker("--burst", "--concurrency", 2).wait() == 0
    assert (sorted(app.lines("started")), app.lines("finished")) == (["0", "0", "1"], ["1"])
    history = dead_headers(bus).history
    assert [each.failures[0].type.rpartition(".")[2] for each in history] == ["HandlerTimeout"] * 2
    assert history[0].failures[0].frames[-1].function == "work"


def test_the_supervisor_ends_a_timed_out_handler_that_holds_the_interpreter(app, bus):
    app.send("[Timed(0, 'hold the interpreter', 600)]")
    worker = app.worker()
    wait_until(lambda: len(app.lines("started")) == 2)
    assert "past its timeout without letting go" in worker.log.read_text()


def test_a_killed_supervisor_leaves_no_process_and_its_messages_run_again(app, bus):
    app.send("[Work(0, 'wait for a file')]")
    worker = app.worker("--lease", 1)
    wait_until(lambda: app.lines("started"))
    [child] = psutil.Process(worker.pid).children()
    worker.kill()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    (app.folder / "go").touch()
    assert app.worker("--burst").wait() == 0
    assert app.lines("finished") == ["0"]


def test_max_messages_ends_the_command(app):
    app.send("map(Work, range(9))")
    assert app.worker("--max-messages", 4).wait() == 0
    assert len(app.lines("finished")) == 4


def test_reload_survives_broken_code_and_picks_up_the_mended_code(app, bus):
    worker = app.worker("--reload")
    wait_until(lambda: live_workers(bus.store))
    app.write("def broken(:")
    wait_until(lambda: "Waiting for the code to change" in worker.log.read_text())
    app.write(APP.replace('"finished"', '"reloaded"'))
    app.send("[Work(1)]")
    wait_until(lambda: app.lines("reloaded"))
    worker.terminate()
    assert worker.wait() == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["ap:bus"], "There is no module ap"),
        (["app:bus", "defualt"], "Did you mean default?"),
        (["app:bus", "--lease", "soon"], "'soon' is not a duration"),
        (["app:bus", "--lease", "0.1"], "lease must be at least 1 s"),
        (["app:bus", "--max-memory", "512"], "not a size with a unit"),
        (["app:bus", "--concurrency", "0"], "--concurrency"),
    ],
)
def test_bad_input_gets_one_line(app, arguments, said):
    done = app.buslens("worker", *arguments)
    assert done.returncode != 0
    [line] = done.stderr.splitlines()
    assert said in line


def test_an_operator_stops_one_process_and_the_others_go_on(app, bus):
    worker = app.worker("--processes", 2, "--lease", 1)
    stopped, other = wait_until(lambda: len(found := live_workers(bus.store)) == 2 and found)
    request_stop(bus.store, stopped.id, actor="on-call")
    wait_until(lambda: f"{stopped.id} was stopped by on-call" in worker.log.read_text())
    app.send("[Work(1)]")
    wait_until(lambda: app.lines("finished"))
    assert [status.id for status in live_workers(bus.store)] == [other.id]
