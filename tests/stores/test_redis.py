import contextlib
import json
import subprocess
import time
from dataclasses import dataclass
from threading import Event, Timer

import pytest
import redis

from benchmarks.servers import PASSWORD, Redis, free_port
from buslens.bus import Bus, Chain, Retry, StoreError
from buslens.bus.stores import store_at
from support.buses import Clock, drain, stored
from support.certificates import make_certificate
from support.rows import ids, insert, row
from support.servers import started
from support.waiting import wait_until


@dataclass(frozen=True)
class Work:
    n: int
    text: str = ""


@pytest.fixture
def own():
    with started(Redis) as server, redis.Redis.from_url(server.url) as server.client:
        yield server


@pytest.fixture
def bus(own):
    with contextlib.closing(Bus(f"{own.url}?prefix=shop", clock=Clock())) as bus:
        bus.route(Work, retry=Retry(max_retries=1, delay=0))
        bus.ran = []

        @bus.handler
        def work(message: Work):
            bus.ran.append(message.n)
            if message.n == 0 and bus.ran.count(0) == 1:
                raise ValueError

        yield bus


def test_finished_messages_leave_nothing_behind(bus, own):
    bus.dispatch_many([Work(0), Chain(Work(1), Work(2), on_error=Work(3))])
    drain(bus)
    assert sorted(bus.ran) == [0, 0, 1, 2]
    bus.clock.ahead = 2 * 86400
    bus.store.expire()
    # The one record that lasts is the store's own name for outboxes, if a sweep has made it.
    assert {key for key in own.client.keys() if b"outbox-files" not in key} == {b"shop:counters"}  # noqa: SIM118


def test_a_full_server_refuses_a_dispatch_and_can_still_be_emptied(bus, own):
    bus.dispatch_many(Work(n, "x" * 50_000) for n in range(1, 101))
    own.client.config_set("maxmemory", own.client.info()["used_memory"] - 3_000_000)
    with pytest.raises(StoreError, match="memory is full"):
        bus.dispatch(Work(-1))
    drain(bus)
    assert (bus.ran, stored(bus)) == (list(range(1, 101)), [])


def test_what_is_accepted_during_a_slow_fsync_outlives_a_killed_server(tmp_path, monkeypatch):
    slow_disk = tmp_path / "slow_disk.so"
    source = "#include <unistd.h>\nint fdatasync(int file) { return usleep(400000); }"
    subprocess.run(["gcc", "-shared", "-o", slow_disk, "-xc", "-"], input=source, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(slow_disk))
    with started(Redis) as server, contextlib.closing(store_at(server.url, time.time)) as store:
        insert(store, row("first"))
        with redis.Redis.from_url(server.url) as client:
            wait_until(lambda: client.info("persistence")["aof_pending_bio_fsync"])
        insert(store, row("second"))
        server.restart()
        assert ids(store.rows()) == ["first", "second"]


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({}, {}),
        ({"appendfsync": "everysec"}, {"server:appendfsync": "warning"}),
        ({"maxmemory-policy": "volatile-lru"}, {}),
        ({"maxmemory-policy": "allkeys-lru"}, {"server:maxmemory-policy": "fault"}),
        ({"appendonly": "no"}, {"server:appendonly": "fault"}),
        ({"appendfsync": "no"}, {"server:appendfsync": "warning"}),
    ],
)
def test_the_doctor_reports_settings_that_could_lose_messages(own, project, settings, found):
    for name, value in ({"appendfsync": "always"} | settings).items():
        own.client.config_set(name, value)
    project.write(f"from buslens.bus import Bus\nbus = Bus({own.url!r})")
    done = project.buslens("doctor", "app:bus", "--json")
    findings = {each["id"]: each["severity"] for each in json.loads(done.stdout)["items"]}
    assert {name: severity for name, severity in findings.items() if name.startswith("server:")} == found
    assert done.returncode == ("fault" in found.values())


def test_a_user_with_no_right_to_channels_or_settings_still_works(own):
    own.client.execute_command("ACL SETUSER app on >word ~buslens:* resetchannels +@all -@dangerous")
    with contextlib.closing(store_at(own.url.replace(f":{PASSWORD}", "app:word"), time.time)) as store:
        assert store.wait(["q"], 0, Event()) is False
        sending = Timer(0.05, insert, [store, row("a")])
        sending.start()
        assert store.wait(["q"], 30, Event()) is True
        sending.join()
        assert [risk.setting for risk in store.risks()] == ["info"]


def test_tls_checks_the_servers_certificate(tmp_path):
    certificate, key = make_certificate(tmp_path)
    port = free_port()
    tls = [
        "--tls-port",
        str(port),
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    with started(Redis, *tls):
        url = f"rediss://:{PASSWORD}@127.0.0.1:{port}"
        with pytest.raises(StoreError, match="certificate verify failed"):
            store_at(url, time.time).open()
        with contextlib.closing(store_at(f"{url}?ssl_ca_certs={certificate}", time.time)) as store:
            assert store.wait(["q"], 0.02, Event()) is False
            insert(store, row("a"))
            assert ids(store.claim("q", 1, "w", 30)) == ["a"]
