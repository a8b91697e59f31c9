"""What is compared with what, and the target for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
    name: str
    trial: str


@dataclass(frozen=True)
class Comparison:
    name: str
    trial: str
    count: int
    """Messages in a full run; for idle load, seconds."""
    unit: str
    target: float
    """A ratio to the peer, or without a peer a figure in `unit`."""
    peer: Peer | None = None

    @property
    def more_is_better(self) -> bool:
        return self.unit == "/s"

    def is_met_by(self, outcome: float) -> bool:
        return outcome >= self.target if self.more_is_better else outcome <= self.target


def huey(trial: str, name: str = "Huey") -> Peer:
    return Peer(name, f"huey_peer:{trial}")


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
        Comparison("trace-size", "recording:trace_size", 30_000, "bytes", 1000),
    )
}
