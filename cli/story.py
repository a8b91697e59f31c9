"""One message, drawn for a terminal."""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.measure import Measurement
from rich.table import Column, Table
from rich.text import Text

from ..bus.quantities import format_duration, format_size
from ..collector.model import AttemptTrace
from ..operations.flow import FlowLine
from ..operations.model import MessageView, Segment
from ..operations.wording import key_name, short_name
from .output import STATE_LOOKS, dotted_name, indented, json_text, line, local_time, state_label, text
from .tracebacks import failure_lines

_BAR_WIDTH = 48
_COLOUR_OF_LEVEL = {"WARNING": "yellow", "ERROR": "red", "CRITICAL": "red"}


def story(view: MessageView, *, full: bool) -> Iterator[RenderableType]:
    summary = view.summary
    yield Text.assemble(dotted_name(summary.type), "  ", state_label(summary.state))
    yield text(view.standing, STATE_LOOKS[summary.state].colour)
    if view.chain_role:
        yield text(view.chain_role, "dim")
    yield ""
    yield _facts(view)
    if view.timeline:
        yield from _section("Timeline", _timeline(view))
    logged = [attempt for attempt in view.attempts if attempt.logs]
    for attempt in logged if full else logged[-1:]:
        yield from _section(f"Log of attempt {attempt.number}", _log(attempt))
    failed = [attempt for attempt in view.attempts if attempt.failures]
    for attempt in failed:
        yield from _section(
            f"Attempt {attempt.number}", _errors(attempt, full, traceback=full or attempt is failed[-1])
        )
    if view.payload is not None:
        cut = ", cut short" if view.payload_truncated else ""
        yield from _section(f"Payload ({format_size(view.payload_size)}{cut})", json_text(view.payload))
    for stamp in view.stamps:
        yield from _section(f"Stamp {stamp.type}", json_text(stamp.fields))
    if view.flow:
        yield from _section("Flow", Group(*(_flow_line(each, summary.id) for each in view.flow)))
    if hints := _next_steps(view):
        yield ""
        yield from (text(f"To {aim}: buslens {command} {summary.id}", "dim") for aim, command in hints)


def _next_steps(view: MessageView) -> list[tuple[str, str]]:
    if view.death is not None:
        retry = "resume its chain" if view.summary.chain_id else "retry it"
        return [("replay it here", "replay app:bus"), (retry, "failed retry")]
    if view.waiting:
        return [("put it first in line", "hasten"), ("cancel it", "cancel")]
    return [("restore it", "failed restore")] if view.restorable else []


def _flow_line(each: FlowLine, own_id: str) -> Text:
    indent = "  " * each.depth
    if message := each.message:
        name = line(short_name(message.type), "bold" if message.id == own_id else "")
        return Text.assemble(
            indent,
            name,
            " ",
            state_label(message.state),
            " ",
            line("this message" if message.id == own_id else message.id, "dim"),
        )
    folded = f"{short_name(each.brood.type)} × {each.brood.count:,}" if each.brood else "…"
    return Text.assemble(indent, line(folded), " ", line(each.query, "dim"))


def _section(title: str, content: RenderableType) -> Iterator[RenderableType]:
    yield ""
    yield line(title, "bold")
    yield indented(content)


def _facts(view: MessageView) -> Table:
    summary = view.summary
    facts = [
        ("Id", summary.id),
        ("Queue", summary.queue or "none: it ran inline"),
        ("Dispatched", local_time(summary.dispatched_at)),
        ("From", view.origin),
        ("Caused by", summary.parent_id),
        ("Chain", summary.chain_id),
        ("Release", summary.release),
        ("Group", summary.group if summary.state == "dead" else None),
        *(("Limit", key_name(key)) for key in summary.keys),
    ]
    for action in view.operator_actions:
        why = f": {action.reason}" if action.reason else ""
        facts.append((action.deed, f"{local_time(action.at)} by {action.actor}{why}"))
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, value in facts:
        if value:
            grid.add_row(name, text(value))
    return grid


class _Bar:
    """A stretch of the whole, to scale. The shortest still gets a mark."""

    def __init__(self, start: float, end: float, glyph: str, colour: str) -> None:
        self._start, self._end, self._glyph, self._colour = start, end, glyph, colour

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        first = min(width - 1, round(self._start * width))
        cells = min(width, round(self._end * width)) - first
        yield Text(" " * first + (self._glyph * cells or "▏"), self._colour)

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(8, _BAR_WIDTH)


def _timeline(view: MessageView) -> Table:
    # Days spent dead would squeeze the attempts into one cell, so they are left off the scale.
    scaled = [segment for segment in view.timeline if not (segment.kind == "dead" and segment.open)]
    origin = view.timeline[0].start
    length = sum(segment.duration for segment in scaled) or 1.0
    attempts = {attempt.number: attempt for attempt in view.attempts}
    grid = Table.grid(
        Column(no_wrap=True), Column(justify="right", no_wrap=True), Column(), Column(), padding=(0, 2)
    )
    for segment in view.timeline:
        colour = STATE_LOOKS[segment.state].colour
        start, end = (min(1.0, (at - origin) / length) for at in (segment.start, segment.end))
        grid.add_row(
            line(segment.label, "bold" if segment.attempt else ""),
            format_duration(segment.duration),
            _Bar(start, end, "█" if segment.attempt else "░", colour),
            _remark(segment, attempts.get(segment.attempt or 0), colour),
        )
    return grid


def _remark(segment: Segment, attempt: AttemptTrace | None, colour: str) -> Text:
    if attempt is None:
        return line("so far" if segment.open else "", "dim")
    where = line(f"on {attempt.worker}" if attempt.worker else "in its caller", "dim")
    return Text.assemble(line(attempt.outcome, colour), " ", where, no_wrap=True)


def _log(attempt: AttemptTrace) -> Group:
    narrow = [Column(no_wrap=True) for _ in range(2)]
    grid = Table.grid(Column(justify="right", no_wrap=True), *narrow, Column(overflow="fold"), padding=(0, 2))
    for record in attempt.logs:
        grid.add_row(
            line(f"+{format_duration(record.offset)}", "dim"),
            line(record.level, _COLOUR_OF_LEVEL.get(record.level, "dim")),
            line(short_name(record.handler), "dim"),
            text(record.message),
        )
    dropped = [text(f"{attempt.logs_dropped:,} more were not kept", "dim")] if attempt.logs_dropped else []
    return Group(grid, *dropped)


def _errors(attempt: AttemptTrace, full: bool, *, traceback: bool) -> Group:
    return Group(*(part for failure in attempt.failures for part in failure_lines(failure, full, traceback)))
