"""A bulk operation, as it is stored and shown."""

from typing import Literal

from msgspec import Struct

from ...bus.stores.contract import Row
from ..wording import counted

Kind = Literal["retry", "careful", "remove", "cancel", "hasten", "restore"]
Status = Literal["running", "paused", "stopped", "done", "cancelled"]
DEFAULT_PACE = 10.0
MAX_PACE = 500.0
UNFIT = -1
"""Both numbers of an item that the action did not fit when it was chosen. No row has them."""

_TITLES = {
    "retry": "Retry",
    "careful": "Careful retry",
    "remove": "Removal",
    "cancel": "Cancelling",
    "hasten": "Bringing forward",
    "restore": "Restoring",
}
_DEEDS = {
    "retry": "Retried",
    "careful": "Retried",
    "remove": "Removed",
    "cancel": "Cancelled",
    "hasten": "Brought forward",
    "restore": "Restored",
}


class Item(Struct, frozen=True, array_like=True, gc=False):
    """A message as it was when it was chosen. It is left alone if either number has changed."""

    id: str
    deaths: int
    revision: int


def item_of(row: Row) -> Item:
    return Item(row.id, row.deaths, row.revision)


class Selection(Struct, frozen=True):
    items: list[Item]
    subject: str
    """What was asked for, as a phrase that can follow "12 messages": `on media`."""
    group: str | None = None

    @property
    def fitting(self) -> int:
        return sum(item.revision != UNFIT for item in self.items)


class Flight(Struct, frozen=True, array_like=True):
    """A message that is being moved, or whose outcome a careful retry awaits."""

    item: Item
    attempts: int
    cause: str


class Operation(Struct, kw_only=True):
    id: str
    kind: Kind
    subject: str
    group: str | None
    actor: str
    reason: str | None
    started_at: float
    total: int
    status: Status = "running"
    ended_at: float | None = None
    reached: int = 0
    """How many of the set it has come to."""
    moved: int = 0
    skipped: int = 0
    """Those that had moved on since they were chosen."""
    pace: float | None = None
    """Messages a second, after a careful retry's trials."""
    succeeded: int = 0
    same_error: int = 0
    new_error: int = 0
    waiting: int = 0
    stop_reason: str | None = None
    culprit: str | None = None
    """The message whose failure stopped it."""
    undone_by: str | None = None

    @property
    def title(self) -> str:
        return f"{_TITLES[self.kind]} of {counted(self.total, 'message')} {self.subject}".strip()

    @property
    def left(self) -> int:
        return self.total - self.moved - self.skipped

    @property
    def has_ended(self) -> bool:
        return self.status in ("done", "cancelled")

    @property
    def can_undo(self) -> bool:
        return self.kind in ("remove", "cancel") and self.has_ended and self.moved > 0 and not self.undone_by

    @property
    def outcome(self) -> str:
        """Where it stands, in a sentence or two."""
        if self.kind == "careful":
            counts = {
                "succeeded": self.succeeded,
                "same error": self.same_error,
                "new error": self.new_error,
                "waiting": self.waiting,
            }
            said = (
                ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "None tried"
            ) + "."
        else:
            said = f"{_DEEDS[self.kind]} {counted(self.moved, 'message')}."
        if self.skipped:
            said += f" Skipped {self.skipped:,} that had moved on."
        if self.left and self.status != "running":
            said += f" {self.left:,} left untouched."
        return f"Stopped: {self.stop_reason}. {said}" if self.stop_reason else said


class Run(Struct):
    """An operation with its working state."""

    operation: Operation
    moving: list[Flight] = []
    """Noted before they are moved, so that whoever takes over after a crash can account for them."""
    awaited: list[Flight] = []
    stage: int = 0
    stage_successes: int = 0
    stage_errors: int = 0
    next_at: float = 0.0
    fronts: dict[str, float] = {}
    """Where messages are brought forward to, so that a later step does not overtake an earlier one."""

    @property
    def needs_steps(self) -> bool:
        status = self.operation.status
        return status == "running" or bool(self.moving) or (bool(self.awaited) and status != "cancelled")
