"""Buslens: what the toolbar adds to a request, storing its profile included."""

from buslens.bus import Bus
from buslens.collector import Collector
from buslens.dashboard import WSGIToolbar

from .django_page import added_time, bare_application


def added(count: int) -> float:
    collector, bare = Collector(), bare_application()
    collector.attach(Bus())
    return added_time(bare, WSGIToolbar(bare, collector, enabled=True), b"toolbar.js", count, collector.flush)
