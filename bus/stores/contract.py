"""What a store supplies: atomic storage of rows and records. Every rule lives above it, in Python."""

from collections.abc import Callable, Iterable, Sequence
from threading import Event
from typing import Any, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from ..messages.ids import new_id

RowState = Literal["ready", "leased", "dead", "removed"]
MAIN_LANE = ""
CLAIM_BYTES = 16 * 1024 * 1024


class Row(Struct, frozen=True):
    """One stored message. Rows are ordered by (due, order)."""

    id: str
    queue: str
    headers: bytes
    body: bytes | None
    """None when it was not loaded, and in an update that leaves it as it is."""
    due: float
    """Ready: when it may run. Leased: when the lease ends. Dead or removed: when that happened."""
    state: RowState = "ready"
    lane: str = MAIN_LANE
    """A part of the queue that is claimed only by name."""
    token: str = ""
    """Changes with every claim and update, and guards the next one."""
    owner: str = ""
    """The worker that holds the lease."""
    order: int = 0
    """Given by the store on insert: greater than that of every row it then holds. Never changes."""
    attempts: int = 0
    failures: int = 0
    crashes: int = 0
    deferrals: int = 0
    deaths: int = 0
    revision: int = 0
    """Changes made by operators."""


class Record(Struct, frozen=True):
    """A small versioned value: a heartbeat, a duty's lease, a journal entry. Ordered by (rank, key)."""

    space: str
    key: str
    value: bytes
    rank: float = 0.0
    expires: float | None = None
    """From then on it is absent, to readers and guards alike."""
    version: int = 0
    """Given by the store on each put: above zero, and never one that this key has had before."""


class Insert(Struct, frozen=True):
    """Conflicts when the id is taken."""

    row: Row


class Update(Struct, frozen=True):
    """Overwrites the row of that id, but for its order. Conflicts unless the stored token is `token`."""

    row: Row
    token: str


class Delete(Struct, frozen=True):
    """Conflicts unless the stored token is `token`."""

    id: str
    token: str


class Renew(Struct, frozen=True):
    """Makes every lease of `owner` end at `until`, keeping their tokens. Never conflicts."""

    owner: str
    until: float


class Put(Struct, frozen=True):
    """Conflicts unless the stored version is `version`: 0 for an absent record, None for any."""

    record: Record
    version: int | None = None


class Drop(Struct, frozen=True):
    """Conflicts as `Put` does."""

    space: str
    key: str
    version: int | None = None


Change = Insert | Update | Delete | Renew | Put | Drop
Group = Sequence[Change]


class Count(Struct, frozen=True):
    queue: str
    state: RowState
    total: int
    due: int
    """How many of them have a due time that has come."""
    earliest_due: float


class Risk(Struct, frozen=True):
    """A setting of the store's server that could lose messages."""

    setting: str
    is_grave: bool
    text: str
    cure: str


class Store(Protocol):
    """Safe to share between threads and across a fork. Calls block; a failure raises `StoreError`.

    On a server, a claim or commit that raises may still have been applied: only its reply may be lost.
    """

    location: str
    """A URL that names this store from any working folder. It has no password, and is safe to show."""
    url: str
    """The one that opens it. Never shown or stored."""
    clock: Callable[[], float]
    """`now`, as far as it is known without asking a server."""

    def exists(self) -> bool:
        """Whether anything has made this store. Asking does not."""

    def risks(self) -> list[Risk]: ...

    def open(self) -> None:
        """Connect, creating or migrating what is needed. Every other call does this when it must."""

    def close(self) -> None:
        """Let go of connections. A later call opens them again."""

    def now(self) -> float:
        """The clock that due times, leases and expiry are held against."""

    def claim(
        self, queue: str, limit: int, owner: str, lease: float, lane: str = MAIN_LANE, *, unless: str = ""
    ) -> list[Row]:
        """Lease up to `limit` ready rows that are due, in order, under a fresh token.

        Each comes back with the due time it had while ready, so that it can be put back in its place.
        A claim stops early once its bodies pass 16 MiB, but always takes one row if there is one.
        It takes nothing while the space `unless` holds a record, even an expired one.
        """

    def commit(self, groups: Sequence[Group], *, durable: bool = True) -> set[int]:
        """Apply each group, in order, wholly or not at all; give the indexes of those that conflicted.

        A commit that is not `durable` survives a crash of the process, but may not survive a power cut.
        """

    def rows(
        self,
        *,
        ids: Sequence[str] | None = None,
        state: RowState | None = None,
        queue: str | None = None,
        lane: str | None = None,
        owner: str | None = None,
        due_by: float | None = None,
        after: tuple[float, int] | None = None,
        descending: bool = False,
        limit: int = 100,
        bodies: bool = False,
    ) -> list[Row]:
        """Rows that pass every filter given, in order. `after` is the (due, order) of the last one seen.

        `owner` keeps the rows that are leased to that worker.
        """

    def counts(
        self,
        *,
        state: RowState | None = None,
        lane: str | None = None,
        before: tuple[float, int] | None = None,
    ) -> list[Count]:
        """A count for each queue and state that has rows. `before` is a (due, order) to count up to."""

    def records(
        self,
        space: str,
        *,
        keys: Sequence[str] | None = None,
        rank_by: float | None = None,
        after: tuple[float, str] | None = None,
        descending: bool = False,
        limit: int = 100,
    ) -> list[Record]:
        """Live records with a rank up to `rank_by`, in order. `after` is the (rank, key) last seen."""

    def expire(self, limit: int = 1000) -> int:
        """Delete up to `limit` expired records, give back unused space, and say how many were deleted."""

    def wait(self, queues: Sequence[str], timeout: float, interrupt: Event) -> bool:
        """Block until a main-lane row of `queues` may be claimable (True), or `timeout` or `interrupt`."""


def across_lanes(parts: Iterable[Count]) -> list[Count]:
    """One count for each queue and state."""
    counts: dict[tuple[str, RowState], Count] = {}
    for part in parts:
        if other := counts.get((part.queue, part.state)):
            earliest = min(part.earliest_due, other.earliest_due)
            part = Count(part.queue, part.state, part.total + other.total, part.due + other.due, earliest)
        counts[part.queue, part.state] = part
    return [counts[key] for key in sorted(counts)]


def pause_within(timeout: float) -> float:
    """How long a `wait` may sleep before it looks up. A long one is an idle worker's, and looks up less."""
    return min(max(timeout / 20, 0.005), 0.025)


def moved(row: Row, **changes: Any) -> Update:
    """The guarded update that changes these fields of a row as it was read, and leaves its body alone."""
    return Update(replace(row, **{"body": None, "token": new_id(), "owner": "", **changes}), row.token)
