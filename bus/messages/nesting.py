"""The limit on a body's nesting. It is fixed, so that every process agrees, however deep its own stack is."""

from itertools import accumulate

MAX_NESTING = 100
TOO_DEEP = f"is nested over the limit of {MAX_NESTING} levels"
LONGEST_SURELY_SHALLOW = 2 * MAX_NESTING

_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_ALL_ELSE = bytes(byte for byte in range(256) if byte not in b'"[]{}')


def is_too_deep(json: bytes) -> bool:
    """Without parsing it, and in time proportional to its length."""
    if json.count(b"{") + json.count(b"[") <= MAX_NESTING:
        return False
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Dropping quotes in pairs leaves every bracket on its side of them.
    marks = unescaped.translate(_AS_STEPS, _ALL_ELSE).replace(b'""', b"")
    outside_strings = b"".join(marks.split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings).cast("b")), default=0) > MAX_NESTING
