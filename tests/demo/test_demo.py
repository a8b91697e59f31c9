import contextlib
import re
import signal
import socket

import httpx2
import psutil
import pytest

from support.demo import FAILING_TYPE, SWITCH, start_demo
from support.waiting import wait_until


def client_of(demo):
    return httpx2.Client(
        base_url=demo.url, headers={"Authorization": f"Bearer {demo.token}"}, trust_env=False
    )


def first(client, kind, state, condition=lambda item: True):
    """Wait for a message of this class in this state, and give its whole story."""

    def find():
        items = client.get("/api/messages", params={"limit": 200}).json()["items"]
        matching = [one for one in items if one["type"].endswith(kind) and one["state"] == state]
        return next(filter(condition, reversed(matching)), None)

    return client.get(f"/api/messages/{wait_until(find, 60)['id']}").json()


def was_retried(item):
    return item["attempts"] > 1


def test_a_visit(project):
    demo = start_demo(project, env={"BUSLENS_BUS": "real/bus.db", "BUSLENS_TRACES": "real/traces.db"})
    with client_of(demo) as client:
        dead = first(client, FAILING_TYPE, "dead")
        assert len(dead["attempts"]) == 4
        error = dead["attempts"][-1]["failures"][0]
        assert "api_key=[redacted]" in error["message"]
        assert error["cause"]["type"] == "ConnectionRefusedError"
        assert dead["payload"]["api_key"] == "[redacted]"

        assert client.post(f"/switches/{SWITCH}", data={"on": "false"}).status_code < 400
        assert client.post(f"/api/dead-letters/{dead['id']}/retry").status_code == 200
        first(client, FAILING_TYPE, "succeeded", lambda item: item["id"] == dead["id"])
        assert first(client, "IndexTranscript", "succeeded", lambda item: item["parent_id"] == dead["id"])

        assert first(client, "PriceUsage", "succeeded")["queue"] is None
        assert first(client, "ChargeTenant", "succeeded")["payload"]["payment_method"] == "[redacted]"
        first(client, "SendReceipt", "delayed")
        first(client, "TranscodeEpisode", "succeeded", was_retried)
        assert (
            first(client, "PingDirectory", "succeeded", was_retried)["attempts"][0]["outcome"] == "deferred"
        )
        published = first(client, "EpisodePublished", "succeeded", was_retried)
        assert [len(attempt["handlers"]) for attempt in published["attempts"]] == [2, 1]

    (folder,) = demo.temporary.iterdir()
    key = re.compile(rb"spk_[0-9a-f]{24}")
    holding = {file.name.partition(".")[0] for file in folder.glob("[!.]*") if key.search(file.read_bytes())}
    assert holding == {"bus"}
    assert not (project.folder / "real").exists()
    assert not (project.folder / ".buslens").exists()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda one: one.name)
def test_nothing_is_left_behind(project, ending):
    demo = start_demo(project)
    with client_of(demo) as client:
        first(client, "IngestFeed", "succeeded")
    family = psutil.Process(demo.process.pid).children(recursive=True)
    assert sum("worker" in member.cmdline() for member in family) >= 2

    demo.process.send_signal(ending)
    status = demo.process.wait(30)
    if ending == signal.SIGKILL:
        wait_until(lambda: not any(map(is_alive, family)))
    else:
        assert status == 0
    assert not any(map(is_alive, family))
    assert list(demo.temporary.iterdir()) == []
    assert "Traceback" not in demo.process.log.read_text()


def test_a_busy_port_is_named(project, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(project.folder))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = project.buslens("demo", "--port", port)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert f"port {port}" in line
    assert list(project.folder.iterdir()) == []


def test_the_usual_port_gives_way_when_it_is_busy(project):
    printed = project.python("""
        import socket
        from buslens.demo import hosting

        def leave(url):
            print(taken.getsockname()[1], url)
            raise SystemExit

        with socket.create_server(("127.0.0.1", 0)) as taken:
            hosting.USUAL_PORT = taken.getsockname()[1]
            hosting.host(None, "a-token-for-tests", leave)
    """)
    busy, url = printed.split()
    assert re.fullmatch(r"http://127.0.0.1:(\d+)/", url)[1] != busy


def test_every_queue_has_a_worker(project):
    printed = project.python("""
        from buslens.demo.app import bus
        from buslens.demo.keeper import WORKERS

        print(sorted({route.queue for route in bus.routes() if route.queue}))
        print(sorted(queue for queues in WORKERS.values() for queue in queues))
    """)
    routed, served = printed.splitlines()
    assert routed == served


def test_a_named_file_must_be_new_and_is_removed(project):
    project.write("precious", "old.db")
    assert "Name a new file" in project.buslens("demo", "--bus", "sqlite:///old.db").stderr
    demo = start_demo(project, ["--port", 0, "--bus", "sqlite:///new.db"])
    with client_of(demo) as client:
        first(client, "ChargeTenant", "succeeded")
    assert (project.folder / "new.db").exists()
    demo.process.terminate()
    assert demo.process.wait() == 0
    assert [path.name for path in project.folder.glob("*.db*")] == ["old.db"]
