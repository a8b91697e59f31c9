"""Carries an edit of the redacted payload over to the stored one.

There are three versions of each value: as `stored`, as `shown` with its masks, and as `edited`.
"""

import re
from collections import Counter, defaultdict
from typing import Any, NoReturn

from ...bus.diagnostics.redaction import MASK
from ..inputs import InputError
from .exact_json import encode

# A mask that has lost a bracket or changed its case is still not what the operator means to send.
_MASK_OR_REMNANT = re.compile(rb"\[redacted|redacted\]", re.IGNORECASE)


def merged(stored: Any, shown: Any, edited: Any, path: str = "") -> Any:
    """What was left alone keeps its stored value. Raises `InputError` for a mask that has no clear owner."""
    if edited == shown:
        return stored
    if type(stored) is type(shown) is type(edited):
        if isinstance(edited, dict):
            return _merged_object(stored, shown, edited, path)
        if isinstance(edited, list):
            return _merged_list(stored, shown, edited, path)
        if isinstance(edited, str) and _has_mask(edited):
            return _merged_text(stored, shown, edited, path)
    return _as_typed(edited, path)


def _merged_object(stored: dict[str, Any], shown: dict[str, Any], edited: dict[str, Any], path: str) -> Any:
    if len(stored) != len(shown):
        _refuse(path, "has several masked field names, which cannot be told apart")
    stored_name = dict(zip(shown, stored, strict=True))
    fields = {}
    for name, value in edited.items():
        inner = f"{path}.{name}" if path else name
        if name in shown:
            fields[stored_name[name]] = merged(stored[stored_name[name]], shown[name], value, inner)
        else:
            fields[_as_typed(name, inner)] = _as_typed(value, inner)
    return fields


def _merged_list(stored: list[Any], shown: list[Any], edited: list[Any], path: str) -> list[Any]:
    places: defaultdict[bytes, list[int]] = defaultdict(list)
    for index, item in enumerate(shown):
        places[encode(item)].append(index)
    has_shifted = len(edited) < len(shown) or any(
        encode(item) in places and shown[index : index + 1] != [item] for index, item in enumerate(edited)
    )
    if has_shifted:
        return _merged_by_looks(stored, places, edited, path)

    changed = [index for index, item in enumerate(shown) if edited[index] != item]
    for index in changed:
        if _has_mask(edited[index]):
            own = _likeness(shown[index], edited[index])
            if any(_likeness(shown[other], edited[index]) >= own for other in changed if other != index):
                _refuse(
                    f"{path}[{index}]", "holds a mask, and has changed too much to tell which item it was"
                )
    return [
        merged(stored[index], shown[index], item, f"{path}[{index}]")
        if index < len(shown)
        else _as_typed(item, f"{path}[{index}]")
        for index, item in enumerate(edited)
    ]


def _merged_by_looks(
    stored: list[Any], places: dict[bytes, list[int]], edited: list[Any], path: str
) -> list[Any]:
    """Once items have moved, a position proves nothing: only an unchanged item can be recognised."""
    copies = Counter(map(encode, edited))
    is_certain = {
        look: copies[look] <= len(indexes) and len({encode(stored[index]) for index in indexes}) == 1
        for look, indexes in places.items()
    }
    items = []
    for index, item in enumerate(edited):
        if is_certain.get(look := encode(item)):
            items.append(stored[places[look][0]])
        elif _has_mask(item):
            _refuse(f"{path}[{index}]", "holds a mask, and its list has shifted, so its value is not certain")
        else:
            items.append(item)
    return items


def _merged_text(stored: str, shown: str, edited: str, path: str) -> str:
    """Text around one mask may change. With several, their order could have changed too."""
    before, _, after = shown.partition(MASK)
    new_before, mask, new_after = edited.partition(MASK)
    is_one_inner_mask = shown.count(MASK) == 1 and shown != MASK
    if not (is_one_inner_mask and mask and stored.startswith(before) and stored.endswith(after)):
        _refuse(path, "has been changed, but still holds a mask")
    hidden = stored[len(before) : len(stored) - len(after)]
    return f"{_as_typed(new_before, path)}{hidden}{_as_typed(new_after, path)}"


def _likeness(shown: Any, edited: Any) -> int:
    if isinstance(shown, dict) and isinstance(edited, dict):
        return sum(_likeness(value, edited[name]) for name, value in shown.items() if name in edited)
    if isinstance(shown, list) and isinstance(edited, list):
        return sum(map(_likeness, shown, edited))
    return int(shown == edited)


def _as_typed(value: Any, path: str) -> Any:
    if _has_mask(value):
        _refuse(path, "holds a mask where the stored payload hides nothing")
    return value


def _has_mask(value: Any) -> bool:
    return _MASK_OR_REMNANT.search(encode(value)) is not None


def _refuse(path: str, fault: str) -> NoReturn:
    raise InputError(
        f"{path[:120] or 'The payload'} {fault}. Leave it as it was, or type the whole value without {MASK}."
    )
