"""Django's settings belong to a process, so these run under Django's own test runner."""

import sys
from pathlib import Path

import pytest

SETTINGS = """
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "x.db", "TEST": {"NAME": NAME}}}
"""
TESTS = """
    import contextlib, threading
    from django.db import connection, transaction
    from django.test import TestCase, TransactionTestCase
    from hypothesis import given, settings

    from buslens.bus import Bus
    from buslens.bus.testing import Harness
    from support.buses import listening
    from support.held import Inline, Mail, Undo, blocks, check_against_model, prepare, sent

    class Rules:
        def setUp(self):
            self.bus = prepare(Bus(f"sqlite:///{self.id()}.db"))
            self.bus.follow(connection)

        def test_model(self):
            @settings(derandomize=True, deadline=None, database=None, max_examples=50)
            @given(blocks)
            def check(block):
                check_against_model(self.bus, block, lambda depth: transaction.atomic())

            check()

        def test_outside_atomic_nothing_is_held(self):
            self.bus.dispatch(Mail(1))
            assert sent(self.bus) == [1]

        def test_a_rollback_is_announced(self):
            with listening(self.bus) as heard, contextlib.suppress(Undo), transaction.atomic():
                self.bus.dispatch(Mail(1))
                raise Undo
            assert heard.names == ["dispatched", "held", "discarded"], heard.names

        def test_another_thread_is_not_held(self):
            with transaction.atomic():
                thread = threading.Thread(target=self.bus.dispatch, args=[Mail(1)])
                thread.start()
                thread.join()
                assert sent(self.bus) == [1]

        def test_handlers_drained_by_the_harness_see_the_test_data(self):
            @self.bus.handler
            def read(message: Mail):
                self.bus.ran += connection.cursor().execute("SELECT n FROM temp.seen").fetchall()

            with Harness(self.bus) as harness:
                with transaction.atomic():
                    connection.cursor().execute("CREATE TEMP TABLE seen AS SELECT 7 AS n")
                    self.bus.dispatch(Mail(1))
                harness.drain()
            connection.cursor().execute("DROP TABLE temp.seen")
            assert self.bus.ran == [1, (7,)]

    class Committing(Rules, TransactionTestCase):
        pass

    class NeverCommitting(Rules, TestCase):
        def test_capturing_callbacks_does_not_send_twice(self):
            with self.captureOnCommitCallbacks(execute=True), transaction.atomic():
                self.bus.dispatch(Inline(1), after_commit=True)
            assert self.bus.ran == [1]
"""


@pytest.mark.parametrize("name", ["test.db", None], ids=["in a file", "in memory"])
def test_atomic_is_followed(project, name):
    project.write(SETTINGS.replace(": NAME", f": {name!r}"), "settings.py")
    project.write(TESTS, "test_shop.py")
    runner = project.start(
        *["-m", "django", "test", "--settings=settings", f"--pythonpath={Path(__file__).parent.parent}"],
        program=sys.executable,
    )
    assert runner.wait() == 0, runner.log.read_text()
    assert "Ran 11 tests" in runner.log.read_text()
