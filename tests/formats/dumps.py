"""Each server's contents as text, and back, with none of Buslens's own code between."""

import json
import re
import subprocess

import psycopg
import redis

_FILLS = {b"hash": "HSET", b"zset": "ZADD", b"set": "SADD"}


def dump_postgres(server):
    command = [server._programs / "pg_dump", "--schema=buslens", "--inserts", "--no-owner", server.url]
    script = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Comments, and what only psql or only some versions of the server understand.
    return re.sub(r"^(--.*|\\.*|SET \w+ = \w+;|)\n", "", script, flags=re.MULTILINE)


def restore_postgres(url, script):
    with psycopg.connect(url) as connection:
        connection.execute("SET check_function_bodies = off;" + script)


def redis_contents(url, prefix):
    """The commands that would make them again, without the prefix."""
    with redis.Redis.from_url(url, protocol=2) as client:
        for key in sorted(client.keys(f"{prefix}:*")):
            fill, name = _FILLS[client.type(key)], key.removeprefix(prefix.encode())
            if fill == "HSET":
                entries = sorted(client.hgetall(key).items())
            elif fill == "ZADD":
                scored = client.zrange(key, 0, -1, withscores=True)
                entries = [(repr(score).encode(), member) for member, score in scored]
            else:
                entries = [(member,) for member in sorted(client.smembers(key))]
            for entry in entries:
                yield [fill, *(each.decode("latin-1") for each in (name, *entry))]


def restore_redis(url, prefix, commands):
    with redis.Redis.from_url(url, protocol=2) as client:
        for fill, name, *entry in commands:
            client.execute_command(fill, *(each.encode("latin-1") for each in (prefix + name, *entry)))


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def from_lines(text):
    return [json.loads(line) for line in text.splitlines()]
