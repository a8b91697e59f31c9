import json
import os
import re
import signal
import socket
from pathlib import Path

import httpx2
import pytest
from click.testing import CliRunner

from buslens.cli import main
from buslens.dashboard import Dashboard
from support.servers import on_stores
from support.serving import served
from support.shop import MARKER, Charge, Ship
from support.waiting import wait_until

HOSTILE = "[bold]x[/] :smile: \x1b[2J\x9b31m\u202e\r"


def run(*arguments, **options):
    return CliRunner().invoke(main, list(arguments), catch_exceptions=False, **options)


def error_of(*arguments, **options):
    result = run(*arguments, **options)
    assert result.exit_code != 0
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    return line


def test_messages_searches_with_negated_terms(shop):
    [dead] = shop.dead()
    queued = shop.dispatch(Ship(7))
    listed = run("messages").stdout.splitlines()
    assert re.match(rf"{queued} +○ queued +Ship +shipping .* order=7", listed[2])
    assert re.match(rf"{dead} +✗ dead +Charge +payments .* ValueError declined", listed[3])
    found = run("messages", "-queue:shipping", "-state:throttled", "--json")
    assert [item["id"] for item in json.loads(found.stdout)["items"]] == [dead]


@pytest.mark.parametrize("command", [["messages"], ["failed", "list"]])
def test_lists_continue_by_cursor_and_never_cut_an_id(shop, command):
    older, newer = shop.dead(2, note="a long story " * 30)
    first = run(*command, "--limit", "1", env={"COLUMNS": "80"})
    assert newer in first.stdout
    assert "Charge" in first.stdout
    assert "ValueError declined a long story" in first.stdout
    assert max(map(len, first.stdout.splitlines())) <= 80
    assert older in run(*command, "--cursor", first.stderr.split()[-1]).stdout


def test_show_draws_the_timeline_and_each_error(shop):
    message_id = shop.dispatch(Ship(2**60 + 1))
    shop.work()
    shop.skew = 700
    shop.work()
    shown = run("show", f"  {message_id.upper()}\n").stdout
    assert "Retry 2 of 3 in " in shown
    assert re.search(r"Backing off +10 min +░{30}", shown)
    assert shown.count("ConnectionError: the carrier is down") == 2
    assert re.search(r'› +\d+ +raise ConnectionError\("the carrier is down"\)', shown)
    assert str(2**60 + 1) in shown


def test_json_is_what_the_api_returns(shop):
    shop.dead()
    shop.broken = False
    [succeeded] = shop.dead()
    pairs = {
        "/api/messages": ["messages"],
        f"/api/messages/{succeeded}": ["failed", "show", succeeded],
        "/api/dead-letters": ["failed", "list"],
        "/api/stats": ["stats"],
    }
    with served(Dashboard(shop.bus, shop.collector, auth=lambda request: True)) as client:
        for path, command in pairs.items():
            # The time of the view, its rates and the size of the file move on between two calls.
            moving = {"at": None, "traces": None, "queues": None}
            assert json.loads(run(*command, "--json").stdout) | moving == client.get(path).json() | moving


@pytest.mark.parametrize("traces", ["kept", "deleted"])
def test_output_is_inert_text_without_secrets(shop, traces):
    [message_id] = shop.dead(note=HOSTILE)
    commands = [["show", message_id], ["show", message_id, "--full"], ["failed", "list"], ["messages"]]
    if traces == "deleted":
        shop.delete("traces")
        commands.pop()
    for command in commands:
        for output in (run(*command).stdout, run(*command, "--json").stdout):
            assert "[bold]x[/] :smile:" in output
            assert not set(output) & set("\x1b\x9b\u202e\r")
            assert MARKER not in output
    assert json.loads(run("show", message_id, "--json").stdout)["payload"]["note"] == HOSTILE


