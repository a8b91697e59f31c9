"""How two payloads differ, by path and by line."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, Literal

from msgspec import Struct

from . import exact_json

_CONTEXT_LINES = 3


class DiffLine(Struct, frozen=True):
    kind: Literal["same", "removed", "added", "gap"]
    text: str


def changed_paths(before: Any, after: Any, path: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from changed_paths(before.get(name, ...), after.get(name, ...), f"{path}.{name}")
    elif before != after:
        yield path.removeprefix(".") or "payload"


def diff(before: Any, after: Any) -> Iterator[DiffLine]:
    old, new = (exact_json.pretty(each).split("\n") for each in (before, after))
    # A comma that comes or goes with its neighbour is no change.
    bare_old, bare_new = ([line.removesuffix(",") for line in lines] for lines in (old, new))
    matcher = SequenceMatcher(None, bare_old, bare_new)
    reached = 0
    for hunk in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        if hunk[0][3] > reached:
            yield DiffLine("gap", "")
        for tag, old_start, old_end, new_start, reached in hunk:
            if tag != "equal":
                yield from (DiffLine("removed", line) for line in old[old_start:old_end])
            yield from (
                DiffLine("same" if tag == "equal" else "added", line) for line in new[new_start:reached]
            )
    if reached < len(new):
        yield DiffLine("gap", "")
