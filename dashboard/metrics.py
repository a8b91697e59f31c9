"""/metrics, for Prometheus. Every process answers alike, so scrape any one of them."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..operations.sources import Sources
from ..operations.stats import Stats, stats
from ..operations.totals import MOST_LABELS, outcome_totals

_RECENT = 300.0
_DEPTHS = ("queued", "throttled", "paused", "delayed", "running", "dead")
_QUANTILES = {"0.5": "p50", "0.95": "p95", "0.99": "p99"}


class _Scrape(Collector):
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def collect(self) -> Iterator[Metric]:
        current = stats(self._sources)
        yield from _queues(current)
        yield self._outcomes()
        yield from self._percentiles(current.at)
        if health := current.traces:
            yield GaugeMetricFamily("buslens_traces_size_bytes", "Size of the traces file.", health.size)
            yield CounterMetricFamily(
                "buslens_dropped_events", "Events that were not recorded.", health.dropped_events
            )
        up = GaugeMetricFamily("buslens_source_up", "Whether it could be read.", labels=["source"])
        up.add_metric(["store"], self._sources.store(lambda _: 1) or 0)
        up.add_metric(["traces"], self._sources.traces(lambda _: 1) or 0)
        yield up

    def _outcomes(self) -> Metric:
        events = CounterMetricFamily(
            "buslens_events", "Messages and attempts, by outcome.", labels=["type", "queue", "outcome"]
        )
        for label, counts in (outcome_totals(self._sources) or {}).items():
            for outcome, count in counts.items():
                events.add_metric([*label, outcome], count)
        return events

    def _percentiles(self, now: float) -> Iterator[Metric]:
        rows = (
            self._sources.traces(lambda traces: traces.by_type(now - _RECENT, now, limit=MOST_LABELS)) or []
        )
        for measure in ("wait", "run"):
            about = f"An attempt's {measure} time, over the last five minutes."
            gauge = GaugeMetricFamily(
                f"buslens_{measure}_seconds", about, labels=["type", "queue", "quantile"]
            )
            for row in rows:
                for quantile, name in _QUANTILES.items() if (spread := getattr(row.tally, measure)) else ():
                    gauge.add_metric([row.type, row.queue or "", quantile], getattr(spread, name))
            yield gauge


def _queues(current: Stats) -> Iterator[Metric]:
    depth = GaugeMetricFamily("buslens_queue_messages", "Messages in the store.", labels=["queue", "state"])
    behind = GaugeMetricFamily(
        "buslens_queue_lag_seconds", "How long the oldest queued message has been due.", labels=["queue"]
    )
    workers = GaugeMetricFamily(
        "buslens_queue_workers", "Live workers that serve the queue.", labels=["queue"]
    )
    for queue in current.queues:
        for state in _DEPTHS:
            depth.add_metric([queue.name, state], getattr(queue, state))
        behind.add_metric([queue.name], queue.oldest_queued or 0)
        workers.add_metric([queue.name], queue.workers)
    yield from (depth, behind, workers)


def metrics(request: Request) -> Response:
    return Response(
        generate_latest(_Scrape(request.state.operations.sources())), media_type=CONTENT_TYPE_LATEST
    )


routes = [Route("/metrics", metrics)]