def test_remove_restore_and_retry_by_id(shop):
    first, second = shop.dead(2)
    assert run("failed", "remove", f'"{first.upper()}",\r\n"{second}"').stdout.startswith(
        "Removed 2 messages."
    )
    assert json.loads(run("failed", "restore", first, first, "--json").stdout) == {"moved": 1, "skipped": 0}
    partly = run("failed", "retry", second, first)
    assert (partly.exit_code, partly.stdout) == (1, "Put 1 message back on the queue.\n")
    assert partly.stderr == f"Error: {second} is not a dead letter: it was removed.\n"
    assert re.search(r"Retried .* \(command line\)", run("show", first).stdout)


def test_all_asks_first(shop):
    shop.dead(3)
    for answer in ("n\n", "\n", ""):
        refused = run("failed", "retry", "--all", input=answer)
        assert refused.exit_code == 1
        assert "Retry 3 dead letters?" in refused.stderr
        assert "--yes" in refused.stderr
    assert shop.operations.stats().dead == 3
    assert run("failed", "retry", "--all", input="y\n").exit_code == 0
    assert shop.operations.stats().dead == 0


def test_a_query_finds_dead_letters_after_the_traces_are_deleted(shop):
    shop.dead(2, note="overdraft")
    [other] = shop.dead(note="expired")
    shop.delete("traces")
    assert run("failed", "remove", "--query", "overdraft", "--yes").stdout.startswith("Removed 2 messages.")
    assert [item["id"] for item in json.loads(run("failed", "list", "--json").stdout)["items"]] == [other]


def test_stats_point_out_a_queue_with_no_worker(shop):
    shop.dead(2)
    shop.dispatch(Charge(1))
    shown = run("stats").stdout
    assert re.search(r"payments +1 +0 +0 +0 +2 .* none", shown)
    assert "Traces: 3 messages" in shown


@pytest.mark.parametrize(
    "command", [["messages"], ["show", "abc"], ["stats"], ["failed", "list"], ["failed", "retry", "--all"]]
)
@on_stores("sqlite")
def test_a_file_that_does_not_exist_is_named_and_not_created(command):
    assert "typo" in error_of(*command, "--bus", "sqlite:///typo/bus.db", "--traces", "typo/traces.db")
    assert ".buslens" in error_of(*command)
    assert os.listdir() == []


@on_stores("sqlite")
@pytest.mark.parametrize("command", ["cancel", "hasten"])
def test_acting_by_a_search_needs_both_files(shop, command):
    shop.dispatch(Ship(1))
    by_search = (command, "--query", "type:Ship", "--yes")
    assert "no store at" in error_of(*by_search, "--bus", "typo.db")
    assert "no traces at" in error_of(*by_search, "--traces", "typo.db")
    assert not Path("typo.db").exists()


def test_a_missing_second_source_is_a_warning(shop):
    [message_id] = shop.dead()
    for command in (["failed", "list"], ["show", message_id], ["stats"], ["failed", "retry", message_id]):
        result = run(*command, "--traces", "typo.db")
        assert result.exit_code == 0
        assert re.fullmatch(r"Warning: .*no traces at .*typo\.db.*\n", result.stderr)
    assert not Path("typo.db").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["messages", "state:daed"], "daed"),
        (["messages", "--lmit", "5"], "--lmit"),
        (["messages", "--limit", "5000"], "1 to 1000"),
        (["show"], "ID"),
        (["show", "\x1b[2J\udcff"], "No message"),
        (["failed", "retry"], "exactly one"),
        (["failed", "retry", "abc", "--all"], "exactly one"),
        (["failed", "retry", " "], "empty"),
        (["failed", "remove", "--query", "", "--yes"], "empty"),
        (["stats", "--bus", "mysql://host/db"], "mysql"),
        (["stats", "--bus", "notes.txt"], "notes.txt"),
        (["routes", "nowhere:bus"], "nowhere"),
        (["dashboard", "--port", "70000"], "65535"),
        (["dashboard", "--base-path", "http://host/bus"], "base path"),
        (["statz"], "statz"),
        (["--verbose"], "--verbose"),
    ],
)
def test_an_error_is_one_line(shop, command, cause):
    Path("notes.txt").write_text("This is not a database.\n" * 100)
    shop.dispatch(Ship(1))
    assert cause in error_of(*command)


