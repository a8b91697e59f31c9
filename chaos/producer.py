"""`python -m chaos.producer SEED RATE` dispatches a mix of messages until it is stopped."""

import random
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice

from buslens.bus import Chain, StoreError

from .app import CHAIN_LENGTH, MAX_RETRIES, Call, Job, Step, bus
from .ledger import note


class Undo(Exception):
    pass


def send_some(choices: random.Random, keys: Iterator[str], database: sqlite3.Connection) -> int:
    def failures() -> int:
        return choices.choices((0, 1, MAX_RETRIES + 1), (95, 4.5, 0.5))[0]

    kind = choices.choices(("batch", "chain", "call", "transaction"), (1, 2, 2, 1))[0]
    if kind == "transaction":
        transact(choices, [f"transaction:{key}" for key in islice(keys, 4)], database)
        return 2
    if kind == "chain":
        key = next(keys)
        messages: list[Job] = [
            Step(f"chain:{key}:{position}", failures()) for position in range(CHAIN_LENGTH)
        ]
        bus.dispatch(Chain(*messages))
    elif kind == "call":
        bus.dispatch_many(messages := [Call(f"call:{next(keys)}", failures(), choices.choice("aaabc"))])
    else:
        bus.dispatch_many(messages := [Job(f"job:{key}", failures()) for key in islice(keys, 40)])
    note("accepted", *(message.key for message in messages))
    return len(messages)


def transact(choices: random.Random, keys: list[str], database: sqlite3.Connection) -> None:
    """The application's own table says which of them were committed."""
    with suppress(Undo), bus.transaction(database):
        for key in keys:
            with suppress(Undo), bus.transaction(database):
                database.execute("INSERT INTO committed VALUES (?)", [key])
                bus.dispatch(Job(key))
                if choices.random() < 0.3:
                    raise Undo
        if choices.random() < 0.3:
            raise Undo


def main(seed: str, rate: float) -> None:
    choices, keys = random.Random(seed), (f"{seed}.{number}" for number in count())
    database = sqlite3.connect("application.db", timeout=30)
    due = time.monotonic()
    while True:
        try:
            due = max(due, time.monotonic() - 1) + send_some(choices, keys, database) / rate
        except (StoreError, sqlite3.OperationalError):
            due = time.monotonic() + 0.1
        time.sleep(max(0.0, due - time.monotonic()))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
