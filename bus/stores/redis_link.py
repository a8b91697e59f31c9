"""One connection to Redis or Valkey, and the scripts that it runs."""

import re
import time
from hashlib import sha1
from pathlib import Path
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ..servers.pool import CONNECT_TIMEOUT, REPLY_TIMEOUT

_LOOK_AT_FILE_EVERY = 0.0005


class Script:
    def __init__(self, name: str) -> None:
        files = (Path(__file__).with_name(f"redis_{each}.lua") for each in ("layout", name))
        self.source = "".join(file.read_text() for file in files)
        self.digest = sha1(self.source.encode(), usedforsecurity=False).hexdigest().encode()


class RedisLink:
    def __init__(self, url: str) -> None:
        connection: Any = redis.ConnectionPool.from_url(
            url,
            protocol=2,
            # A command that is sent again could be applied twice.
            retry=Retry(NoBackoff(), 0),
            socket_connect_timeout=CONNECT_TIMEOUT,
            socket_timeout=REPLY_TIMEOUT,
            socket_keepalive=True,
        ).make_connection()
        connection.connect()
        self._connection = connection

    def ask(self, *command: Any) -> Any:
        self._connection.send_packed_command([hiredis.pack_command(command)], check_health=False)
        return self._connection.read_response()

    def run(self, script: Script, *arguments: bytes) -> Any:
        try:
            return self.ask(b"EVALSHA", script.digest, b"0", *arguments)
        except redis.exceptions.NoScriptError:
            return self.ask(b"EVAL", script.source, b"0", *arguments)

    def await_append(self) -> None:
        """Until the append-only file has all that Redis is holding back now. It writes all or nothing."""
        deadline = time.monotonic() + REPLY_TIMEOUT
        # For each rewrite, since that changes the file's size without writing what is held back.
        first_seen: dict[str, str] = {}
        while time.monotonic() < deadline:
            info = info_fields(self.ask("INFO", "persistence"))
            if info.get("aof_buffer_length", "0") == "0":
                return
            size = info["aof_current_size"]
            if first_seen.setdefault(f"{info['aof_base_size']} {info.get('aof_rewrites')}", size) != size:
                return
            time.sleep(_LOOK_AT_FILE_EVERY)
        raise redis.TimeoutError("the server has not written to its append-only file")

    def is_usable(self) -> bool:
        try:
            return not self._connection.can_read(0)
        except redis.RedisError:
            return False

    def close(self) -> None:
        self._connection.disconnect()


class RedisListener(RedisLink):
    def __init__(self, url: str, channel: str) -> None:
        super().__init__(url)
        self.can_hear = True
        try:
            self.ask("SUBSCRIBE", channel)
        except redis.exceptions.NoPermissionError:
            self.can_hear = False

    def hear(self, timeout: float) -> list[str]:
        if not self.can_hear:
            time.sleep(timeout)
            return []
        queues: list[str] = []
        while self._connection.can_read(0 if queues else timeout):
            queues.append(self._connection.read_response()[2].decode(errors="replace"))
        return queues

    def is_usable(self) -> bool:
        try:
            self.hear(0)
        except redis.RedisError:
            return False
        return True


def info_fields(reply: bytes) -> dict[str, str]:
    return dict(re.findall(r"(\w+):(\S*)", reply.decode(errors="replace")))
