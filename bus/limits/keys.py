"""Limiter keys as they are stored and shown. A key is often an API key, so a digest stands for it."""

import os
import re
from hashlib import blake2b

from ..diagnostics.redaction import MASK, Redactor
from ..messages.envelope import Envelope
from ..messages.headers import LimitKey
from ..stores.contract import Put, Record, Store
from .definitions import Deduplicate, Limit

MAX_LABEL = 80
_SALT_SPACE = "limit-salt"
_MAX_REMEMBERED = 10_000
# A key function may look a token up somewhere else, where no field name gives it away.
_TOKEN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z0-9]*[0-9])(?=[A-Za-z0-9]*[A-Za-z])[A-Za-z0-9]{20}")


class KeyNamer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._salt = b""
        self._known: dict[tuple[str, str, str], LimitKey] = {}

    def name(self, limit: Limit, envelope: Envelope) -> LimitKey:
        text = limit.key_of(envelope)
        key = self._known.get((limit.name, envelope.type, text))
        if key is None:
            digest = self.digest(limit.name, text)
            hidden = limit.secret or (isinstance(limit, Deduplicate) and limit.key is None)
            label = f"{MASK} {digest[:6]}" if hidden or _is_secret(text, envelope) else _shortened(text)
            key = LimitKey(limit.name, digest, label)
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            if len(text) <= MAX_LABEL:
                self._known[limit.name, envelope.type, text] = key
        return key

    def digest(self, limit: str, text: str) -> str:
        self._salt = self._salt or self._read_salt()
        return blake2b(
            f"{limit} {text}".encode(errors="surrogatepass"), digest_size=8, key=self._salt
        ).hexdigest()

    def follow_store(self) -> None:
        """A store that has come back empty gets a new salt, and every worker must then go by that one."""
        if self._salt and (salt := self._read_salt()) != self._salt:
            self._salt = salt
            self._known.clear()

    def _read_salt(self) -> bytes:
        """The store's own, so that nobody can test a guess against a digest that they have seen."""
        while not (records := self._store.records(_SALT_SPACE)):
            self._store.commit([[Put(Record(_SALT_SPACE, "", os.urandom(16)), version=0)]])
        return records[0].value


def _is_secret(text: str, envelope: Envelope) -> bool:
    # A tuple's parts have their colons escaped, and a secret is known only as it was written.
    seen = text[: 10 * MAX_LABEL].replace(r"\:", ":")
    return bool(_TOKEN.search(seen)) or Redactor.of(envelope).text(seen) != seen


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 1]}…"
