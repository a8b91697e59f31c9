"""The store under a key prefix of a Redis or Valkey server, for any number of hosts."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import redis

from ..errors import ConfigurationError
from ..messages.ids import new_id
from ..servers.address import Address
from ..servers.pool import Pool
from .contract import CLAIM_BYTES, MAIN_LANE, Count, Group, Record, Risk, Row, RowState, across_lanes
from .redis_link import RedisLink, RedisListener, Script, info_fields
from .server import Page, ServerStore
from .server_changes import PackedChanges

EXAMPLE = "redis://:password@host:6379/0"
_OPTIONS = ("prefix", "db", "username", "password")
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_CLAIM, _COMMIT, _READS = map(Script, ("claim", "commit", "reads"))

_RowFields = tuple[
    str, str, bytes, bytes | None, float, RowState, str, str, str, int, int, int, int, int, int, int
]
_read_rows = msgspec.msgpack.Decoder(list[_RowFields]).decode
_read_records = msgspec.msgpack.Decoder(list[tuple[str, bytes, float, float | None, int]]).decode
_read_counts = msgspec.msgpack.Decoder(list[tuple[str, RowState, int, int, float]]).decode
_encode = msgspec.json.encode


class RedisStore(ServerStore):
    def __init__(self, url: str, clock: Callable[[], float]) -> None:
        address = Address.read(url, EXAMPLE)
        self._address = address = replace(address, scheme=address.scheme.replace("valkey", "redis"))
        address.check_options(_OPTIONS + (_TLS_OPTIONS if address.scheme == "rediss" else ()))
        database = address.options.get("db") or address.path.strip("/") or "0"
        if not re.fullmatch("[0-9]+", database) or "," in address.hosts:
            raise ConfigurationError(
                f"A Redis URL names one server and a database's number, as in {EXAMPLE}."
            )
        self.prefix = address.options.get("prefix", "buslens").removesuffix(":")
        if not re.fullmatch(r"[\w.:{}-]{1,100}", self.prefix):
            raise ConfigurationError("The prefix must be 1 to 100 letters, digits, or any of . : - _ { }")
        self._key_start = f"{self.prefix}:".encode()
        # Channels are shared by all of a server's databases.
        self._channel = f"{self.prefix}:wake:{int(database)}"
        self._server_url = replace(address, path=database).without("prefix").url
        super().__init__(address.url, replace(address, path=database).shown("prefix"), clock)
        self._links = Pool(self._connect, self.location)

    def exists(self) -> bool:
        return bool(self._ask("EXISTS", f"{self.prefix}:counters"))

    def close(self) -> None:
        super().close()
        self._links.close()

    def sibling_url(self, suffix: str) -> str:
        return self._address.with_options(prefix=f"{self.prefix[:70]}-{suffix}").url

    def destroy(self) -> None:
        cursor = None
        while cursor != b"0":
            cursor, keys = self._ask("SCAN", cursor or 0, "MATCH", f"{self.prefix}:*", "COUNT", 1000)
            if keys:
                self._ask("UNLINK", *keys)
        self.close()

    def risks(self) -> list[Risk]:
        # INFO, since hosted servers often refuse CONFIG.
        text = self._ask_if_allowed("INFO")
        if text is None:
            cure = "Allow this user INFO, or set appendonly yes, appendfsync always and noeviction."
            return [Risk("info", False, "Redis does not let this user see its settings", cure)]
        info = info_fields(text)
        risks = []
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            said = f"Redis has maxmemory-policy {policy}, so it deletes messages when its memory is full"
            risks.append(Risk("maxmemory-policy", True, said, "Set maxmemory-policy noeviction."))
        if info.get("aof_enabled") == "0":
            has_no_snapshots = self._ask_if_allowed("CONFIG", "GET", "save") == [b"save", b""]
            loss = (
                "a restart loses every message"
                if has_no_snapshots
                else "a crash loses all since its last snapshot"
            )
            risks.append(
                Risk("appendonly", True, f"Redis has appendonly off, so {loss}", "Set appendonly yes.")
            )
        elif (setting := self._ask_if_allowed("CONFIG", "GET", "appendfsync")) and setting[1] != b"always":
            said = f"Redis has appendfsync {setting[1].decode()}, so a power cut loses the latest messages"
            risks.append(Risk("appendfsync", False, said, "Set appendfsync always."))
        return risks

    def claim(
        self, queue: str, limit: int, owner: str, lease: float, lane: str = MAIN_LANE, *, unless: str = ""
    ) -> list[Row]:
        now = self.now()
        asked = {"queue": queue, "lane": lane, "limit": max(limit, 0), "most_bytes": CLAIM_BYTES, "now": now}
        asked |= {"lease_end": now + lease, "token": new_id(), "owner": owner, "unless": unless}
        return _rows_in(self._run(_CLAIM, asked))

    def commit(self, groups: Sequence[Group], *, durable: bool = True) -> set[int]:
        """A durable commit outlives a killed server. A power cut is up to the server's `appendfsync`."""
        if not any(groups):
            return set()
        packed = PackedChanges(groups)
        asked = {
            "now": self.now(),
            "durable": durable,
            "brings_messages": durable and packed.inserts,
            "channel": self._channel,
            "queues": packed.queues,
        }

        def apply(link: RedisLink) -> set[int]:
            conflicts, is_put_off = link.run(
                _COMMIT, self._key_start, _encode(asked), packed.json, packed.blob
            )
            if is_put_off:
                link.await_append()
            return set(conflicts)

        return self._using(self._links, apply)

    def counts(
        self,
        *,
        state: RowState | None = None,
        lane: str | None = None,
        before: tuple[float, int] | None = None,
    ) -> list[Count]:
        reply = self._read("counts", state=state, lane=lane, before=before, now=self.now())
        return across_lanes(Count(*part) for part in _read_counts(reply))

    def expire(self, limit: int = 1000) -> int:
        return int(self._read("expire", now=self.now(), limit=max(limit, 0)))

    def _ask(self, *command: object) -> Any:
        return self._using(self._links, lambda link: link.ask(*command))

    def _ask_if_allowed(self, *command: object) -> Any:
        def ask(link: RedisLink) -> Any:
            try:
                return link.ask(*command)
            except redis.ResponseError:
                return None

        return self._using(self._links, ask)

    def _run(self, script: Script, asked: dict[str, Any]) -> Any:
        return self._using(self._links, lambda link: link.run(script, self._key_start, _encode(asked)))

    def _read(self, read: str, **asked: Any) -> Any:
        return self._run(
            _READS, {name: value for name, value in asked.items() if value is not None} | {"read": read}
        )

    def _explain(self, error: Exception) -> str | None:
        if isinstance(error, redis.exceptions.OutOfMemoryError):
            return "the server's memory is full. Let the workers catch up, or raise its maxmemory"
        if isinstance(error, redis.AuthenticationError):
            return "the server refused the user name or password"
        return str(error) if isinstance(error, redis.RedisError | OSError) else None

    def _connect(self) -> RedisLink:
        link = RedisLink(self._server_url)
        try:
            if link.ask("HEXISTS", f"{self.prefix}:counters", "format"):
                raise redis.DataError("it was made by a newer version of Buslens. Upgrade this one")
        except BaseException:
            link.close()
            raise
        return link

    def _listen(self) -> RedisListener:
        return RedisListener(self._server_url, self._channel)

    def _server_time(self) -> float:
        seconds, microseconds = self._ask("TIME")
        return int(seconds) + int(microseconds) / 1e6

    def _earliest_due(self, queues: Sequence[str]) -> float:
        return float(
            min(msgspec.msgpack.decode(self._read("earliest_dues", queues=queues)), default=math.inf)
        )

    def _rows_named(self, ids: list[str], bodies: bool) -> list[Row]:
        return _rows_in(self._read("rows_named", ids=ids, bodies=bodies))

    def _rows_leased_to(self, owner: str, bodies: bool) -> list[Row]:
        return _rows_in(self._read("rows_leased", owner=owner, bodies=bodies))

    def _rows_in_order(
        self, state: RowState | None, queue: str | None, lane: str | None, page: Page, bodies: bool
    ) -> list[Row]:
        return _rows_in(
            self._read("rows_in_order", state=state, queue=queue, lane=lane, bodies=bodies, **_bounds(page))
        )

    def _records_named(self, space: str, keys: list[str]) -> list[Record]:
        reply = self._read("records_named", space=space, keys=keys, now=self.now())
        return [Record(space, *fields) for fields in _read_records(reply)]

    def _records_in_order(self, space: str, page: Page) -> list[Record]:
        reply = self._read("records_in_order", space=space, now=self.now(), **_bounds(page))
        return page.of(
            (Record(space, *fields) for fields in _read_records(reply)), lambda each: (each.rank, each.key)
        )


def _rows_in(reply: bytes) -> list[Row]:
    return [Row(*fields) for fields in _read_rows(reply)]


def _bounds(page: Page) -> dict[str, Any]:
    number, key = page.after or (None, None)
    return {
        "up_to": page.up_to,
        "after": number,
        "last_key": key,
        "descending": page.descending,
        "limit": page.limit,
    }
