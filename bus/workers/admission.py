"""Letting parked messages start: every limit is checked, then all are charged, in the commit of the lease."""

import math
import random
from time import monotonic

from msgspec import Struct

from ..bus import Bus
from ..controls.pauses import Pauses
from ..errors import DecodingError, LimitError
from ..limits.board import Board, Lane, agenda_space, lane_name, lanes_under, read_key
from ..limits.keys import KeyNamer
from ..limits.release import Charge
from ..limits.state import KeyState, permit_life
from ..limits.uniqueness import Locks, unique_keys
from ..messages.headers import LimitKey
from ..stores.contract import MAIN_LANE, Record, Row, Update, moved
from .job import Job
from .leasing import Leaser
from .slate import Slate

# Sleeping keys that each worker checks every second, so that a changed limit reaches them.
RECHECKS = 20
UNIQUE_RECHECK = 1.0
# How long after its lease ran out a holder keeps its slot, if nobody takes the message back.
ABANDONED_AFTER = 60.0
_SPREAD = 24
_SHORTEST_PERMIT = 0.004
_LONGEST_PERMIT = 5.0
_LONGEST_ROUND = 0.02
_MOST_KEYS_IN_A_ROUND = 64


class Admitted(Struct):
    jobs: list[Job]
    suspect: Row | None = None
    """It is next, and must first have the worker to itself."""


class Round(Struct):
    """One commit's worth of admissions."""

    queue: str
    free: int
    pauses: Pauses
    alone: bool
    began: float
    board: Board
    locks: Locks
    admitted: Admitted

    @property
    def room(self) -> int:
        jobs = self.admitted.jobs
        return 0 if jobs and jobs[0].row.crashes else self.free - len(jobs)

    @property
    def is_over(self) -> bool:
        """Permits run from the round's start, so it leaves them most of their time."""
        first_lapse = min((job.start_by for job in self.admitted.jobs), default=math.inf)
        late = monotonic() - self.began > min((first_lapse - self.began) / 4, _LONGEST_ROUND)
        return late or not self.room or self.admitted.suspect is not None


class Obstacle(Struct, frozen=True):
    until: float
    state: KeyState


