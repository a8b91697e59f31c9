"""The entries of the sidebar."""

from collections.abc import Callable
from dataclasses import dataclass

from ...operations.model import Stats


@dataclass(frozen=True)
class Entry:
    label: str
    path: str
    icon: str
    count: Callable[[Stats], int] | None = None
    urgent: bool = False
    """A count above zero means that a person must act."""


ENTRIES = (
    Entry("Messages", "/messages", "messages", count=lambda stats: sum(stats.states.values())),
    Entry("Dead letters", "/dead-letters", "dead", count=lambda stats: stats.dead, urgent=True),
)
