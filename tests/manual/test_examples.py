"""Every Python example in the manual runs: whole files as programs, and the rest as snippets."""

import socket
import sys

import httpx2
import pytest

from manual.pages import PAGES, ROOT, examples
from support.waiting import wait_until

BROKER_PAGE = ROOT / "docs/rabbitmq.md"


@pytest.fixture
def run_snippets(project):
    def run(pages, **variables):
        with socket.create_server(("127.0.0.1", 0)) as alerts:
            variables |= {
                "PYTHONPATH": str(ROOT / "tests"),
                "BUSLENS_BUS": "",
                "BUSLENS_TOKEN": "a-token-for-the-manual",
                "BUSLENS_ALERT_WEBHOOK": f"http://127.0.0.1:{alerts.getsockname()[1]}/",
            }
            process = project.start("-m", "manual.snippets", *pages, program=sys.executable, env=variables)
            return process.wait(), process.log.read_text()

    return run


@pytest.fixture
def files(project):
    for example in examples():
        if example.file:
            project.write(example.source, example.file)


def test_the_snippets_run(run_snippets):
    pages = [page for page in PAGES if page != BROKER_PAGE]
    status, output = run_snippets(pages)
    assert status == 0, output
    assert output.count("ran ") == sum(not each.file for each in examples(*pages)) > 20


def test_the_snippets_that_need_a_broker_run(run_snippets, rabbitmq_server):
    status, output = run_snippets([BROKER_PAGE], BROKER_URL=rabbitmq_server.url)
    assert status == 0, output


def test_a_wrong_snippet_is_noticed(run_snippets, project):
    wrong = [
        "bus.route(Charge, retries=3)",
        "def uncalled(): return misspelt",
        "@bus.handler\ndef charge(message: Charge, context: Context): context.attempts",
        "from buslens.bus import signals\nsignals.sent.connect_via(bus)(lambda bus, event: event.absent)",
    ]
    project.write("".join(f"```python\n{each}\n```\n" for each in wrong), "wrong.md")
    status, output = run_snippets([project.folder / "wrong.md"])
    assert (status, output.count("FAILED wrong.md")) == (1, len(wrong)), output


def test_each_whole_file_has_a_test_below():
    assert [each.file for each in examples() if each.file] == ["app.py", "shop.py", "web.py", "test_shop.py"]


def test_the_readmes_application_runs(project, files):
    assert project.start("app.py", program=sys.executable).wait() == 0
    assert "processing 1" in project.buslens("worker", "app:bus", "--burst").stdout
    assert "succeeded" in project.buslens("messages").stdout


def test_the_quickstart_does_what_it_says(project, files):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {"DEBUG": "1", "BUSLENS_TOKEN": "the-quickstarts-token", "PYTHONUNBUFFERED": "1"}
    web = project.start("-m", "uvicorn", "web:app", "--port", port, program=sys.executable, env=variables)
    wait_until(lambda: "Uvicorn running" in web.log.read_text())
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", follow_redirects=True, trust_env=False) as client:
        for item in ("tea", "tea", "tea", "cake"):
            assert "toolbar.js" in client.post(f"/orders?customer=ann&item={item}").text
        client.post("/hooks/delivered?order_id=1").raise_for_status()
        assert "delivered 1" in web.log.read_text()

        printed = project.buslens("worker", "shop:bus", "--burst").stdout
        assert printed.count("charging ann") == 2
        assert "sorry, ann: cake is out of stock" in printed

        client.headers["Authorization"] = "Bearer the-quickstarts-token"
        unfinished = client.get("/ops/bus/api/messages?q=state:throttled,dead").json()["items"]
        assert {each["type"]: each["state"] for each in unfinished} == {
            "shop.Charge": "throttled",
            "shop.Reserve": "dead",
        }


def test_the_testing_pages_tests_pass(project, files):
    tests = project.start("-m", "pytest", "test_shop.py", program=sys.executable)
    assert tests.wait() == 0, tests.log.read_text()
