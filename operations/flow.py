"""The tree of causes and effects around one message, as lines. Like siblings fold into one."""

from sqlite3 import Connection

from msgspec import Struct
from msgspec.structs import replace

from ..collector.model import Brood, Summary
from ..collector.reading.relations import NAMED_CHILDREN, read_ancestors, read_broods
from ..collector.reading.summaries import summaries_by_id
from ..collector.search.grammar import term
from .reconcile import current_summaries
from .sources import Sources

MOST_LINES = 40
_DEEPEST_INDENT = 6


class FlowLine(Struct, frozen=True, kw_only=True):
    """A message, a folded brood, or else a gap where more are left out."""

    depth: int
    message: Summary | None = None
    brood: Brood | None = None
    query: str | None = None
    """The search for what a fold or a gap stands for."""


def flow_of(sources: Sources, message: Summary) -> list[FlowLine]:
    """Empty for a message with no cause and no effects."""
    lines = sources.query(lambda connection: _Tree(connection, message).lines) or []
    current = {
        each.id: each for each in current_summaries(sources, [line.message for line in lines if line.message])
    }
    current[message.id] = message
    return [
        replace(line, message=current[line.message.id]) if line.message else line
        for line in lines
        if len(lines) > 1
    ]


class _Tree:
    def __init__(self, connection: Connection, message: Summary) -> None:
        self._connection = connection
        self._gap = f"flow:{message.flow_id}"
        path = [*read_ancestors(connection, message), message]
        self._towards = {step.parent_id: step for step in path[1:]}
        self._message = message
        self._room = MOST_LINES // 2
        self.lines: list[FlowLine] = []
        if path[0].parent_id:
            self.lines += [
                FlowLine(depth=0, message=root)
                for root in summaries_by_id(connection, [message.flow_id]).values()
            ]
            if not self.lines or path[0].parent_id != message.flow_id:
                self.lines.append(FlowLine(depth=0, query=self._gap))
        self._add(path[0], 0)

    def _add(self, message: Summary, depth: int) -> None:
        self.lines.append(FlowLine(depth=depth, message=message))
        # Whatever its relatives have taken, the message's own effects get room.
        self._room = max(self._room - 1, MOST_LINES // 2 if message is self._message else 0)
        towards, inner = self._towards.get(message.id), min(depth + 1, _DEEPEST_INDENT)
        children: list[Summary] = [towards] if towards else []
        for brood in read_broods(self._connection, message.id):
            if brood.count <= min(NAMED_CHILDREN, self._room):
                children += summaries_by_id(
                    self._connection, set(brood.first) - {each.id for each in children}
                ).values()
            elif not (towards and brood.first == [towards.id]):
                self.lines.append(
                    FlowLine(
                        depth=inner, brood=brood, query=f"parent:{message.id} {term('type', brood.type)}"
                    )
                )
                self._room -= 1
        # A chain's next step comes last and stays level, or a long chain would run off the page.
        for child in sorted(children, key=lambda each: (_is_next_step(message, each), each.id)):
            self._add(child, depth if _is_next_step(message, child) else inner)


def _is_next_step(parent: Summary, child: Summary) -> bool:
    return bool(child.chain_position) and child.chain_id in (parent.chain_id, parent.id)
