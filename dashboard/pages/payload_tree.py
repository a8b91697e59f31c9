"""JSON data as a tree of bounded size, so that any payload makes a page that a browser can show."""

import json
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from ...bus.diagnostics.redaction import MASK
from ...operations.wording import counted

MAX_NODES = 400
MAX_CHILDREN = 100
MAX_DEPTH = 12
MAX_TEXT = 1000


@dataclass
class Node:
    key: str | None
    kind: Literal["object", "array", "string", "number", "constant", "masked"]
    text: str
    children: list["Node"] = field(default_factory=list)
    omitted: int = 0
    """Children, or characters of a string, that are left out."""


def tree_of(data: Any) -> Node:
    """Breadth first, so that one huge field cannot crowd out its neighbours."""
    root = _node(None, data)
    room = MAX_NODES
    pending = deque([(root, data, 0)])
    while pending:
        parent, value, depth = pending.popleft()
        if not isinstance(value, dict | list) or depth == MAX_DEPTH:
            continue
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in islice(entries, min(room, MAX_CHILDREN)):
            parent.children.append(_node(str(key)[:MAX_TEXT], item))
            pending.append((parent.children[-1], item, depth + 1))
        room -= len(parent.children)
        parent.omitted = len(value) - len(parent.children)
    return root


def _node(key: str | None, value: Any) -> Node:
    match value:
        case dict():
            return Node(key, "object", f"{{{counted(len(value), 'field')}}}" if value else "{}")
        case list():
            return Node(key, "array", f"[{counted(len(value), 'item')}]" if value else "[]")
        case str() if value == MASK:
            return Node(key, "masked", value)
        case str():
            return Node(key, "string", f'"{value[:MAX_TEXT]}"', omitted=max(0, len(value) - MAX_TEXT))
        case bool() | None:
            return Node(key, "constant", json.dumps(value))
        case _:
            return Node(key, "number", str(value))
