"""Claiming from a queue where some messages may not start: they are parked in a lane instead.

The front of the queue is read, not leased, and moved by guarded updates. All workers then see the same
rows in the same order, so none can park a message ahead of one that came before it.
"""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from .. import signals
from ..bus import Bus
from ..controls.pauses import PAUSED_LANE, Pauses
from ..errors import DecodingError, LimitError
from ..limits.board import Board, Lane, find_lane, lane_name
from ..limits.keys import KeyNamer
from ..messages.headers import LimitKey, encode_headers
from ..stores.contract import MAIN_LANE, Row, moved
from .job import Job
from .leasing import Leaser
from .slate import Slate

_BODIES_AT_ONCE = 100


class Sorted(Struct):
    jobs: list[Job]
    parked: int = 0
    raced: bool = False
    """Another worker moved these rows first."""


class Sorter:
    def __init__(self, bus: Bus, leaser: Leaser, namer: KeyNamer, slate: Slate) -> None:
        self._bus = bus
        self._leaser = leaser
        self._namer = namer
        self._slate = slate

    def sort(self, queue: str, window: int, runnable: int, pauses: Pauses) -> Sorted:
        """Look at `window` rows: park those that must wait, and lease up to `runnable` of the others."""
        store = self._bus.store
        board = Board(store)
        front = store.rows(state="ready", queue=queue, lane=MAIN_LANE, due_by=board.now, limit=window)
        result = Sorted([])
        lanes: dict[str, list[Job]] = {}
        for job in self._with_bodies(self._to_move(front, runnable, pauses.types)):
            if job.envelope.type in pauses.types:
                board.changes.append(moved(job.row, lane=PAUSED_LANE + job.envelope.type))
                result.parked += 1
            elif keys := self._keys_to_wait_for(job, lanes):
                job.envelope = replace(job.envelope.with_headers(keys=keys), message=None, body=None)
                lanes.setdefault(lane_name(keys), []).append(job)
                result.parked += 1
            elif len(result.jobs) < runnable:
                board.changes.append(self._leaser.lease(job, board.now))
                result.jobs.append(job)
        if not board.changes and not lanes:
            return result
        if result.parked > sum(map(len, lanes.values())):
            board.changes += pauses.guards()
        throttled = [event for jobs in lanes.values() for event in self._park(board, queue, jobs)]
        if not board.commit():
            return Sorted([], raced=True)
        signals.announce(self._bus, throttled)
        return result

    def _to_move(self, front: Sequence[Row], runnable: int, paused: Collection[str]) -> list[Job]:
        jobs = []
        for row in front:
            job = Job(self._bus, row)
            if job.envelope.type in paused or job.limits:
                jobs.append(job)
            elif runnable:
                jobs.append(job)
                runnable -= 1
        return jobs

    def _with_bodies(self, jobs: list[Job]) -> Iterator[Job]:
        for start in range(0, len(jobs), _BODIES_AT_ONCE):
            some = jobs[start : start + _BODIES_AT_ONCE]
            ids = [job.row.id for job in some]
            bodies = {row.id: row.body for row in self._bus.store.rows(ids=ids, limit=len(ids), bodies=True)}
            for job in some:
                job.envelope = replace(job.envelope, body=bodies.get(job.row.id))
                yield job

    def _keys_to_wait_for(self, job: Job, lanes: Collection[str]) -> tuple[LimitKey, ...]:
        """None for a message whose limits cannot be worked out: it is leased, to fail in the usual way."""
        if not job.limits:
            return ()
        try:
            with self._slate.naming(job.row.id):
                keys = job.limit_keys(self._bus, self._namer)
                if lane_name(keys) not in lanes:
                    job.terms = [limit.terms(job.envelope) for limit in job.limits]
        except (DecodingError, LimitError) as error:
            job.refusal = error
            return ()
        return keys

    def _park(self, board: Board, queue: str, jobs: list[Job]) -> list[signals.Announcement]:
        first = jobs[0]
        keys = first.envelope.headers.keys
        states = [board.state(key, terms) for key, terms in zip(keys, first.terms, strict=True)]
        tightest = min(states, key=lambda state: state.room(board.now) - state.waiting)
        room = tightest.room(board.now) - tightest.waiting
        lane = find_lane(board.store, queue, keys)
        if lane is None:
            lane = Lane(queue, keys, 0, states.index(tightest), board.now)
            board.look_at(tightest, queue, board.now)
        board.count_waiting(lane, len(jobs))
        board.list_lane(lane)
        for state in states:
            state.waiting_since = min(state.waiting_since or board.now, first.row.due)
        name = lane.name
        board.changes += [
            moved(job.row, lane=name, headers=encode_headers(job.envelope.headers)) for job in jobs
        ]
        return [
            (
                signals.message_throttled,
                signals.Throttled(job.envelope, board.now, tightest.key, job.row.attempts, job.row.revision),
            )
            for index, job in enumerate(jobs)
            if index >= room
        ]
