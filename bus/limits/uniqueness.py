"""Deduplication: a lock for each key, taken in the commit that stores its message."""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec
from msgspec import Struct

from ..messages.envelope import Envelope
from ..messages.headers import UniqueKey
from ..stores.contract import Drop, Put, Record, Store
from .definitions import Deduplicate, Limit

SPACE = "unique"


class Duplicate(Struct, frozen=True):
    of: str
    limit: str

    @property
    def reason(self) -> str:
        return f"it duplicates {self.of} under {self.limit}"


def unique_keys(limits: Sequence[Limit], envelope: Envelope) -> tuple[UniqueKey, ...]:
    return tuple(
        UniqueKey(limit.name, _digest(limit, envelope), limit.terms(envelope).period, limit.whole_ttl)
        for limit in limits
        if isinstance(limit, Deduplicate)
    )


class Locks:
    """The locks that one commit takes."""

    def __init__(self, store: Store, *, guarded: bool = True) -> None:
        """Unguarded, a race lets a duplicate through instead of undoing the rest of the commit."""
        self._store = store
        self._version = 0 if guarded else None
        self._taken: dict[str, str] = {}

    def held_by_another(self, message_id: str, keys: Sequence[UniqueKey]) -> Duplicate | None:
        for key in keys:
            holder = self._taken.get(key.digest) or _holder(self._store, key)
            if holder not in (None, message_id):
                return Duplicate(str(holder), key.limit)
        return None

    def take(self, message_id: str, keys: Sequence[UniqueKey], now: float) -> list[Put]:
        self._taken |= {key.digest: message_id for key in keys}
        value = msgspec.json.encode(message_id)
        return [Put(Record(SPACE, key.digest, value, 0, now + key.ttl), self._version) for key in keys]


def let_go(store: Store, message_id: str, keys: Sequence[UniqueKey]) -> list[Drop]:
    records = store.records(SPACE, keys=[key.digest for key in keys], limit=len(keys)) if keys else []
    return [
        Drop(SPACE, each.key, each.version)
        for each in records
        if msgspec.json.decode(each.value) == message_id
    ]


def _holder(store: Store, key: UniqueKey) -> str | None:
    records = store.records(SPACE, keys=[key.digest])
    return msgspec.json.decode(records[0].value, type=str) if records else None


def _digest(limit: Deduplicate, envelope: Envelope) -> str:
    return blake2b(
        f"{limit.name} {limit.key_of(envelope)}".encode(errors="surrogatepass"), digest_size=16
    ).hexdigest()
