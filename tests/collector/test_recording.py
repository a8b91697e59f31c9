import asyncio
import gc
import os
import sqlite3
import threading
import time
import weakref
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pytest

from buslens.bus import Bus, Retry, RetryAfter, Secret, journal
from buslens.bus.controls import dead_letters
from buslens.bus.errors import ConfigurationError, StoreError
from buslens.bus.workers import Worker, WorkerOptions
from buslens.collector import Collector
from buslens.collector.payloads import LARGEST_PAYLOAD
from buslens.collector.state import SILENCE
from support.stories import lifecycle
from support.waiting import wait_until

MARKER = "swordfish"


@dataclass
class Job:
    data: Any = None
    fails: bool = False


@dataclass
class Call:
    data: Any = None
    fails: bool = False


@dataclass
class Login:
    password: str
    answer: Annotated[str, Secret]


@dataclass
class Remark:
    text: str


@pytest.fixture(autouse=True)
def handlers(bus):
    bus.route(Job, queue="jobs", retry=Retry(max_retries=1, delay=0))

    @bus.handler(name="work")
    def work(message: Job | Call):
        if message.fails:
            raise ValueError("it broke")
        return message.data() if callable(message.data) else message.data


def drain(bus):
    Worker(bus, WorkerOptions(queues=("jobs",), burst=True)).run()


def trace_of(collector, envelope):
    assert collector.flush()
    return collector.traces.message(envelope.id)


def test_an_inline_message_is_recorded_as_it_was_dispatched(bus, collector):
    bus.handler(name="spoil")(_spoil)
    trace = trace_of(collector, bus.dispatch(Call(["kept"]), stamps=[Remark("hello")]))
    assert trace.payload == {"data": ["kept"], "fails": False}
    assert trace.summary.preview == "fails=false data=kept"
    assert (trace.summary.state, trace.summary.queue, trace.summary.attempts) == ("succeeded", None, 1)
    assert [handler.name for handler in trace.attempts[0].handlers] == ["work", "spoil"]
    assert [event.kind for event in trace.events] == ["dispatched", "succeeded"]
    assert trace.stamps[0].fields == {"text": "hello"}
    assert Path(__file__).name in trace.origin


def _spoil(message: Call):
    message.data.clear()


def test_an_inline_failure_keeps_its_frames(bus, collector):
    with pytest.raises(ValueError, match="it broke"):
        bus.dispatch(Call(fails=True))
    collector.flush()
    [summary] = collector.traces.messages("state:failed broke queue:inline").items
    [failure] = collector.traces.message(summary.id).attempts[0].failures
    assert (failure.type, failure.frames[-1].function) == ("ValueError", "handlers.<locals>.work")


def test_a_cancelled_inline_message_does_not_stay_running(bus, collector):
    @bus.handler
    async def wait_for_ever(message: Remark):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(bus.dispatch_async(Remark("never mind")))
    collector.flush()
    assert [summary.state for summary in collector.traces.messages().items] == ["failed"]


def test_a_dead_letter_tells_its_whole_story(bus, collector):
    envelope = bus.dispatch(Job(fails=True))
    assert trace_of(collector, envelope).summary.state == "queued"
    drain(bus)
    dead_letters.retry(bus, envelope.id, actor="ops")
    trace = trace_of(collector, envelope)
    assert [event.kind for event in trace.events] == [
        *("dispatched", "sent", "received", "failed", "retry_scheduled"),
        *("received", "failed", "dead_lettered", "operator_retried"),
    ]
    assert trace.events[-1].detail["actor"] == "ops"
    assert [(attempt.number, attempt.failures[0].message) for attempt in trace.attempts] == [
        (1, "it broke"),
        (2, "it broke"),
    ]
    assert (trace.summary.state, trace.summary.error_type) == ("queued", "ValueError")


def test_a_deferral_is_no_failure_and_children_name_their_cause(bus, collector):
    waits = [RetryAfter(0)]

    @bus.handler
    def fan_out(message: Job):
        if waits:
            raise waits.pop()
        bus.dispatch(Call(1))
        bus.dispatch(Call(2))

    parent = bus.dispatch(Job())
    drain(bus)
    trace = trace_of(collector, parent)
    assert [attempt.outcome for attempt in trace.attempts] == ["deferred", "succeeded"]
    assert trace.summary.error_type is None
    assert collector.traces.messages("error:*").items == []
    children = collector.traces.messages(f"parent:{parent.id}").items[::-1]
    assert [(child.preview, child.flow_id) for child in children] == [
        (f"data={n} fails=false", parent.id) for n in (1, 2)
    ]
    assert bus.store.records(journal.SPACE) == []


