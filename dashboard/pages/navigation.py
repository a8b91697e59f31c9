"""The entries of the sidebar."""

from collections.abc import Callable
from dataclasses import dataclass

from ...operations.stats import Stats


@dataclass(frozen=True)
class Entry:
    label: str
    path: str
    icon: str
    count: Callable[[Stats], int | None] | None = None
    urgent: bool = False
    """A count above zero means that a person must act."""


def message_total(stats: Stats) -> int | None:
    """Without the traces only dead letters are counted, which is no total."""
    return sum(stats.states.values()) if stats.traces else None


ENTRIES = (
    Entry("Overview", "/", "overview"),
    Entry("Messages", "/messages", "messages", count=message_total),
    Entry("Chains", "/chains", "chain"),
    Entry("Limits", "/limits", "throttled", count=lambda stats: stats.throttled),
    Entry("Dead letters", "/dead-letters", "dead", count=lambda stats: stats.dead, urgent=True),
    Entry("Schedules", "/schedules", "schedule"),
    Entry("Queues", "/queues", "queue"),
    Entry("Workers", "/workers", "worker", count=lambda stats: len(stats.workers)),
    Entry("Activity", "/activity", "activity"),
)
