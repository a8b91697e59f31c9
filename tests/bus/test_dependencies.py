import asyncio
import functools
import sqlite3
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Annotated, NewType

import pytest

from buslens.bus import Chain, ConfigurationError, Context, RateLimit, Registry, Retry
from buslens.bus.testing import Harness
from support.buses import drain, stored


@dataclass(frozen=True)
class Job:
    fails: bool = False


@dataclass(frozen=True)
class MarkFailed:
    pass


class Pool:
    pass


@dataclass
class Session:
    pool: Pool


@pytest.fixture
def log():
    return []


@pytest.fixture(params=["sync factory", "async factory"])
def provided(request, bus, log):
    def pool():
        log.append("pool opened")
        yield Pool()
        log.append("pool closed")

    def session(pool: Pool):
        try:
            yield Session(pool)
        except ValueError:
            log.append("rolled back")
        else:
            log.append("committed")

    async def async_session(pool: Pool):
        try:
            yield Session(pool)
        except ValueError:
            log.append("rolled back")
        else:
            log.append("committed")

    bus.provide(Pool, pool, scope="worker")
    bus.provide(Session, session if request.param == "sync factory" else async_session)


@pytest.fixture(params=["sync handler", "async handler"])
def sessions(request, bus):
    given = []

    def work(message: Job, session: Session, context: Context):
        given.append(session)
        if message.fails:
            raise ValueError("no")

    async def work_async(message: Job, session: Session, context: Context):
        work(message, session, context)

    bus.handler(work if request.param == "sync handler" else work_async)
    return given


def test_inline_each_run_is_cleaned_up_and_a_factory_cannot_hide_a_failure(
    bus, provided, sessions, log, dispatch
):
    dispatch(bus, Job())
    with pytest.raises(ValueError, match="no"):
        dispatch(bus, Job(fails=True))
    assert log == ["pool opened", "committed", "rolled back"]
    assert sessions[0] is not sessions[1]


def test_a_worker_shares_its_lasting_values_and_closes_them(bus, provided, sessions, log):
    bus.route(Job, retry=Retry(max_retries=0))
    bus.dispatch_many([Job(), Job(), Job(fails=True)])
    drain(bus, concurrency=3)
    bus.close()
    assert len({id(each.pool) for each in sessions}) == 1
    assert sorted(log[1:-1]) == ["committed", "committed", "rolled back"]
    assert (log[0], log[-1]) == ("pool opened", "pool closed")
    assert len(stored(bus, "dead")) == 1


def test_a_failed_clean_up_fails_the_handler(bus):
    def pool():
        yield Pool()
        raise ConnectionError("the commit failed")

    bus.provide(Pool, pool)
    bus.route(Job, retry=Retry(max_retries=0))

    @bus.handler
    def work(message: Job, pool: Pool): ...

    bus.dispatch(Job())
    drain(bus)
    assert len(stored(bus, "dead")) == 1


def test_a_sync_factory_runs_on_its_sync_handlers_thread(bus):
    threads = []

    def pool():
        threads.append(threading.current_thread())
        yield Pool()
        threads.append(threading.current_thread())

    bus.provide(Pool, pool)

    @bus.handler
    def work(message: Job, pool: Pool):
        threads.append(threading.current_thread())

    asyncio.run(bus.dispatch_async(Job()))
    assert threads == [threads[0]] * 3
    assert threads[0] is not threading.current_thread()


def test_an_async_lasting_value_is_made_once_and_ends_with_the_worker(bus, log):
    async def pool():
        await asyncio.sleep(0)
        log.append("opened")
        yield Pool()
        log.append("closed")

    bus.provide(Pool, pool, scope="worker")
    bus.route(Job)

    @bus.handler
    async def work(message: Job, pool: Pool): ...

    bus.dispatch_many([Job()] * 5)
    drain(bus, concurrency=5)
    assert log == ["opened", "closed"]


def test_an_on_error_handler_gets_a_session_of_its_own(bus, provided, sessions, log):
    bus.route(Job, MarkFailed, retry=Retry(max_retries=0))

    @bus.handler
    def mark(message: MarkFailed, session: Session, context: Context):
        log.append(context.failure.type)

    bus.dispatch(Chain(Job(fails=True), on_error=MarkFailed()))
    drain(bus)
    assert log[1:4] == ["rolled back", "ValueError", "committed"]


def test_a_test_overrides_a_factory_until_its_end(bus, provided, sessions):
    fake = Session(Pool())
    with Harness(bus) as harness:
        harness.provide(Session, lambda: fake)
        bus.dispatch(Job())
    bus.dispatch(Job())
    assert [each is fake for each in sessions] == [True, False]


def test_a_parameter_that_nothing_provides_stops_a_worker_from_starting(project):
    project.write("""
        import sqlite3
        from dataclasses import dataclass
        from buslens.bus import Bus
        bus = Bus(default_queue="jobs")
        @dataclass
        class Job: ...
        @bus.handler
        def work(message: Job, database: sqlite3.Connection): ...
    """)
    done = project.buslens("worker", "app:bus", "--burst")
    assert done.returncode != 0
    assert "Nothing can fill the parameter `database` of the handler app.work" in done.stderr


