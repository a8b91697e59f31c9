import asyncio
import contextlib
import html
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import pytest
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route

from buslens.bus import Bus, Secret
from buslens.collector import Collector
from buslens.dashboard import Dashboard, WSGIMount
from support.buses import drain
from support.site import PAGE, Count, Greet, Ship, payloads_in, profile_of
from support.waiting import wait_until


@dataclass(frozen=True)
class Tenant:
    name: str


def doing(act):
    return lambda path: act() and None


def assert_each_has_its_own(client):
    with ThreadPoolExecutor(50) as pool:
        responses = list(pool.map(client.get, [f"/{number}" for number in range(50)]))
    for number, response in enumerate(responses):
        found = profile_of(client, response)
        assert payloads_in(found["items"][0]) == [{"number": number}, {"order": number}]
        assert found["totals"]["messages"] == 2


def test_fifty_requests_on_threads_each_have_their_own_messages(site):
    # Starlette's pool has 40 threads, so they meet in two groups.
    together = threading.Barrier(50 if site.kind == "wsgi" else 25, timeout=60)

    def view(path):
        site.bus.dispatch(Count(int(path[1:])))
        together.wait()
        site.bus.dispatch(Ship(int(path[1:])))

    assert_each_has_its_own(site.serve(view))


@pytest.mark.parametrize("site", ["asgi"], indirect=True)
def test_fifty_requests_on_one_event_loop_each_have_their_own_messages(site):
    together = asyncio.Barrier(50)

    async def view(request):
        await site.bus.dispatch_async(Count(request.path_params["number"]))
        await together.wait()
        await site.bus.dispatch_async(Ship(request.path_params["number"]))
        return HTMLResponse(PAGE)

    assert_each_has_its_own(site.host(site.wrap(Starlette(routes=[Route("/{number:int}", view)]))))


def test_it_follows_a_message_into_the_worker_and_its_children(site):
    client = site.serve(doing(lambda: site.bus.dispatch(Ship(1))))
    response = client.get("/")
    before = profile_of(client, response)
    assert before["totals"]["states"] == {"queued": 1}
    assert "No worker serves the queue shipping" in before["items"][0]["hints"][0]
    site.bus.dispatch(Ship(2))
    drain(site.bus)
    after = profile_of(client, response)
    assert after["totals"]["states"] == {"succeeded": 2}
    assert after["items"][0]["hints"] == []


def test_the_panel_has_the_line_the_middleware_and_a_redacted_result(site):
    async def add_tenant(envelope, next):
        return await next(envelope.with_stamps(Tenant("acme")))

    site.bus.middleware = (add_tenant,)
    client = site.serve(doing(lambda: site.bus.dispatch(Greet("<b>you</b>"))))
    panel = client.get(client.get("/?api_key=swordfish-swordfish").headers["X-Buslens-Profile"]).text
    for wanted in (f"vscode://file{__file__}:", "add_tenant", "+ Tenant", "Hello, &lt;b&gt;you"):
        assert wanted in panel
    assert not [each for each in ("hunter2", "swordfish", "<b>you") if each in panel]


def test_a_rolled_back_message_shows_as_discarded(site):
    def view(path):
        database = sqlite3.connect("shop.db")
        with contextlib.closing(database), contextlib.suppress(KeyError), site.bus.transaction(database):
            site.bus.dispatch(Ship(1))
            raise KeyError

    client = site.serve(view)
    panel = client.get(client.get("/").headers["X-Buslens-Profile"]).text
    assert "1 discarded" in panel
    assert "rolled back" in panel


def test_a_request_that_raises_keeps_its_profile(site):
    def view(path):
        site.bus.dispatch(Ship(1))
        raise LookupError("no such basket")

    client = site.serve(view)
    assert client.get("/", headers={"Connection": "close"}).status_code == 500
    [listed] = wait_until(
        lambda: [
            each
            for each in client.get("/_buslens/api/requests").json()["items"]
            if each["record"].get("error")
        ]
    )
    panel = client.get(f"/_buslens/requests/{listed['record']['id']}").text
    assert "LookupError: no such basket" in panel
    assert "1 queued" in panel


def test_a_loop_of_five_thousand_gives_a_short_panel_and_a_hint(site):
    client = site.serve(doing(lambda: [site.bus.dispatch(Greet(str(number))) for number in range(5000)]))
    response = client.get("/")
    site.collector.flush()
    panel = client.get(response.headers["X-Buslens-Profile"]).text
    assert len(panel) < 100_000
    assert "Greet was dispatched 5,000 times from one line" in panel
    assert "4,995 more messages" in panel
    flow = profile_of(client, response)["items"][0]["record"]["id"]
    assert len(client.get(f"/_buslens/api/messages?q=flow:{flow}").json()["items"]) == 50