def test_no_secret_reaches_the_file(bus, collector):
    @bus.handler
    def log_in(message: Login):
        if message.password.endswith("!"):
            raise PermissionError(f"{message.password} and {message.answer} are wrong")

    for password in (f"{MARKER}1", f"{MARKER}1!"):
        with suppress(PermissionError):
            bus.dispatch(Login(password, f"{MARKER}2"), stamps=[Remark(f"said {MARKER}2")])
    bus.dispatch(
        Job({"url": f"postgres://app:{MARKER}3@db/app", "pad": "x" * 100_000, "api_key": f"{MARKER}4"}, True)
    )
    drain(bus)
    collector.catch_up()
    assert collector.traces.health().messages == 3
    collector.close()
    stored = b"".join(path.read_bytes() for path in Path(".buslens").glob("traces.db*"))
    assert b"are wrong" in stored
    assert MARKER.encode() not in stored


def test_big_payloads_are_cut_and_stay_searchable(bus, collector):
    sent = [bus.dispatch(Job({"title": "findme", "audio": os.urandom(1_000_000).hex()})) for _ in range(10)]
    trace = trace_of(collector, sent[0])
    assert trace.payload_truncated
    assert trace.payload_size == len(sent[0].body)
    assert len(trace.summary.preview) <= 160
    assert len(collector.traces.messages("payload.data.title:findme").items) == 10
    assert collector.traces.health().size < 10 * 2 * LARGEST_PAYLOAD


@pytest.mark.parametrize(
    ("body", "payload"),
    [
        (b"\xff not json", "\ufffd not json"),
        (
            b'{"n": 18446744073709551617, "nul": "a\\u0000b", "": [[]]}',
            {"n": 2**64 + 1, "nul": "a\0b", "": [[]]},
        ),
        (b'"\\ud800"', '"\\ud800"'),
        (b"[" * 5000 + b"]" * 5000, "[" * 5000 + "]" * 5000),
        (b"0", 0),
    ],
    ids=["garbage", "awkward", "surrogate", "deep", "scalar"],
)
def test_awkward_bodies_are_kept_and_listed(archive, body, payload):
    message = archive.add(body)
    assert archive.traces.message(message).payload == payload
    assert archive.find() == [message]


def test_the_buffer_holds_no_live_object(bus, collector):
    with closing(lock(collector)):
        result = weakref.ref(bus.dispatch(Call(lambda: Remark("large"))).result)
        gc.collect()
        assert result() is None


