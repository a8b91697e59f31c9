"""From a queue, type or key as it was typed to the one that exists. A typo must not act on nothing."""

from ..bus.controls.pauses import Pauses
from ..bus.limits.inspection import find_key, known_limits
from ..bus.limits.state import KeyState
from ..bus.messages.headers import LimitKey, decode_headers
from ..bus.stores.contract import Store
from ..bus.workers.roster import known_workers
from ..collector.reading.activity import read_labels
from .inputs import InputError, resolve_name
from .sources import Sources

_ROWS_READ = 1000


def queue_named(store: Store, sources: Sources, typed: str) -> str:
    known = {count.queue for count in store.counts()} | Pauses.read(store).queues
    known |= {queue for worker in known_workers(store) for queue in worker.queues}
    return resolve_name(
        typed, known | {queue for _, queue in sources.query(read_labels) or () if queue}, "queue"
    )


def type_named(store: Store, sources: Sources, typed: str) -> str:
    ends = [row for last in (False, True) for row in store.rows(descending=last, limit=_ROWS_READ)]
    known = {decode_headers(row.headers).type for row in ends} | Pauses.read(store).types
    known |= {name for name, queue in sources.query(read_labels) or () if queue}
    return resolve_name(typed, known, "queued message type")


def key_as_typed(store: Store, limit: str, typed: str) -> KeyState | None:
    """Spaces around a key may be part of it, or have come with the paste."""
    return find_key(store, limit, typed) or find_key(store, limit, typed.strip())


def key_named(store: Store, typed: str, limit: str | None) -> LimitKey:
    """By the key itself or its digest. The limit is needed only when several have such a key."""
    limits = [each.name for each in known_limits(store)]
    searched = [resolve_name(limit, limits, "limit")] if limit else limits
    found = [state.key for name in searched if (state := key_as_typed(store, name, typed))]
    if len(found) > 1:
        raise InputError(f"{' and '.join(key.limit for key in found)} each have this key. Say which limit.")
    if not found:
        # The key is not repeated, since it may be a secret.
        raise InputError(
            "No limit has this key now. Keys are told apart by case, and idle ones are cleaned away."
        )
    return found[0]