def test_factories_that_cannot_work_are_refused(bus, sessions):
    bus.provide(Session, Session, scope="worker")
    with pytest.raises(ConfigurationError, match="`pool` of the factory of Session"):
        bus.routes()
    bus.provide(Pool, Pool)
    with pytest.raises(ConfigurationError, match="Session lasts as long as its worker"):
        bus.routes()
    with pytest.raises(ConfigurationError, match="provided twice"):
        bus.provide(Pool, Pool)
    with pytest.raises(ConfigurationError, match="lambda: value"):
        bus.provide(int, 5)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_factory_can_ask_for_the_context(bus, dispatch, is_async):
    def name(context: Context):
        return context.envelope.id

    async def name_async(context: Context):
        return context.envelope.id

    bus.provide(str, name_async if is_async else name)

    @bus.handler
    def work(message: Job, name: str):
        return name

    sent = dispatch(bus, Job())
    assert sent.result == sent.id


def test_a_lasting_value_cannot_need_the_context(bus):
    def pool(context: Context): ...

    @bus.handler
    def work(message: Job, pool: Pool): ...

    bus.provide(Pool, pool, scope="worker")
    with pytest.raises(
        ConfigurationError, match="Pool lasts as long as its worker, so it cannot need Context"
    ):
        bus.routes()
    with pytest.raises(ConfigurationError, match="Context needs no factory"):
        bus.provide(Context, pool)


async def open_pool():
    pool = Pool()
    pool.loop = asyncio.get_running_loop()
    return pool


def test_beside_an_async_value_a_sync_one_is_still_made_on_the_handlers_thread(bus, dispatch):
    def database():
        with closing(sqlite3.connect(":memory:")) as opened:
            yield opened

    bus.provide(Pool, open_pool)
    bus.provide(sqlite3.Connection, database)

    @bus.handler
    def work(message: Job, pool: Pool, database: sqlite3.Connection):
        return type(pool), database.execute("SELECT 1").fetchone()

    assert dispatch(bus, Job()).result == (Pool, (1,))


def test_an_async_handler_under_a_plain_decorator_shares_its_values_loop(bus, dispatch):
    async def work(message: Job, pool: Pool):
        return pool.loop is asyncio.get_running_loop()

    bus.provide(Pool, open_pool)
    bus.handler(functools.wraps(work)(lambda *given, **named: work(*given, **named)))
    assert dispatch(bus, Job()).result is True


def test_a_context_manager_that_a_plain_function_hands_on_is_entered(bus, log):
    @contextmanager
    def begin():
        yield Pool()
        log.append("committed")

    bus.provide(Pool, lambda: begin())

    @bus.handler
    def work(message: Job, pool: Pool):
        log.append(type(pool))

    bus.dispatch(Job())
    assert log == [Pool, "committed"]


def test_a_lambda_around_an_async_factory_is_named_as_the_fault(bus):
    bus.provide(Pool, lambda: open_pool())

    @bus.handler
    async def work(message: Job, pool: Pool): ...

    with pytest.raises(ConfigurationError, match="Pool hides an async function"):
        bus.dispatch(Job())


Replica = NewType("Replica", Pool)


def test_two_values_of_one_class_are_never_mixed_up(bus):
    bus.provide(Pool, lambda: "primary")
    with pytest.raises(ConfigurationError, match="NewType"):
        bus.provide(Annotated[Pool, "replica"], lambda: "replica")
    bus.provide(Replica, lambda: "replica")

    @bus.handler
    def work(message: Job, pool: Pool, replica: Replica):
        return pool, replica

    assert bus.dispatch(Job()).result == ("primary", "replica")


class TestAHandlerWithItsOwnRoute:
    @pytest.fixture(autouse=True)
    def handlers(self, bus, log):
        mail, search = Registry(), Registry()

        @mail.handler(name="mail", queue="mail", retry=Retry(max_retries=2, delay=0))
        def send(message: Job):
            log.append("mail")
            if message.fails:
                raise ValueError("no")

        @search.handler(name="search", queue="search", limits=[RateLimit("index", 1, per=3600)])
        async def index(message: Job):
            log.append("search")

        bus.include(mail)
        bus.include(search)

    def test_each_has_its_own_queue_retries_and_limits(self, bus, log, dispatch):
        dispatch(bus, Job(fails=True))
        dispatch(bus, Job())
        assert sorted(row.queue for row in stored(bus)) == ["mail", "mail", "search", "search"]
        drain(bus, queues=("mail",))
        assert log == ["mail"] * 4
        drain(bus, queues=("search",))
        assert log[4:] == ["search"]
        assert [row.queue for row in stored(bus, "dead")] == ["mail"]

    def test_a_failing_neighbour_does_not_send_the_copies_twice(self, bus, log):
        bus.route(Job, queue="events", retry=Retry(max_retries=2, delay=0))

        @bus.handler
        def audit(message: Job):
            log.append("audit")
            if log.count("audit") < 3:
                raise ValueError("not yet")

        bus.dispatch(Job())
        drain(bus)
        assert sorted(log) == ["audit", "audit", "audit", "mail", "search"]

    def test_they_are_listed_as_routes(self, bus):
        assert [route.handlers for route in bus.routes()] == [("mail",), ("search",)]