def test_tight_loops_on_many_threads_lose_nothing(bus, collect):
    collector = collect(buffer_size="4 MiB")
    threads = [
        threading.Thread(target=lambda: [bus.dispatch(Call(n)) for n in range(2500)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert collector.flush()
    assert (collector.traces.state_counts()["succeeded"], collector.traces.health().dropped_events) == (
        10_000,
        0,
    )


def lock(collector):
    """Another program holds the file's write lock."""
    collector.traces.health()
    connection = sqlite3.connect(collector.location, isolation_level=None)
    connection.execute("BEGIN IMMEDIATE")
    return connection


def test_a_stuck_writer_sheds_successes_keeps_failures_and_counts_the_drops(bus, collect):
    collector = collect(buffer_size="1 MiB")
    with closing(lock(collector)):
        assert [bus.dispatch(Call(n)).result for n in range(2000)] == list(range(2000))
        for _ in range(20):
            with suppress(ValueError):
                bus.dispatch(Call("evidence", fails=True))
        assert not collector.flush(0.01)
        dropped = collector.traces.health().dropped_events
    wait_until(collector.flush)
    assert len(collector.traces.messages("state:failed evidence").items) == 20
    health = Collector().traces.health()
    assert health.dropped_events == dropped > 2000
    assert health.last_drop_at is not None
    assert trace_of(collector, bus.dispatch(Call())).summary.state == "succeeded"


def test_shed_successes_of_a_worker_come_back_from_the_journal(bus, collect):
    collector = collect(buffer_size="1 MiB")
    with closing(lock(collector)):
        bus.dispatch_many([Job(n) for n in range(1000)])
        worker = threading.Thread(target=drain, args=[bus])
        worker.start()
        wait_until(lambda: not bus.store.counts())
    worker.join()
    collector.catch_up()
    assert collector.traces.health().dropped_events > 0
    assert collector.traces.state_counts()["succeeded"] == 1000


def test_an_unusable_file_changes_no_outcome_and_is_reported_once(bus, collect, caplog):
    Path("traces.db").write_text("not a database, " * 100)
    collector = collect("traces.db")
    for _ in range(3):
        first = bus.dispatch(Call(7))
        assert (first.result, collector.flush()) == (7, False)
    assert ["traces.db" in record.message for record in caplog.records] == [True]
    with pytest.raises(StoreError, match=r"traces\.db"):
        collector.traces.messages()
    Path("traces.db").unlink()
    assert trace_of(collector, first).summary.state == "succeeded"


def test_one_event_that_cannot_be_stored_takes_no_other_with_it(bus, collector):
    broken = Bus(clock=lambda: float("nan"))
    broken.handler(name="spoil")(_spoil)
    collector.attach(broken)
    for each in (bus, broken, bus):
        each.dispatch(Call([]))
    wait_until(lambda: collector.flush() and collector.traces.health().dropped_events == 2)
    assert collector.traces.state_counts()["succeeded"] == 2


def test_a_long_attempt_stays_running_while_its_process_lives(bus, collect):
    ahead = 0
    collector = collect(clock=lambda: time.time() + ahead)

    def take_long():
        nonlocal ahead
        collector.flush()
        ahead = 10 * SILENCE
        collector.catch_up()
        return wait_until(lambda: collector.traces.messages("state:running").items)

    envelope = bus.dispatch(Call(take_long))
    assert [summary.id for summary in envelope.result] == [envelope.id]


def test_dead_letters_are_indexed_again_when_the_traces_are_deleted(bus, collector):
    sent = bus.dispatch_many([Job(f"word{n}", fails=True) for n in range(3)])
    drain(bus)
    collector.catch_up()
    before = collector.traces.message(sent[1].id)
    Path(collector.location).unlink()
    wait_until(lambda: collector.traces.state_counts()["dead"] == 3)
    [found] = collector.traces.messages("word1 error:broke handler:work").items
    after = collector.traces.message(found.id)
    assert (after.summary.reason, after.payload) == (before.summary.reason, before.payload)
    assert [attempt.failures for attempt in after.attempts] == [
        attempt.failures for attempt in before.attempts
    ]


def test_a_death_that_no_collector_saw_is_found(bus, collect):
    first = collect()
    envelope = bus.dispatch(Job(fails=True))
    first.close()
    drain(bus)
    assert first.traces.message(envelope.id).summary.state == "queued"
    collect().catch_up()
    assert first.traces.message(envelope.id).summary.state == "dead"


def test_only_attached_buses_are_recorded_and_only_once(bus, collector):
    other = Bus()
    other.handler(name="spoil")(_spoil)
    collector.attach(bus)
    other.dispatch(Call([]))
    assert not Path(".buslens").exists()
    bus.dispatch(Call())
    collector.flush()
    assert (collector.traces.health().messages, bus.observers) == (1, [collector])


def test_a_successful_message_takes_under_a_kilobyte_and_reads_well_in_sql(archive):
    archive.store(
        [lifecycle({"podcast_id": n, "tenant": "acme", "title": f"Episode {n}"}) for n in range(3000)]
    )
    assert archive.traces.health().size / 3000 < 1024
    assert archive.sql("SELECT kind, at, producer, sequence FROM events LIMIT 1") == [
        ("sent", "2026-03-31 11:59:59.000", "test", 1)
    ]
    assert archive.sql(
        "SELECT dispatched, json_extract(payload, '$.title') FROM recent_messages LIMIT 1"
    ) == [("2026-03-31 11:59:59", "Episode 2999")]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"path": "sqlite:///traces.db"}, "path of a file"),
        ({"path": "."}, "is a folder"),
        ({"path": Bus()}, "attach"),
        ({"max_age": 0}, "max_age must be above zero"),
        ({"max_size": 500}, "max_size must be 1 MiB or more"),
        ({"max_size": "lots"}, "not a size"),
    ],
)
def test_bad_options_are_refused_at_once(options, says):
    with pytest.raises(ConfigurationError, match=says):
        Collector(**options)


def test_the_location_comes_from_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("BUSLENS_TRACES", "elsewhere/t.db")
    assert Collector().location == str(tmp_path / "elsewhere/t.db")
