"""A lease in the store, which lets one process at a time do a job."""

from ..bus.messages.ids import new_id
from ..bus.stores.contract import Drop, Put, Record, Store

SPACE = "duty-leases"


class Lease:
    def __init__(self, store: Store, name: str, length: float) -> None:
        self._store = store
        self._name = name
        self._length = length
        self._owner = new_id().encode()
        self._renew_at: float | None = None

    def hold(self) -> bool:
        """Take it or keep it, for at least two thirds of its length. False while another has it."""
        now = self._store.now()
        if self._renew_at is not None and now < self._renew_at:
            return True
        self._renew_at = None
        current = self._current()
        if current and current.value != self._owner:
            return False
        mine = Record(SPACE, self._name, self._owner, expires=now + self._length)
        if self._store.commit([[Put(mine, current.version if current else 0)]], durable=False):
            return False
        self._renew_at = now + self._length / 3
        return True

    def release(self) -> None:
        held, self._renew_at = self._renew_at is not None, None
        if held and (current := self._current()) and current.value == self._owner:
            self._store.commit([[Drop(SPACE, self._name, current.version)]], durable=False)

    def _current(self) -> Record | None:
        return next(iter(self._store.records(SPACE, keys=[self._name])), None)
