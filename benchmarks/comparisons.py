"""What is compared with what, and the target for each."""

from dataclasses import dataclass

from .servers import Postgres, RabbitMQ, Redis, Server


@dataclass(frozen=True)
class Peer:
    name: str
    trial: str
    is_buslens: bool = False
    """Buslens itself on a smaller input, to show how cost grows."""


@dataclass(frozen=True)
class Comparison:
    name: str
    trial: str
    count: int
    """Messages in a full run; for idle load, seconds."""
    unit: str
    target: float | None = None
    """A ratio to the peer, or without a peer a figure in `unit`."""
    peer: Peer | None = None
    rounds: int = 3
    server: type[Server] | None = None
    """Each run of either side gets a new one, with the same settings."""

    @property
    def more_is_better(self) -> bool:
        return self.unit in ("/s", "% of the limit")

    def is_met_by(self, outcome: float) -> bool:
        return self.target is None or (
            outcome >= self.target if self.more_is_better else outcome <= self.target
        )


def huey(trial: str, name: str = "Huey") -> Peer:
    return Peer(name, f"huey_peer:{trial}")


def smaller(name: str, trial: str) -> Peer:
    return Peer(name, trial, is_buslens=True)


def beside(peer: str, store: str, server: type[Server]) -> list[Comparison]:
    """The rows that every server has."""
    drain, dispatch = (Peer(peer, f"{peer.lower()}_peer:{trial}") for trial in ("drain", "dispatch"))
    return [
        Comparison(f"{store}-drain", "queueing:drain", 50_000, "/s", 2, drain, server=server),
        Comparison(f"{store}-dispatch", "queueing:dispatch", 10_000, "/s", 0.9, dispatch, server=server),
        Comparison(
            f"{store}-dispatch-many", "queueing:dispatch_many", 30_000, "/s", 8, dispatch, server=server
        ),
    ]


COMPARISONS = {
    comparison.name: comparison
    for comparison in (
        Comparison("ingest", "recording:ingest", 30_000, "/s", 10, Peer("Flower", "flower_peer:ingest")),
        Comparison(
            "recording-cost",
            "recording:recording_cost",
            50_000,
            "µs",
            0.5,
            Peer("OpenTelemetry span", "otel_peer:recording_cost"),
        ),
        Comparison("drain-recorded", "recording:drain", 50_000, "/s", 2, huey("drain_default")),
        Comparison("drain", "queueing:drain", 50_000, "/s", 2, huey("drain_tuned", "Huey, tuned")),
        Comparison("dispatch", "queueing:dispatch", 10_000, "/s", 0.9, huey("dispatch")),
        Comparison("dispatch-many", "queueing:dispatch_many", 30_000, "/s", 8, huey("dispatch")),
        Comparison("pickup", "queueing:pickup", 50, "ms", 0.1, huey("pickup")),
        Comparison(
            "pickup-long-idle",
            "queueing:pickup_after_long_idle",
            3,
            "ms",
            0.1,
            huey("pickup_after_long_idle"),
        ),
        Comparison("idle-load", "queueing:idle_load", 10, "% of a core", 2),
        *beside("PGQueuer", "postgres", Postgres),
        Comparison(
            "postgres-pickup",
            "queueing:pickup",
            50,
            "ms",
            1,
            Peer("PGQueuer", "pgqueuer_peer:pickup"),
            server=Postgres,
        ),
        Comparison(
            "postgres-churn",
            "queueing:drain_after_churn",
            50_000,
            "/s",
            0.8,
            smaller("A new table", "queueing:drain"),
            1,
            Postgres,
        ),
        *beside("Taskiq", "redis", Redis),
        Comparison(
            "redis-pickup", "queueing:pickup", 50, "ms", 1, Peer("Taskiq", "taskiq_peer:pickup"), server=Redis
        ),
        Comparison(
            "redis-drain-recorded",
            "recording:drain",
            20_000,
            "/s",
            6,
            Peer("Celery, Flower", "celery_peer:drain"),
            server=Redis,
        ),
        *beside("Dramatiq", "rabbitmq", RabbitMQ),
        Comparison("trace-size", "recording:trace_size", 30_000, "bytes", 1000),
        Comparison(
            "pages",
            "dashboard:slowest_page",
            1_000_000,
            "ms",
            0.25,
            Peer("Flower", "flower_peer:task_list"),
            1,
        ),
        Comparison(
            "dashboard-memory",
            "dashboard:memory",
            1_000_000,
            "MiB",
            0.2,
            Peer("Flower", "flower_peer:memory"),
            1,
        ),
        Comparison("export", "export:export", 30_000, "/s", 0.8, Peer("OTLP encoder", "otel_peer:encode")),
        Comparison(
            "remote-ingest", "export:remote_ingest", 50_000, "/s", 1, Peer("Flower", "flower_peer:ingest")
        ),
        Comparison("toolbar", "toolbar:added", 2000, "µs", 1000),
        Comparison(
            "toolbar-peer",
            "toolbar:added",
            500,
            "µs",
            0.5,
            Peer("django-debug-toolbar", "debug_toolbar_peer:added"),
        ),
        Comparison("cancel", "dashboard:cancel", 200_000, "s", 60, rounds=1),
        Comparison("limit-rate", "limits:share_of_rate", 1000, "% of the limit", 95),
        Comparison("limit-other-key", "limits:other_key", 10_000, "ms", 1000),
        Comparison("limit-forecast", "limits:forecast_error", 500, "% off", 10),
        Comparison(
            "limit-store-load",
            "limits:store_load",
            100_000,
            "calls/s",
            1.1,
            smaller("1,000 waiting", "limits:store_load_of_few"),
        ),
        Comparison(
            "limit-page", "limits:page", 100_000, "ms", 1.25, smaller("100 keys", "limits:page_of_few"), 1
        ),
        Comparison(
            "chain-growth", "growth:chain", 1000, "µs", 1.25, smaller("100 steps", "growth:short_chains")
        ),
        Comparison(
            "flow-growth", "growth:flow", 10_000, "µs", 1.25, smaller("1,000 children", "growth:small_flows")
        ),
    )
}


def _varied(trial: str, count: int, unit: str = "/s", rounds: int = 3) -> Comparison:
    return Comparison(f"wide-{trial.replace('_', '-')}", f"varied:{trial}", count, unit, rounds=rounds)


WIDE = {
    comparison.name: comparison
    for comparison in (
        *(
            _varied(f"dispatch{how}", 4000)
            for how in ("", "_async", "_from_tasks", "_from_processes", "_in_transaction")
        ),
        _varied("dispatch_large", 500),
        *(
            _varied(f"drain{what}", 20_000)
            for what in ("", "_async", "_pydantic", "_three_handlers", "_two_workers")
        ),
        _varied("drain_behind_delayed", 20_000, rounds=1),
        _varied("drain_large", 500),
        *(
            _varied(f"drain_{what}", 3000)
            for what in ("failing", "chains", "limited", "limited_keys", "limited_keys_at_once", "exclusive")
        ),
        _varied("retry_all", 5000),
        Comparison("wide-pages", "dashboard:slowest_page_in_a_crowd", 100_000, "ms", rounds=1),
        _varied("import_time", 3, "ms"),
        _varied("command_time", 3, "ms"),
    )
}
