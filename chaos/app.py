"""The application under test. Each message has a key, which the ledger knows it by."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from buslens.bus import Bus, Context, RateLimit, Retry
from buslens.bus.stores.contract import Change, Delete, Group, Update, moved
from buslens.collector import Collector

from .ledger import PER_SECOND, note

CHAIN_LENGTH = 3
MAX_RETRIES = 2

_broker = os.environ.get("CHAOS_BROKER")
bus = Bus(transports={"jobs": _broker} if _broker else None)
Collector(max_size=os.environ.get("CHAOS_TRACES_SIZE")).attach(bus)


@dataclass(frozen=True)
class Job:
    key: str
    failures: int = 0


class Step(Job):
    pass


@dataclass(frozen=True)
class Call(Job):
    tenant: str = ""


_retry = Retry(max_retries=MAX_RETRIES, delay=0.1)
_queue, _transport = (None, "jobs") if _broker else ("jobs", None)
_limit = RateLimit("api", PER_SECOND, per=1, key=lambda call: call.tenant)
bus.route(Job, queue=_queue, transport=_transport, retry=_retry)
bus.route(Step, queue="steps", retry=_retry)
bus.route(Call, queue=_queue, transport=_transport, retry=_retry, limits=[_limit])


@bus.handler
def run(message: Job, context: Context) -> None:
    if isinstance(message, Call):
        note("called", message.tenant)
    if context.attempt <= message.failures:
        raise ConnectionError("as planned")
    note("ran", message.key, message_id=context.envelope.id)


def _break_acknowledgements(how: str) -> None:
    """So that the checker can be seen to fail: `early` acknowledges failures, and `never` loses some."""
    commit = bus.store.commit

    def broken(change: Change) -> Sequence[Change]:
        if how == "early" and isinstance(change, Update) and change.row.failures == 1:
            return [Delete(change.row.id, change.token)]
        if how == "never" and isinstance(change, Delete) and change.id.endswith("0"):
            rows = bus.store.rows(ids=[change.id])
            return [
                moved(row, state="ready", due=0, attempts=1) if row.attempts == 0 else change for row in rows
            ]
        return [change]

    def broken_commit(groups: Sequence[Group], *, durable: bool = True) -> set[int]:
        return commit(
            [[new for change in group for new in broken(change)] for group in groups], durable=durable
        )

    bus.store.commit = broken_commit  # type: ignore[method-assign]


if breakage := os.environ.get("CHAOS_BREAK"):
    _break_acknowledgements(breakage)