def test_routes(project):
    project.write(
        """
        from dataclasses import dataclass
        from buslens.bus import Bus, Retry

        print("starting up")
        bus = Bus()

        @dataclass
        class Send:
            to: str

        bus.route(Send, queue="mail", retry=Retry(max_retries=5, delay=2), timeout=30)

        @bus.handler
        def deliver(message: Send): ...
        """
    )
    assert re.search(
        r"app.Send +mail +app.deliver +5 after 2 s, then ×2 +30 s",
        project.buslens("routes", "app:bus").stdout,
    )
    [route] = json.loads(project.buslens("routes", "app:bus", "--json").stdout)["items"]
    assert (route["queue"], route["retry"]["max_retries"]) == ("mail", 5)


def test_routes_shows_limits_and_that_the_sync_transport_does_not_wait(project):
    project.write(
        """
        from dataclasses import make_dataclass
        from buslens.bus import Bus, RateLimit

        bus = Bus(transports={"hooks": "sync://?retry=true", "once": "sync://"})
        bus.route(make_dataclass("Paid", []), transport="hooks")
        bus.route(make_dataclass("Seen", []), transport="once")
        bus.route(make_dataclass("Send", []), limits=[RateLimit("mail-api", 1, per=1)])
        """
    )
    listing = project.buslens("routes", "app:bus").stdout
    for row in (r"Paid +hooks +none +3 at once", r"Seen +once +none *$", r"Send .* mail-api"):
        assert re.search(row, listing, re.MULTILINE), listing


def test_the_help_lists_the_commands_without_loading_them(project):
    *listing, loaded = project.python(
        """
        import sys
        from buslens.cli import main
        main(["--help"], standalone_mode=False)
        print(sorted({"buslens.bus", "rich"} & set(sys.modules)))
        """
    ).splitlines()
    assert "  doctor     Check the set-up, and what needs attention." in listing
    assert loaded == "[]"


def test_reading_commands_load_no_web_framework(shop, project):
    shop.dead()
    loaded = project.python(
        """
        import sys
        from buslens.cli import main
        for command in (["messages"], ["failed", "list"], ["stats"]):
            main(command, standalone_mode=False)
        print(sorted({"starlette", "uvicorn", "jinja2", "dateutil"} & set(sys.modules)))
        """
    )
    assert loaded.splitlines()[-1] == "[]"


def start_dashboard(project, *options, env=None):
    process = project.start("dashboard", "--port", "0", *options, env=env)
    return process, wait_until(lambda: re.search(r"http://\S+", process.log.read_text()))[0]


def test_dashboard_prints_a_working_link_and_stops_on_interrupt(shop, project):
    [message_id] = shop.dead()
    process, link = start_dashboard(project, "--base-path", "/ops/bus", "--read-only")
    base = re.fullmatch(r"(http://127\.0\.0\.1:\d+/ops/bus/)\?token=[\w-]{32}", link)[1]
    with httpx2.Client(trust_env=False, follow_redirects=True, timeout=30) as browser:
        assert browser.get(link).status_code == 200
        assert message_id in browser.get(f"{base}dead-letters").text
        assert browser.post(f"{base}api/dead-letters/{message_id}/retry").status_code == 403
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    assert len(process.log.read_text().splitlines()) == 3


def test_dashboard_keeps_a_given_token_out_of_its_output(project):
    process, link = start_dashboard(project, env={"BUSLENS_TOKEN": f"{MARKER}\n"})
    assert httpx2.get(f"{link}?token={MARKER}", trust_env=False, timeout=30).status_code == 303
    assert MARKER not in process.log.read_text()
    assert "new: nothing has written to it yet" in process.log.read_text()


def test_dashboard_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}: Address already in use" in error_of("dashboard", "--port", port)
