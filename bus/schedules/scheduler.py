"""A worker's part in firing schedules. A message commits with its schedule's move, so it goes once."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from .. import signals
from ..chains.chain import Chain
from ..diagnostics.logs import log_failure
from ..diagnostics.snapshot import describe
from ..errors import ConfigurationError, StoreError
from ..handling.drivers import ASYNC, Driver
from ..limits.uniqueness import Locks
from ..messages.envelope import Envelope
from ..sending.dispatcher import Dispatch
from ..sending.parcels import Outgoing, Parcel, discard
from ..transactions.transaction import Transaction
from .definitions import Schedule
from .state import OVERDUE_AFTER, ScheduleState, read_schedules, saved

if TYPE_CHECKING:
    from ..bus import Bus

logger = logging.getLogger("buslens.schedules")

LOOK_EVERY = 0.25
# How long one worker has to make the message. After an error, it is also the wait before the next try.
CLAIM = 20.0


class _Collecting(Transaction):
    """Keeps what is dispatched, for a commit of our own."""

    async def hold(self, parcels: Sequence[Parcel], driver: Driver) -> None:
        self.held += parcels


class Scheduler:
    """On a thread of its own, since making a message is the application's code."""

    def __init__(self, bus: "Bus") -> None:
        self._bus = bus
        self._started_at = bus.store.now()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_firing, name="buslens-schedules", daemon=True)

    def start(self, *, once: bool) -> None:
        if self._bus.catalog.schedules:
            self._thread.start()
            if once:
                self._stopped.set()
                self._thread.join()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(CLAIM)

    def _keep_firing(self) -> None:
        schedules = self._bus.catalog.schedules
        while True:
            # The worker's own loop reports a store that is away.
            with suppress(StoreError):
                stored = read_schedules(self._bus.store, list(schedules))
                for name, schedule in schedules.items():
                    self._look_at(schedule, *stored.get(name, (None, 0)))
            if self._stopped.wait(LOOK_EVERY):
                return

    def _look_at(self, schedule: Schedule, state: ScheduleState | None, version: int) -> None:
        store, now = self._bus.store, self._bus.store.now()
        if state is None or (state.cron, state.zone) != (schedule.cron, schedule.zone.key):
            if state is None or self._is_newest(state, now):
                store.commit([[saved(self._declared(schedule, state, now), version)]])
        elif (state.requested_by or state.next_at <= now) and state.claimed_until <= now:
            claimed = replace(state, claimed_until=now + CLAIM)
            if not store.commit([[saved(claimed, version)]], durable=False):
                self._fire(schedule, claimed, now)

    def _is_newest(self, state: ScheduleState, now: float) -> bool:
        """Also once the workers that started later have gone, or their definition would never be fired."""
        # The workers' package imports this module.
        from ..workers.roster import SILENT_AFTER, live_workers

        return state.declared_at < self._started_at or (
            now > state.declared_at + SILENT_AFTER
            and all(each.started_at <= self._started_at for each in live_workers(self._bus.store))
        )

    def _declared(self, schedule: Schedule, before: ScheduleState | None, now: float) -> ScheduleState:
        return ScheduleState(
            name=schedule.name,
            cron=schedule.cron,
            zone=schedule.zone.key,
            meaning=schedule.explain(),
            declared_at=self._started_at,
            next_at=next(schedule.after(now)),
            last_at=before.last_at if before else None,
            last_id=before.last_id if before else None,
        )

    def _fire(self, schedule: Schedule, state: ScheduleState, now: float) -> None:
        at, changes = now, dict[str, Any](claimed_until=0.0, error=None)
        if state.next_at <= now:
            at = schedule.latest(state.next_at, now)
            changes["next_at"] = next(schedule.after(now))
        else:
            changes["requested_by"] = None
        parcels: list[Parcel] = []
        if schedule.catch_up or now - at <= OVERDUE_AFTER:
            try:
                parcels = asyncio.run(self._parcels(schedule, at))
            except Exception as error:
                log_failure(logger, logging.ERROR, f"The schedule {schedule.name} made no message", error)
                changes = {"error": f"{type(error).__name__}: {describe(error)}"}
        if parcels:
            changes |= {"last_at": at, "last_id": parcels[0].envelope.id}
        self._commit(state, changes, parcels)

    async def _parcels(self, schedule: Schedule, at: float) -> list[Parcel]:
        # Entered first: what the function dispatched by itself would go again at each try.
        (collecting := _Collecting(self._bus)).enter()
        try:
            message = await ASYNC.call(schedule.make_message, datetime.fromtimestamp(at, schedule.zone))
        finally:
            discard(self._bus, collecting.held, "a schedule's function may not dispatch")
        if collecting.held or message is None or isinstance(message, Envelope):
            raise ConfigurationError(
                f"The function of the schedule {schedule.name} must return its message, and dispatch nothing."
            )
        first = message.steps[0] if isinstance(message, Chain) else message
        if not (plan := self._bus.catalog.plan_of(first)).queue:
            raise ConfigurationError(f"{plan.name} is not routed to a queue, so no schedule can send it.")
        await Dispatch(self._bus, ASYNC, f"the schedule {schedule.name}", after_commit=True).one(message)
        return collecting.held

    def _commit(self, claimed: ScheduleState, changes: dict[str, Any], parcels: list[Parcel]) -> None:
        """The first to finish wins, even past its claim: else slow workers would undo each other for ever."""
        store, name = self._bus.store, claimed.name
        while (found := read_schedules(store, [name]).get(name)) and found[0].turn == claimed.turn:
            now, locks = store.now(), Locks(store, guarded=False)
            outgoing = [parcel for parcel in parcels if isinstance(parcel, Outgoing)]
            rows = [change for parcel in outgoing for change in parcel.changes(now, locks)]
            if not store.commit([[saved(replace(found[0], **changes), found[1]), *rows]]):
                return signals.announce(self._bus, [parcel.fate(now) for parcel in outgoing])
        return discard(self._bus, parcels, "another worker took over its schedule")
