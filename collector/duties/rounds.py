"""The thread that does each duty in turn."""

import math
import threading
from collections.abc import Callable
from functools import partial

from ...bus.sqlite_file import SqliteFile
from ...bus.stores.contract import Store
from ..trouble import Trouble
from .lapses import settle_lapses
from .lease import Interrupted, Lease
from .recovery import index_dead_letters, replay_journal, store_name
from .retention import prune
from .thinning import thin_out

_EVERY = 1.0
_TURN = 3.0
# A live worker records its own outcomes well within this many seconds.
_GRACE = 2.0
_RECHECK_AFTER = 900.0
_THIN_AFTER = 60.0
Duty = Callable[[Lease], None]


class Duties:
    def __init__(
        self,
        file: SqliteFile,
        clock: Callable[[], float],
        stores: Callable[[], list[Store]],
    ) -> None:
        self._file = file
        self._clock = clock
        self._stores = stores
        self._with_stores = False
        self.begun = False
        self._stopping = threading.Event()
        self._in_round = threading.Lock()
        self._troubles: dict[str, Trouble] = {}

    def start(self) -> None:
        """The thread idles until `begin`. It starts early, as no thread can start while Python exits."""
        threading.Thread(target=self._run, name="buslens-duties", daemon=True).start()

    def begin(self, with_stores: bool) -> None:
        """A process that has only run messages inline leaves the store unopened."""
        self.begun = True
        self._with_stores |= with_stores

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        if self._in_round.acquire(timeout=timeout):
            self._in_round.release()

    def catch_up(self) -> None:
        """Do every duty now, on this thread, after any other process that is doing it."""
        for name, duty in self._duties(with_stores=True, grace=0, recheck_after=0):
            while not self._do(name, duty, math.inf) and not self._stopping.wait(0.05):
                pass

    def _run(self) -> None:
        while not self._stopping.wait(_EVERY):
            if not self.begun:
                continue
            with self._in_round:
                for name, duty in self._duties(self._with_stores, _GRACE, _RECHECK_AFTER):
                    trouble = self._troubles.setdefault(name, Trouble())
                    try:
                        self._do(name, duty, _TURN)
                        trouble.clear()
                    except Exception as error:
                        trouble.report(f"The collector cannot {name}", error)

    def _duties(self, with_stores: bool, grace: float, recheck_after: float) -> list[tuple[str, Duty]]:
        duties: list[tuple[str, Duty]] = []
        for store in self._stores() if with_stores else ():
            name = store_name(store)
            replay = partial(replay_journal, store=store, grace=grace)
            index = partial(index_dead_letters, store=store, grace=grace, recheck_after=recheck_after)
            duties += [
                (f"replay the journal of {name}", replay),
                (f"index the dead letters of {name}", index),
            ]
        duties.append(("update lapsed states", settle_lapses))
        duties.append(("sample successes", partial(thin_out, after=grace and _THIN_AFTER)))
        duties.append(("delete old messages", prune))
        return duties

    def _do(self, name: str, duty: Duty, turn: float) -> bool:
        if self._stopping.is_set():
            return False
        lease = Lease(self._file, name, self._clock, self._stopping, turn)
        try:
            duty(lease)
        except Interrupted:
            return False
        finally:
            lease.release()
        return True
