"""A set of messages within one block of consecutive keys.

In memory it is an int with a bit for each. Stored, a small set is a character for each member, and a large
one is its bits in base64.
"""

import re
from base64 import b64decode, b64encode
from functools import reduce
from operator import or_

BLOCK_SIZE = 4096
MEMBER = [chr(0x100 + offset) for offset in range(BLOCK_SIZE)]
MOST_LISTED = 64

_BITMAP = "="
_BIT = {member: 1 << offset for offset, member in enumerate(MEMBER)}
_ONES = re.compile("1")


def to_bits(stored: str) -> int:
    if stored.startswith(_BITMAP):
        return int.from_bytes(b64decode(stored[1:]), "little")
    return reduce(or_, map(_BIT.__getitem__, stored), 0)


def union(stored: str) -> int:
    """Of several stored sets, with spaces between them."""
    if _BITMAP not in stored:
        return to_bits(stored.replace(" ", ""))
    return reduce(or_, map(to_bits, stored.split(" ")))


def to_stored(bits: int) -> str:
    if bits.bit_count() > MOST_LISTED:
        return _BITMAP + b64encode(bits.to_bytes((bits.bit_length() + 7) // 8, "little")).decode()
    return "".join([MEMBER[offset] for offset in keys_of(0, bits)])


def is_listed(stored: str) -> bool:
    return not stored.startswith(_BITMAP)


def keys_of(block: int, bits: int) -> list[int]:
    first = block * BLOCK_SIZE
    return [first + one.start() for one in _ONES.finditer(f"{bits:b}"[::-1])]
