"""Edits typed on the command line, as `order.currency=EUR`."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from ..inputs import InputError
from . import exact_json


def with_assignments(payload: str, assignments: Sequence[str]) -> str:
    """Applies each `order.items[0].size=2`. A value is JSON, unless it replaces text or is not JSON."""
    data = exact_json.decode(payload)
    for assignment in assignments:
        path, equals, typed = assignment.partition("=")
        steps = re.findall(r"[^.\[\]]+", path.strip())
        if not equals or not steps:
            raise InputError(f"{assignment[:60]!r} is not an assignment. Write it like order.currency=EUR.")
        holder = data
        try:
            for step in steps[:-1]:
                holder = holder[int(step) if isinstance(holder, list) else step]
            last: Any = int(steps[-1]) if isinstance(holder, list) else steps[-1]
            old = holder[last] if isinstance(holder, list) else holder.get(last)
        except (LookupError, ValueError, TypeError, AttributeError):
            raise InputError(f"The payload has no place {path.strip()[:60]!r}.") from None
        if isinstance(holder, dict) and last not in holder:
            _refuse_misspelling(last, holder)
        holder[last] = _assigned(path.strip(), typed.strip(), old)
    try:
        return exact_json.pretty(data)
    except UnicodeError:
        raise InputError("An assignment is not UTF-8 text. Check the terminal's encoding.") from None


def _refuse_misspelling(name: str, fields: dict[str, Any]) -> None:
    """Decoding passes over an unknown field, so the message would run again as it was."""
    by_folded = {each.casefold(): each for each in fields}
    for close in get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.85):
        raise InputError(
            f"There is no field {name[:60]!r}. Did you mean {by_folded[close]}? To add it, use the editor."
        )


def _assigned(path: str, typed: str, old: Any) -> Any:
    try:
        value = exact_json.decode(typed)
    except InputError:
        if old is None or isinstance(old, str):
            return typed
        raise InputError(
            f"{path[:60]} is not text, so its value must be JSON, such as 1250.5, true, null or [1, 2]."
        ) from None
    return typed if isinstance(old, str) and not isinstance(value, str | None) else value
