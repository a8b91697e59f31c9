import contextlib
import threading
from dataclasses import dataclass
from datetime import datetime

import pytest

from buslens.bus import Bus, ConfigurationError
from buslens.bus.schedules.state import read_schedules
from buslens.bus.workers import Worker, WorkerOptions
from buslens.bus.workers.roster import live_workers
from support.buses import Clock, drain, stored
from support.depot import TOKEN, ShipOrder, depot
from support.serving import served
from support.waiting import wait_until

__all__ = ["depot"]

APP = """
    import pathlib, time
    from dataclasses import dataclass
    from buslens.bus import Bus

    bus = Bus(default_queue="jobs", clock=lambda: time.time() + float(pathlib.Path("ahead").read_text()))

    @dataclass
    class Tick:
        name: str
        at: str

    for name, cron in (("hourly", "30 * * * *"), ("nightly", "30 2 * * *")):
        bus.schedule(name, lambda at, name=name: Tick(name, f"{at:%H:%M%z}"), cron=cron, tz="Europe/Berlin")

    @bus.handler
    def tick(message: Tick):
        with open(message.name, "a") as file:
            file.write(message.at + "\\n")
"""


@dataclass(frozen=True)
class Report:
    at: datetime


@pytest.mark.parametrize(
    ("day", "hourly", "nightly"),
    [
        ("2031-03-30", ["01:30+0100", "03:30+0200", "04:30+0200"], ["03:00+0200"]),
        ("2031-10-26", ["02:30+0200", "02:30+0100", "03:30+0100"], ["02:30+0200"]),
    ],
    ids=["spring", "autumn"],
)
def test_four_workers_fire_each_occurrence_once_across_a_restart(project, day, hourly, nightly):
    clock = Clock()

    def move_to(moment):
        clock.ahead += moment - clock()
        (project.folder / "next").write_text(str(clock.ahead))
        (project.folder / "next").rename(project.folder / "ahead")

    def start():
        workers = project.start("worker", "app:bus", "-p", 4, "--lease", "1d")
        wait_until(lambda: len(live_workers(bus.store)) == 4 and len(read_schedules(bus.store)) == 2, 60)
        return workers

    def settled():
        return not stored(bus) and all(
            each.next_at > clock() for each, _ in read_schedules(bus.store).values()
        )

    project.write(APP)
    move_to(midnight := datetime.fromisoformat(f"{day}T00:00Z").timestamp())
    with contextlib.closing(Bus(clock=clock)) as bus:
        workers = start()
        for half_hours in range(1, 7):
            move_to(midnight + 1800 * half_hours + 1)
            wait_until(lambda: settled() and settled())
            if half_hours == 2:
                workers.terminate()
                assert workers.wait() == 0
                workers = start()
    assert (project.lines("hourly"), project.lines("nightly")) == (hourly, nightly)


@pytest.fixture
def timed():
    clock, ran = Clock(), []
    clock.ahead = datetime.fromisoformat("2031-01-01T00:10Z").timestamp() - clock()
    with contextlib.closing(Bus(default_queue="jobs", clock=clock)) as bus:

        @bus.handler
        def report(message: Report):
            ran.append(message.at.hour)

        yield bus, clock, ran


@pytest.mark.parametrize(("catch_up", "hours"), [(True, [5]), (False, [])])
def test_of_missed_runs_only_the_latest_is_made_up(timed, catch_up, hours):
    bus, clock, ran = timed
    bus.schedule("report", lambda at: Report(at), cron="@Hourly", catch_up=catch_up)
    drain(bus)
    clock.ahead += 5 * 3600
    drain(bus)
    drain(bus)
    assert ran == hours