class Admission:
    def __init__(self, bus: Bus, leaser: Leaser, namer: KeyNamer, slate: Slate) -> None:
        self._bus = bus
        self._leaser = leaser
        self._namer = namer
        self._slate = slate
        self._shortest_permit = _SHORTEST_PERMIT
        self._spread_until = 0.0
        self._random = random.Random()
        self._rechecked: dict[str, tuple[float, str] | None] = {}

    def next_looks(self, queue: str, free: int) -> list[Record]:
        """The agenda's first due entries, or else its first.

        After a lost race it is any one of them, so that workers stop colliding.
        """
        store, spreading = self._bus.store, monotonic() < self._spread_until
        first = store.records(
            agenda_space(queue), limit=_SPREAD if spreading else min(free, _MOST_KEYS_IN_A_ROUND)
        )
        now = store.now()
        due = [entry for entry in first if entry.rank <= now]
        return [self._random.choice(due)] if due and spreading else due or first[:1]

    def note_permit(self, *, lapsed: bool) -> None:
        """On a slow disk or a busy host permits must last longer, or none would ever be used."""
        scaled = self._shortest_permit * (2 if lapsed else 0.9)
        self._shortest_permit = min(max(scaled, _SHORTEST_PERMIT), _LONGEST_PERMIT)

    def recheck_some(self, queue: str, pauses: Pauses) -> None:
        entries = self._bus.store.records(
            agenda_space(queue), after=self._rechecked.get(queue), limit=RECHECKS
        )
        self._rechecked[queue] = (entries[-1].rank, entries[-1].key) if len(entries) == RECHECKS else None
        for entry in entries:
            if entry.rank > self._bus.store.now():
                self.admit(queue, [entry], 0, pauses, alone=False)

    def admit(self, queue: str, entries: list[Record], free: int, pauses: Pauses, *, alone: bool) -> Admitted:
        """Start up to `free` messages from under the keys of these agenda entries, with one fsync."""
        began, store = monotonic(), self._bus.store
        board = Board(store)
        current = Round(queue, free, pauses, alone, began, board, Locks(store, guarded=False), Admitted([]))
        for entry in entries:
            # What the store lists under a key that this round has touched is out of date.
            if not board.has_read(key := read_key(entry.value)):
                self._admit_under(key, entry.rank, current)
            if current.is_over:
                break
        if not board.changes or board.commit(durable=bool(current.admitted.jobs)):
            return current.admitted
        self._spread_until = monotonic() + 1
        return Admitted([])

    def _admit_under(self, key: LimitKey, look_at: float, current: Round) -> None:
        """From the key's first lane."""
        board, queue, admitted, room = current.board, current.queue, current.admitted, current.room
        state = board.find(key)
        lanes = lanes_under(board.store, queue, key, 2)
        if not lanes:
            board.stop_looking(key, queue)
            return
        lane = lanes[0]
        rows = board.store.rows(state="ready", queue=queue, lane=lane.name, limit=room + 1, bodies=True)
        obstacle = None
        left = list(rows)
        while left:
            job = Job(self._bus, left[0])
            if not self._belongs(job, lane, current.pauses):
                board.changes.append(moved(job.row, lane=MAIN_LANE))
            elif obstacle := self._obstacle(board, job, current.locks):
                break
            elif not current.room or (job.row.crashes and (admitted.jobs or not current.alone)):
                admitted.suspect = job.row if job.row.crashes and not admitted.jobs else None
                break
            else:
                self._charge(board, job, current.locks, current.began)
                admitted.jobs.append(job)
            del left[0]

        unmoved = len(left) == len(rows) > 0
        if not (unmoved and obstacle and obstacle.state is state and board.now < look_at <= obstacle.until):
            self._relist(
                board, lane, key, rows, left, obstacle, has_others=len(lanes) > 1, full_page=len(rows) > room
            )

    def _belongs(self, job: Job, lane: Lane, pauses: Pauses) -> bool:
        """A row whose limits have changed or fail, or whose type is paused, goes back to be sorted again."""
        if not job.limits or job.envelope.type in pauses.types:
            return False
        try:
            with self._slate.naming(job.row.id):
                keys = job.limit_keys(self._bus, self._namer)
                job.envelope = job.envelope.with_headers(keys=keys)
                job.terms = [limit.terms(job.envelope) for limit in job.limits]
        except (DecodingError, LimitError) as error:
            job.refusal = error
            return True
        return lane_name(keys) == lane.name

    def _obstacle(self, board: Board, job: Job, locks: Locks) -> Obstacle | None:
        if job.refusal:
            return None
        obstacles = []
        for limit, key, terms in zip(job.limits, job.envelope.headers.keys, job.terms, strict=True):
            state = board.state(key, terms)
            state.terms = terms
            if state.holders and state.ready_at(board.now) > board.now:
                self._forget_lost_holders(board, state)
            until = state.ready_at(board.now)
            if terms.kind == "unique" and locks.held_by_another(
                job.row.id, unique_keys([limit], job.envelope)
            ):
                until = max(until, board.now + UNIQUE_RECHECK)
            obstacles.append(Obstacle(until, state))
        worst = max(obstacles, key=lambda each: each.until)
        return worst if worst.until > board.now else None

    def _forget_lost_holders(self, board: Board, state: KeyState) -> None:
        """A slot is held by a lease, so it cannot outlive one."""
        rows = board.store.rows(ids=state.holders, state="leased", limit=len(state.holders))
        leased = {row.id for row in rows if row.due > board.now - ABANDONED_AFTER}
        leasing = {change.row.id for change in board.changes if isinstance(change, Update)}
        state.holders = [holder for holder in state.holders if holder in leased or holder in leasing]

    def _charge(self, board: Board, job: Job, locks: Locks, began: float) -> None:
        life = math.inf
        charges = []
        for key, terms in [] if job.refusal else zip(job.envelope.headers.keys, job.terms, strict=True):
            state = board.state(key, terms)
            timed = terms.kind == "rate" and self._bus.permits_lapse
            own_life = max(permit_life(terms.period), self._shortest_permit) if timed else 0.0
            charges.append(Charge(key, state.charge(job.row.id, board.now + own_life, board.now), terms.cost))
            life = min(life, own_life or math.inf)
        if unique := () if job.refusal else unique_keys(job.limits, job.envelope):
            job.envelope = job.envelope.with_headers(unique=job.envelope.headers.unique + unique)
            board.changes += locks.take(job.row.id, unique, board.now)
        job.charges = charges
        # Half, to leave the rest for the way from the check into the handler.
        job.start_by = began + life / 2
        board.changes.append(self._leaser.lease(job, board.now, with_headers=not job.refusal))

    def _relist(
        self,
        board: Board,
        lane: Lane,
        key: LimitKey,
        rows: list[Row],
        left: list[Row],
        obstacle: Obstacle | None,
        *,
        has_others: bool,
        full_page: bool,
    ) -> None:
        queue, emptied = lane.queue, not left and not full_page
        board.count_waiting(lane, -lane.waiting if emptied else len(left) - len(rows))
        board.unlist_lane(lane)
        if len(left) < len(rows):
            lane.served_at = board.now
        if obstacle:
            lane.under = [each.digest for each in lane.keys].index(obstacle.state.key.digest)
            board.look_at(obstacle.state, queue, obstacle.until)
        if not emptied:
            board.list_lane(lane)
        state = board.find(key)
        for each in filter(None, map(board.find, lane.keys if left else ())):
            each.waiting_since = left[0].due
        if obstacle and obstacle.state is state:
            return
        if state and (has_others or not (emptied or obstacle)):
            board.look_at(state, queue, board.now)
        else:
            board.stop_looking(key, queue)
