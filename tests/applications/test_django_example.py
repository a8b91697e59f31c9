import shutil
import sys
from urllib.parse import urlsplit

import httpx2
import psycopg
import pytest

from benchmarks.servers import Postgres
from support.examples import EXAMPLES, start_example
from support.waiting import wait_until


def test_it_keeps_handling_messages_across_a_postgresql_restart(project):
    with Postgres("-F") as server:
        env = {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(server.port),
            "PGUSER": urlsplit(server.url).username,
            "PGPASSWORD": urlsplit(server.url).password or "",
            "PGDATABASE": "postgres",
        }
        with httpx2.Client(base_url=start_example(project, "django", env), trust_env=False) as client:

            def subscribe_and_count(total):
                client.get("/")
                form = {"address": "reader@example.com", "csrfmiddlewaretoken": client.cookies["csrftoken"]}
                assert client.post("/", data=form).status_code == 302
                wait_until(lambda: client.get("/").text.count(": welcomed") == total)
                wait_until(lambda: client.post("/_buslens/api/schedules/run?name=count-readers").is_success)
                wait_until(lambda: f"{total} readers" in project.lines("process-0.log"))

            subscribe_and_count(1)
            server.restart()
            subscribe_and_count(2)
            wait_until(
                lambda: len(client.get("/_buslens/api/messages?q=state:succeeded").json()["items"]) == 6
            )
            messages = client.get("/_buslens/api/messages").json()["items"]
            assert (len(messages), [each for each in messages if each["error_type"]]) == (6, [])
            with psycopg.connect(server.url) as database:
                wait_until(lambda: database.execute("SELECT count(*) FROM buslens_outbox").fetchone() == (0,))


@pytest.fixture
def manage(project):
    shutil.copytree(
        EXAMPLES / "django_newsletter",
        project.folder / "site",
        ignore=shutil.ignore_patterns(".buslens", "*.db*"),
    )

    def manage(*arguments):
        process = project.start("site/manage.py", *arguments, program=sys.executable)
        assert process.wait() == 0, process.log.read_text()
        return process.log.read_text()

    return manage


def test_from_any_folder_the_command_finds_handlers_and_files(manage, project):
    assert "buslens.0001_outbox" in manage("migrate")
    assert "No changes" in manage("makemigrations", "--check")
    assert "send_welcome" in manage("buslens", "routes")
    manage("shell", "-c", "from newsletter.handlers import *; bus.dispatch(CountReaders())")
    assert "0 readers" in manage("buslens", "worker", "mail", "--settings", "project.settings", "--burst")
    assert "succeeded" in manage("buslens", "messages")
    assert not (project.folder / ".buslens").exists()


def test_inline_handlers_and_the_harness_leave_the_callers_connection_alone(manage, project):
    project.write(
        """
        from dataclasses import dataclass
        from django.db import connection
        from django.test import TestCase, TransactionTestCase
        from unittest.mock import patch

        from buslens.bus.testing import Harness
        from buslens.djangoapp.default import bus
        from .models import Subscriber

        @dataclass
        class Peek: ...

        @bus.handler
        def peek(message: Peek):
            return Subscriber.objects.count()

        class Inline(TransactionTestCase):
            def test(self):
                with patch.object(connection, "close") as close:
                    assert bus.dispatch(Peek()).result == 0
                close.assert_not_called()

        class Queued(TestCase):
            def test(self):
                with Harness(bus) as harness:
                    self.client.post("/", {"address": "reader@example.com"})
                    harness.drain()
                assert Subscriber.objects.get().welcomed
        """,
        "site/newsletter/tests.py",
    )
    assert "Ran 2 tests" in manage("test", "newsletter")