def test_an_occurrence_whose_message_cannot_be_made_is_tried_again(timed):
    bus, clock, ran = timed
    faults = [ConnectionError("the database is away")]

    def make(at):
        if faults:
            raise faults.pop()
        return Report(at)

    bus.schedule("report", make, cron="0 * * * *")
    drain(bus)
    clock.ahead += 3600
    drain(bus)
    assert read_schedules(bus.store)["report"][0].error == "ConnectionError: the database is away"
    clock.ahead += 30
    drain(bus)
    assert (ran, read_schedules(bus.store)["report"][0].error) == ([1], None)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cron": "0 25 * * *"}, "bad hour"),
        ({"cron": "*/90 * * * *"}, "a step of 90 is more than its field's 60 values"),
        ({"cron": "0 0 * * *", "tz": "CEST"}, "Name one such as Europe/Berlin"),
        ({"cron": "0 0 * * *", "tz": "Europe/Berln"}, "Did you mean Europe/Berlin"),
        ({"cron": "every day"}, "wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "cannot use"),
        ({"cron": "0 0 * * *", "tz": "Berlin"}, "Did you mean Europe/Berlin"),
        ({"cron": "0 0 * * *", "tz": "../etc/passwd"}, "There is no time zone"),
    ],
)
def test_a_bad_expression_or_zone_is_refused_when_declared(bus, options, complaint):
    with pytest.raises(ConfigurationError, match=complaint):
        bus.schedule("report", lambda at: Report(at), **options)


def test_spacing_and_case_do_not_matter(bus):
    bus.schedule("report", lambda at: Report(at), cron=" 0  7 * *\tMon-FRI ", tz=" america/new york")
    assert bus.catalog.schedules["report"].zone.key == "America/New_York"


def test_an_operator_sees_runs_and_forgets_a_schedule(depot, project, monkeypatch):
    depot.bus.schedule("restock", lambda: ShipOrder(7), cron="0 0 1 1 *")
    depot.work()
    with served(depot.dashboard(), ws="none") as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert "Not yet" in client.get("/schedules").text
        assert "will dispatch restock now" in project.buslens("schedules", "run", " Restock").stdout
        assert client.post("/api/schedules/run?name=restok").status_code in (400, 404)
        depot.work()
        [listed] = client.get("/api/schedules").json()["items"]
        assert (listed["last_message"]["state"], listed["overdue"]) == ("succeeded", False)
        assert "succeeded" in project.buslens("schedules").stdout

        monkeypatch.setattr(depot.bus.store, "now", lambda: listed["next_at"] + 120)
        assert "Overdue" in client.get("/schedules").text
        assert "The schedule restock was due" in client.get("/").text
        client.post("/api/schedules/forget?name=restock")
        assert "No schedules yet" in client.get("/schedules").text


def test_a_function_that_outlasts_its_claim_still_fires_once(timed):
    bus, clock, ran = timed
    calls = []

    def make(at):
        calls.append(release := threading.Event())
        release.wait(60)
        return Report(at)

    bus.schedule("report", make, cron="0 * * * *")
    drain(bus)
    clock.ahead += 3600
    workers = [threading.Thread(target=drain, args=[bus]) for _ in range(2)]
    for count, worker in enumerate(workers, 1):
        clock.ahead += 25
        worker.start()
        wait_until(lambda count=count: len(calls) == count)
    for release, worker in zip(calls, workers, strict=True):
        release.set()
        worker.join()
        assert ran == [1]


def test_a_function_that_dispatches_by_itself_sends_nothing_and_is_told_why(timed):
    bus, clock, ran = timed
    bus.schedule("report", lambda at: bus.dispatch(Report(at)), cron="0 * * * *")
    for step in (0, 3600, 30, 30):
        clock.ahead += step
        drain(bus)
    assert ran == []
    assert "must return its message" in read_schedules(bus.store)["report"][0].error


def test_the_definition_of_a_worker_that_has_gone_gives_way(timed):
    bus, clock, _ = timed
    bus.schedule("report", lambda at: Report(at), cron="0 * * * *")
    staying = Worker(bus, WorkerOptions())
    clock.ahead += 1
    with contextlib.closing(Bus(default_queue="jobs", clock=clock)) as restarted:
        restarted.schedule("report", lambda at: Report(at), cron="@yearly")
        drain(restarted)
    (thread := threading.Thread(target=staying.run)).start()
    try:
        clock.ahead += 60
        wait_until(lambda: read_schedules(bus.store)["report"][0].cron == "0 * * * *", 10)
    finally:
        staying.stop()
        thread.join()


def test_years_of_missed_seconds_are_not_counted_one_by_one(timed):
    bus, clock, ran = timed
    bus.schedule("report", lambda at: Report(at), cron="* * 0-4 * * *")
    drain(bus)
    clock.ahead += 3650 * 86400 + 6 * 3600
    drain(bus)
    assert ran == [4]
