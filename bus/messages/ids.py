"""Time-ordered ids."""

import os
from random import Random
from time import time_ns

# A generator of our own: an application that seeds `random` must not get repeated ids.
_random = Random()
os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    """24 lower-case hex digits: the time in nanoseconds, then 32 random bits."""
    return (time_ns() << 32 | _random.getrandbits(32)).to_bytes(12).hex()


def time_of(id_: str) -> float:
    return int(id_[:16], 16) / 1e9
