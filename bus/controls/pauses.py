"""An operator's pauses: of a queue, of a message type, or of one key of a limit. Running messages finish."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..errors import Conflict
from ..limits.board import Board
from ..messages.headers import LimitKey
from ..stores.contract import MAIN_LANE, Drop, Put, Record, Store, moved

SPACE = "pauses"
PAUSED_LANE = "paused/"
"""With a type's name after it: where that type's messages wait."""
_MAX_PAUSES = 10_000
_RESUMED_AT_ONCE = 1000

Target = Literal["queue", "type"]


class Pause(Struct, frozen=True):
    target: Target
    name: str
    actor: str
    since: float
    lifted: bool = False
    """Workers are still moving the type's messages back to their queues."""


class Pauses:
    def __init__(self, records: Sequence[Record]) -> None:
        self.stored = [(msgspec.json.decode(record.value, type=Pause), record) for record in records]
        self.active = [pause for pause, _ in self.stored if not pause.lifted]
        self.queues = {pause.name for pause in self.active if pause.target == "queue"}
        self.types = {pause.name for pause in self.active if pause.target == "type"}

    @classmethod
    def read(cls, store: Store) -> "Pauses":
        return cls(store.records(SPACE, limit=_MAX_PAUSES))

    def guards(self) -> list[Put]:
        """For a group that parks paused types: it must fail if one has been resumed meanwhile."""
        return [Put(record, record.version) for pause, record in self.stored if pause.name in self.types]


def pause(store: Store, target: Target, name: str, *, actor: str) -> None:
    store.commit([[_saved(Pause(target, name, actor, store.now()))]])


def active_pause(store: Store, target: Target, name: str) -> Pause:
    for each in Pauses.read(store).active:
        if (each.target, each.name) == (target, name):
            return each
    raise Conflict(f"The {target} {name} is not paused.")


def resume(store: Store, target: Target, name: str) -> None:
    each = active_pause(store, target, name)
    store.commit([[_saved(replace(each, lifted=True)) if target == "type" else Drop(SPACE, _key(each))]])


def finish_resumes(store: Store, pauses: Pauses) -> bool:
    """Move some messages of resumed types back to their places. True while there are more to move."""
    for each, record in pauses.stored:
        if each.lifted:
            rows = store.rows(state="ready", lane=PAUSED_LANE + each.name, limit=_RESUMED_AT_ONCE)
            moves = [[moved(row, lane=MAIN_LANE)] for row in rows]
            store.commit(moves or [[Drop(SPACE, record.key, record.version)]], durable=False)
            return True
    return False


def pause_key(store: Store, key: LimitKey, *, actor: str) -> None:
    _set_key(store, key, actor)


def resume_key(store: Store, key: LimitKey) -> None:
    """Also lifts a handler's pause, and lets an open breaker be tried at once."""
    _set_key(store, key, None)


def _set_key(store: Store, key: LimitKey, paused_by: str | None) -> None:
    while True:
        board = Board(store)
        state = board.find(key)
        if state is None:
            raise Conflict(f"{key.limit} has no key {key.label} now: it has been idle, and was cleaned away.")
        state.paused_by = paused_by
        if paused_by is None:
            state.paused_until = state.open_until = 0.0
        board.wake(state)
        if board.commit(durable=True):
            return


def _key(each: Pause) -> str:
    return f"{each.target}/{each.name}"


def _saved(each: Pause) -> Put:
    return Put(Record(SPACE, _key(each), msgspec.json.encode(each), each.since))
