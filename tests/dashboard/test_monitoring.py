import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from buslens.bus import ConfigurationError
from buslens.dashboard import Alerts, Dashboard
from buslens.operations.attention.rules import attention
from support.shop import MARKER, Charge
from support.waiting import wait_until


@pytest.fixture
def hook():
    """A chat service on loopback. It answers with `statuses`, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            document = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            if status == 200:
                server.posts.append(document)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.url = [], [], f"http://127.0.0.1:{server.server_port}/{MARKER}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def told(hook):
    return [(post["incident"]["rule"], post["incident"]["status"]) for post in hook.posts]


def look(shop, alerts, after=0):
    shop.skew += after
    found = attention(shop.operations.sources(), shop.operations.stats())
    alerts.follow(shop.bus.store, found)
    return found


def test_two_dashboards_that_nobody_opens_tell_each_incident_once(shop, hook):
    def dashboard():
        alerts = Alerts(hook.url, public_url="https://ops.example.com/bus/", grace=0)
        return closing(Dashboard(shop.bus, shop.collector, auth="a-token-for-tests", alerts=alerts))

    dead = shop.dead(2, note="<!channel> @here")
    with dashboard(), dashboard():
        wait_until(lambda: hook.posts)
        for each in dead:
            shop.operations.remove(each, actor="ops")
        wait_until(lambda: len(hook.posts) == 2)
    assert told(hook) == [("failures", "firing"), ("failures", "cleared")]
    text = hook.posts[0]["text"]
    assert "New failure: ValueError in Charge" in text
    assert "https://ops.example.com/bus/dead-letters/groups/" in text
    assert [each for each in ("<!channel>", "@here", MARKER) if each in text] == []


def test_a_group_that_trickles_is_one_incident(shop, hook):
    for _ in range(3):
        shop.dead()
        look(shop, Alerts(hook.url))
        look(shop, Alerts(hook.url), after=3000)
    assert told(hook) == [("failures", "firing")]


def test_a_queue_must_stay_without_a_worker_to_be_told_and_stay_well_to_clear(shop, hook):
    alerts, shop.broken = Alerts(hook.url), False
    shop.dispatch(Charge(1))
    look(shop, alerts)
    shop.work()
    look(shop, alerts, after=30)
    assert told(hook) == []

    shop.dispatch(Charge(2))
    for seconds in (0, 61, 61):
        look(shop, alerts, after=seconds)
    shop.work()
    look(shop, alerts)
    assert told(hook) == [("no-worker", "firing")]
    look(shop, alerts, after=61)
    assert told(hook)[1:] == [("no-worker", "cleared")]


def test_missing_traces_do_not_clear_a_failure(shop, hook):
    shop.dead()
    look(shop, Alerts(hook.url, grace=0))
    shop.damage("traces")
    look(shop, Alerts(hook.url, grace=0), after=10)
    assert told(hook) == [("failures", "firing")]


def test_a_refused_alert_is_shown_and_tried_again_without_its_url(shop, hook, caplog):
    alerts, hook.statuses = Alerts(hook.url), [500]
    shop.dead()
    look(shop, alerts)
    assert "1 alert could not be delivered: it answered with status 500" in [
        each.text for each in look(shop, alerts).findings
    ]
    look(shop, alerts, after=11)
    assert told(hook) == [("failures", "firing")]
    assert hook.url not in caplog.text


@pytest.mark.parametrize("url", ["", "hooks.example.com/x", "file:///etc/passwd", "https://a:b@example.com/"])
def test_a_wrong_webhook_is_refused_at_once(url):
    with pytest.raises(ConfigurationError, match="alert webhook"):
        Alerts(url)


def test_metrics_parse_and_their_counters_never_fall(shop, serve):
    client = serve(Dashboard(shop.bus, shop.collector, auth=lambda request: True))

    def scrape():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            (each.name, *each.labels.values()): each.value for family in families for each in family.samples
        }

    shop.dead(3)
    shop.dispatch(Charge(9))
    deaths = ("buslens_events_total", "dead", "payments", "support.shop.Charge")
    samples = scrape()
    assert (samples[deaths], samples["buslens_queue_messages", "payments", "queued"]) == (3, 1)
    assert samples["buslens_run_seconds", "0.95", "payments", "support.shop.Charge"] > 0

    shop.damage("traces")
    samples = scrape()
    assert (
        samples[deaths],
        samples["buslens_source_up", "traces"],
        samples["buslens_source_up", "store"],
    ) == (3, 0, 1)
