import asyncio
import contextlib
import contextvars
import gc
import threading

import pytest
from hypothesis import given, settings
from sqlalchemy import create_engine, event, select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, scoped_session, sessionmaker

from buslens.bus import ConfigurationError
from support.buses import drain
from support.held import Inline, Mail, Undo, blocks, check_against_model, sent


class Model(DeclarativeBase):
    pass


class Order(Model):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    note: Mapped[str | None]


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    url = "sqlite:///shop.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    engine = create_engine(url.replace("postgresql", "postgresql+psycopg"))
    Model.metadata.create_all(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def sessions(bus, engine):
    factory = sessionmaker(engine)
    bus.follow(factory)
    return factory


def test_random_trees_of_savepoints_match_the_model(bus, sessions):
    @settings(max_examples=50)
    @given(blocks)
    def check(block):
        with sessions() as session:
            check_against_model(
                bus, block, lambda depth: session.begin_nested() if depth else session.begin()
            )

    check()


def add(session):
    session.add(Order(id=2))


def change(session):
    session.get(Order, 1).note = "changed"


def insert(session):
    session.connection().execute(text("INSERT INTO orders (id) VALUES (2)"))


def read(session):
    session.scalars(select(Order)).all()


@pytest.mark.parametrize("work", [add, change, insert, read])
@pytest.mark.parametrize("ending", ["commit", "rollback", "close"])
def test_a_transaction_that_began_by_itself(bus, sessions, work, ending):
    with sessions.begin() as session:
        session.add(Order(id=1))
    with sessions() as session:
        work(session)
        bus.dispatch(Mail(1))
        assert sent(bus) == []
        getattr(session, ending)()
    drain(bus)
    nothing_undone = ending == "commit" or (work, ending) == (read, "close")
    assert bus.ran == ([1] if nothing_undone else [])


def test_reloading_an_attribute_after_the_commit_holds_nothing(bus, sessions):
    with sessions() as session:
        session.add(order := Order(id=1))
        session.commit()
        bus.dispatch(Mail(order.id))
        assert session.in_transaction()
        assert sent(bus) == [1]


def test_a_reading_session_that_is_never_closed_still_lets_go(bus, sessions):
    session = sessions()
    read(session)
    bus.dispatch(Mail(1))
    connection = session.connection()
    del session
    gc.collect()
    connection.close()
    assert sent(bus) == [1]


def test_a_flush_that_fails_at_the_commit_discards(bus, sessions):
    with sessions.begin() as session:
        session.add(Order(id=2))
    with pytest.raises(IntegrityError), sessions.begin() as session:  # noqa: PT012
        add(session)
        bus.dispatch(Mail(1))
    drain(bus)
    assert bus.ran == []


def test_a_failed_flush_in_a_savepoint_discards_only_its_own(bus, sessions):
    with sessions.begin() as session:
        insert(session)
        bus.dispatch(Mail(1))
        with pytest.raises(IntegrityError), session.begin_nested():  # noqa: PT012
            bus.dispatch(Mail(2))
            add(session)
        bus.dispatch(Mail(3))
    assert sent(bus) == [1, 3]


def test_a_flush_hook_can_dispatch(bus, sessions):
    event.listen(sessions, "after_flush", lambda *_: bus.dispatch(Mail(1)))
    with sessions.begin() as session:
        add(session)
    with sessions() as session:
        assert session.scalar(text("SELECT count(*) FROM buslens_outbox")) == 1
    assert sent(bus) == [1]


def test_a_session_begun_on_another_thread_is_followed_where_it_is_used(bus, sessions):
    with sessions() as session:
        dependency = threading.Thread(target=contextvars.Context().run, args=(session.begin,))
        dependency.start()
        dependency.join()
        add(session)
        bus.dispatch(Mail(1))
    assert sent(bus) == []


def test_a_test_whose_wrapping_transaction_never_commits(bus, engine):
    with engine.connect() as connection, connection.begin() as wrapping:
        sessions = scoped_session(sessionmaker(connection, join_transaction_mode="create_savepoint"))
        bus.follow(sessions)
        for n, ending in enumerate([sessions.commit, sessions.rollback]):
            sessions.add(Order(id=n))
            bus.dispatch(Mail(n))
            ending()
        sessions.remove()
        wrapping.rollback()
    assert sent(bus) == [0]


def test_async_sessions_in_concurrent_tasks(bus, engine):
    url = str(engine.url).replace("sqlite", "sqlite+aiosqlite", 1)

    async def request(sessions, n, together):
        with contextlib.suppress(Undo):
            async with sessions.begin() as session:
                await session.execute(select(Order))
                await bus.dispatch_async(Mail(n))
                await bus.dispatch_async(Inline(n), after_commit=True)
                await together.wait()
                if n % 2:
                    raise Undo

    async def main():
        async_engine, together = create_async_engine(url), asyncio.Barrier(6)
        sessions, unfollowed = async_sessionmaker(async_engine), async_sessionmaker(async_engine)
        bus.follow(sessions)
        await asyncio.gather(*(request(sessions, n, together) for n in range(6)))
        await request(unfollowed, 7, asyncio.Barrier(1))
        await async_engine.dispose()

    asyncio.run(main())
    assert sorted(sent(bus)) == sorted(bus.ran) == [0, 2, 4, 7]


def test_an_engine_is_refused(bus, engine):
    with pytest.raises(ConfigurationError, match="takes a sessionmaker"):
        bus.follow(engine)


def test_sync_sessions_need_no_greenlet(project):
    printed = project.python("""
        import sys
        from dataclasses import dataclass

        sys.modules["greenlet"] = None
        from sqlalchemy import create_engine
        from sqlalchemy.orm import sessionmaker
        from buslens.bus import Bus

        @dataclass
        class Mail: ...

        bus, sessions = Bus(), sessionmaker(create_engine("sqlite:///shop.db"))
        bus.route(Mail)
        bus.follow(sessions)
        with sessions.begin():
            bus.dispatch(Mail())
        print(len(bus.store.rows()))
    """)
    assert printed == "1"