def test_a_batch_is_no_loop_and_a_slow_inline_handler_is_pointed_out(site):
    def view(path):
        site.bus.dispatch_many(Count(number) for number in range(20))
        site.bus.dispatch(Greet("slow", 0.12))

    client = site.serve(view)
    [hint] = profile_of(client, client.get("/"))["items"][0]["hints"]
    assert hint.startswith("greet kept the request waiting")


def test_the_redirects_that_led_to_a_page_are_part_of_it(site):
    def view(path):
        if path == "/order":
            site.bus.dispatch(Ship(1))
            return b"", 303, {"location": "/thanks?for=caf%C3%A9"}
        return None

    client = site.serve(view)
    found = profile_of(client, client.post("/order", follow_redirects=True))
    assert [each["record"]["status"] for each in found["items"]] == [303, 200]
    assert found["totals"]["messages"] == 1
    assert profile_of(client, client.get("/thanks?for=caf%C3%A9"))["totals"]["messages"] == 0


def test_a_handler_is_profiled_in_the_worker_only_when_asked(site):
    client = site.serve(doing(lambda: site.bus.dispatch(Ship(1))))
    plain, asked = client.get("/"), client.get("/", headers={"X-Buslens-Profile": "ship"})
    drain(site.bus)
    [(handler, report)] = wait_until(lambda: profile_of(client, asked)["items"][0]["profiles"])
    assert handler == "ship"
    assert "sleep" in report
    assert profile_of(client, plain)["items"][0]["profiles"] == []


def test_a_request_that_another_process_answered_is_found_at_once(site):
    answering = site.serve(lambda path: None)
    with contextlib.closing(Bus()) as bus, contextlib.closing(Collector()) as collector:
        collector.attach(bus)
        other = replace(site, bus=bus, collector=collector).serve(lambda path: None)
        for _ in range(5):
            assert profile_of(other, answering.get("/"))["items"][0]["record"]["status"] == 200


def test_an_unknown_request_is_a_404(site):
    assert site.serve(lambda path: None).get("/_buslens/requests/nothing").status_code == 404


@pytest.mark.parametrize("site", ["wsgi"], indirect=True)
def test_the_dashboard_is_served_from_a_wsgi_application(site):
    dashboard = Dashboard(site.bus, site.collector, auth="a-token-for-tests")
    client = site.host(WSGIMount(site.app(lambda path: None), "/ops/bus", dashboard))
    assert client.get("/ops/business").content == PAGE
    assert client.get("/ops/bus/messages").status_code == 401
    page = client.get("/ops/bus/messages?token=a-token-for-tests", follow_redirects=True)
    assert 'href="/ops/bus/dead-letters"' in page.text


@dataclass(frozen=True)
class OpenDoor:
    code: Annotated[str, Secret]


def recorded_text(site, client):
    [listed] = wait_until(
        lambda: [
            each["record"]
            for each in client.get("/_buslens/api/requests").json()["items"]
            if each["record"].get("error") or each["record"].get("status") == 200
        ]
    )
    site.collector.flush()
    files = b"".join(path.read_bytes() for path in Path(".buslens").glob("traces.db*"))
    return client.get(f"/_buslens/requests/{listed['id']}").text + files.decode("latin-1")


def test_a_messages_secret_is_hidden_in_the_requests_path_and_error(site):
    @site.bus.handler
    def open_door(message: OpenDoor):
        raise PermissionError(f"{message.code} opens nothing")

    client = site.serve(lambda path: site.bus.dispatch(OpenDoor(path.split("/")[-1])))
    client.get("/doors/kelp-" + "anchor", headers={"Connection": "close"})
    text = recorded_text(site, client)
    assert "The request raised PermissionError: [redacted] opens nothing" in text
    assert "kelp-anchor" not in text


def test_secrets_in_results_are_hidden_and_a_lazy_result_is_left_alone(site):
    queries = []

    class QuerySet:
        def __repr__(self):
            queries.append("SELECT")
            return "rows"

    site.bus.handler(name="doors")(answering({"doors": [OpenDoor("kelp-anchor")], "rows": QuerySet()}))
    site.bus.handler(name="auth.issue_token")(answering("reef-lantern"))
    client = site.serve(doing(lambda: site.bus.dispatch(Tenant("acme"))))
    client.get("/")
    text = recorded_text(site, client)
    assert '{"doors":[{"code":"[redacted]"}],"rows":"<QuerySet>"}' in html.unescape(text)
    assert not [each for each in ("kelp-anchor", "reef-lantern") if each in text]
    assert queries == []


def answering(result):
    def answer(message: Tenant):
        return result

    return answer
